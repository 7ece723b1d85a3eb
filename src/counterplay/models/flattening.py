"""A machine with a projection as an ordinary machine, whose inputs are the others' joint actions.

Its states are the pairs of a state and a context. That is exact if all seats move at once and the
projection ignores the game's state, because the context then depends only on the last round.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from counterplay.core.games import SeatView
from counterplay.core.projection import ObservationSpace, compute_symbols
from counterplay.utils.arrays import Ints
from counterplay.utils.errors import InputError

if TYPE_CHECKING:
    from counterplay.models.machine import Machine

_MAX_TRANSITIONS = 2_000_000
"""A search through this many takes about a minute."""


def uses_game_state(machine: Machine) -> bool:
    """Return whether the machine's signal or context includes the state of the game."""
    return any(item.kind == "state" for part in machine.projection or () for item in part)


def compute_input_symbols(machine: Machine, space: ObservationSpace, others: Ints) -> Ints:
    """Return the signal and next context, (n_inputs, 2), after `others`, (n_inputs, n_others)."""
    assert machine.projection is not None
    factors = np.c_[others, np.zeros(len(others), dtype=np.int64)]
    symbols = [compute_symbols(space.build_tables(part), factors) for part in machine.projection]
    return np.transpose(symbols).astype(np.int64)


def flatten_machine(machine: Machine, symbols: Ints, view: SeatView) -> Machine:
    """Return `machine` on `view`, given `compute_input_symbols` for each of `view.other`."""
    signals, contexts = symbols.T
    n_contexts = machine.view.n_contexts
    size = machine.n_states * n_contexts * len(view.own) * len(symbols)
    if size > _MAX_TRANSITIONS:
        raise InputError(
            f"Without its projection, {machine.name or 'the model'} has {size:,} transitions, and "
            f"the limit is {_MAX_TRANSITIONS:,}"
        )
    successors, chances = machine.branches
    successors = successors[:, :, signals] * n_contexts + contexts[:, None]
    usage = machine.usage
    if usage is not None:
        usage = usage[:, :, signals].repeat(n_contexts, axis=0) / n_contexts
    return replace(
        machine.to_fixed(),
        # The last context is that of the first round.
        opening=np.kron(machine.opening, np.eye(1, n_contexts, n_contexts - 1)[0]),
        outputs=machine.policy.reshape(-1, len(view.own)),
        successors=successors.repeat(n_contexts, axis=0),
        chances=chances[:, :, signals].repeat(n_contexts, axis=0),
        view=view,
        metadata=replace(machine.metadata, usage=usage, sample=None),
    )


def to_matrix_machine(machine: Machine, view: SeatView) -> Machine:
    """Return `machine`, which has a projection, for the `view` of a two-player matrix game."""
    assert machine.projection is not None
    if uses_game_state(machine):
        raise InputError(
            f"{machine.name or 'This model'} responds to the state, so it needs a game that has one"
        )
    cooperation = view.own[view.cooperation[0]] if view.cooperation else None
    space = ObservationSpace(
        view.own, (view.other,), ("0",), view.seat, view.named, cooperation, game=None
    )
    projected = machine.to_machine(space.build_view(machine.projection))
    symbols = compute_input_symbols(projected, space, np.arange(len(view.other))[:, None])
    return flatten_machine(projected, symbols, view)
