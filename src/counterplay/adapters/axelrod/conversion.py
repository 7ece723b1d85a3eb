"""Conversion between machines and Axelrod's FSMPlayer and HMMPlayer.

Both of Axelrod's classes play a fixed first move, whatever their initial state, and take only the
opponent's move as input. An FSMPlayer is a Mealy machine; the states of the equivalent Moore
machine are its reachable (state, last action) pairs.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import axelrod as axl
import numpy as np

from counterplay.adapters.axelrod.naming import (
    PD_VIEW,
    NamedPlayerMixin,
    assign_name,
    compute_table_digest,
)
from counterplay.core.games import SeatView
from counterplay.core.player import get_strategy_name
from counterplay.models.machine import Machine
from counterplay.models.minimization import minimize_machine
from counterplay.models.model import require_model
from counterplay.models.portable_machine import PortableMachine
from counterplay.utils.errors import InputError

ACTIONS = (axl.Action.C, axl.Action.D)


def get_cooperation_indices(view: SeatView) -> tuple[int, int]:
    """Return the own and the other's action that map to C: cooperation if known, otherwise 0."""
    if view.shape != (2, 2):
        raise InputError(
            "Axelrod's strategies need two actions each, and this game has "
            f"{view.shape[0]} by {view.shape[1]}"
        )
    return view.cooperation or (0, 0)


def uses_table_of(player: Any, base_class: type) -> bool:
    """Return whether `player` inherits the methods of `base_class` that read its table."""
    return all(
        getattr(type(player), method, None) is getattr(base_class, method)
        for method in ("strategy", "update_history")
    )


def machine(player: Any) -> Machine:
    """Convert one of Axelrod's table-driven players to a machine.

    Args:
        player: An FSMPlayer or HMMPlayer. Its current state is ignored.

    Returns:
        The minimal machine that behaves like `player`, with or without noise.

    Raises:
        InputError: If `player` is of another class, or overrides how its table is used.
    """
    if uses_table_of(player, axl.FSMPlayer):
        converted = _convert_fsm(player)
    elif uses_table_of(player, axl.HMMPlayer):
        converted = _convert_hmm(player)
    else:
        raise InputError(
            f"{player} does not play by the table of an FSMPlayer or HMMPlayer, so it cannot be "
            "converted. Probe it, or fit its matches"
        )
    return make_portable(minimize_machine(converted), str(player).partition(":")[0])


def make_portable(machine: Machine, name: str) -> Machine:
    """Return `machine`, which is over C and D, as one that can play any 2 by 2 game."""
    named = machine.to_fixed().with_metadata(name=name)
    return PortableMachine.from_machine(named, partial(_map_to_view, named))


def _map_to_view(machine: Machine, view: SeatView) -> Machine:
    own, other = (("D", "C") if index else ("C", "D") for index in get_cooperation_indices(view))
    return replace(machine.to_machine(SeatView(own, other)), view=view)


def _convert_fsm(player: Any) -> Machine:
    transitions = player.fsm.state_transitions
    pairs = [(player.initial_state, player.initial_action)]
    pair_indices = {pairs[0]: 0}
    table = []
    for state, _ in pairs:  # Breadth-first search: `pairs` is also the queue.
        successors = [transitions[state, action] for action in ACTIONS]
        for successor in successors:
            if successor not in pair_indices:
                pair_indices[successor] = len(pairs)
                pairs.append(successor)
        table.append([pair_indices[successor] for successor in successors])
    return Machine.deterministic([action.value for _, action in pairs], table, view=PD_VIEW)


def _convert_hmm(player: Any) -> Machine:
    hmm = player.hmm
    transitions = np.stack([hmm.transitions_C, hmm.transitions_D], axis=1)
    # An extra, last state with no incoming transition plays the first move.
    transitions = np.r_[transitions, transitions[[player.initial_state]]]
    cooperation_probabilities = np.r_[hmm.emission_probabilities, 1 - player.initial_action.value]
    return Machine.stochastic(
        np.c_[cooperation_probabilities, 1 - cooperation_probabilities],
        np.pad(transitions, [(0, 0), (0, 0), (0, 1)]),
        np.eye(len(transitions))[-1],
        view=PD_VIEW,
    )


def export(model: object) -> Any:
    """Convert a model to one of Axelrod's table-driven players.

    Args:
        model: A fitted model or a classic strategy, over two actions per player.

    Returns:
        An FSMPlayer, or an HMMPlayer if `model` is stochastic. It behaves like `model`, with or
        without noise.

    Raises:
        InputError: If `model` has a random first move or reacts to its own move.
    """
    minimal = minimize_machine(require_model(model).to_machine(PD_VIEW))
    first_move_probabilities = minimal.outputs[minimal.opening > 0].mean(axis=0)
    if minimal.inputs.own or np.count_nonzero(first_move_probabilities) > 1:
        cause = "reacts to its own move" if minimal.inputs.own else "opens at random"
        raise InputError(
            f"{get_strategy_name(model)} {cause}, which an FSMPlayer or HMMPlayer cannot do. "
            "counterplay.adapters.axelrod.Entrant plays any strategy in Axelrod as it is"
        )
    names = assign_name(model), compute_table_digest(minimal)
    initial_action = ACTIONS[first_move_probabilities.argmax()]
    if minimal.is_deterministic:
        return ExportedFSM(names, initial_action, _build_fsm_transitions(minimal))
    return ExportedHMM(names, initial_action, _build_hmm_tables(minimal))


def _build_fsm_transitions(machine: Machine) -> tuple[Any, ...]:
    """Return rows of (state, opponent's action, next state, next action)."""
    state_actions = [ACTIONS[action] for action in machine.outputs.argmax(axis=1)]
    return tuple(
        (state, ACTIONS[other_action], int(successor), state_actions[successor])
        for (state, other_action), successor in np.ndenumerate(machine.table[:, 0])
    )


def _build_hmm_tables(machine: Machine) -> tuple[Any, ...]:
    """Return the transition matrices after C and after D, and each state's probability of C."""
    n_states = machine.n_states
    transitions = np.broadcast_to(machine.transitions[:, 0], (n_states, 2, n_states))
    cooperation_probabilities = machine.outputs[:, 0]
    if machine.opening[0] < 1:  # An HMMPlayer has one initial state, so prepend the mixture.
        transitions = np.r_[np.tensordot(machine.opening, transitions, 1)[None], transitions]
        transitions = np.pad(transitions, [(0, 0), (0, 0), (1, 0)])
        initial_probability = cooperation_probabilities[machine.opening > 0].mean()
        cooperation_probabilities = np.r_[initial_probability, cooperation_probabilities]
    transitions = transitions / transitions.sum(axis=-1, keepdims=True)
    return *transitions.swapaxes(0, 1).tolist(), cooperation_probabilities.clip(0, 1).tolist()


class ExportedFSM(NamedPlayerMixin, axl.FSMPlayer):
    def __init__(self, names: tuple[str, str], initial_action: Any, transitions: Any) -> None:
        super().__init__(transitions, initial_state=0, initial_action=initial_action)
        self.set_names(*names)
        self.classifier.update(memory_depth=float("inf"), makes_use_of=set())


class ExportedHMM(NamedPlayerMixin, axl.HMMPlayer):
    def __init__(self, names: tuple[str, str], initial_action: Any, tables: Any) -> None:
        super().__init__(*tables, initial_state=0, initial_action=initial_action)
        self.set_names(*names)
        self.classifier.update(memory_depth=float("inf"), makes_use_of=set())
