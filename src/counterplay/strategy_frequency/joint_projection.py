"""Machines with different projections, rewritten for the one projection that a population has."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from counterplay.core.games import SeatView
from counterplay.core.projection import MAX_LOG_SYMBOLS, ObservationSpace
from counterplay.core.statistics import Projection, Statistic
from counterplay.models.fit_metadata import FitMetadata
from counterplay.models.machine import Machine
from counterplay.utils.arrays import Ints
from counterplay.utils.errors import InputError
from counterplay.utils.text_format import format_list


def join_projections(machines: Sequence[Machine], space: ObservationSpace) -> list[Machine]:
    """Return equivalent machines that all observe every statistic that one of them responds to.

    Raises:
        InputError: The joint projection is too large, or cannot represent a machine's contexts.
    """
    if len({machine.projection for machine in machines}) == 1:
        return list(machines)
    try:
        projections = [machine.choose_projection(space) for machine in machines]
        machines = [
            machine.to_machine(space.build_view(projection))
            for machine, projection in zip(machines, projections, strict=True)
        ]
        projections = [
            projection if machine.inputs.other else projection._replace(signal=())
            for machine, projection in zip(machines, projections, strict=True)
        ]
        view = _build_joint_view(projections, space)
    except InputError as error:
        names = format_list(dict.fromkeys(str(machine.name) for machine in machines))
        raise InputError(
            f"Cannot make one population of {names}, because they respond to different inputs. "
            f"{error}. List strategies with the same inputs"
        ) from error
    return [
        _extend_machine(machine, projection, view, space)
        for machine, projection in zip(machines, projections, strict=True)
    ]


def _build_joint_view(projections: Sequence[Projection], space: ObservationSpace) -> SeatView:
    signal = tuple(dict.fromkeys(chain.from_iterable(item.signal for item in projections)))
    context = tuple(dict.fromkeys(chain.from_iterable(item.context for item in projections)))
    # A joint context is unknown as soon as one part is. Only a statistic of all other seats is
    # certain to be unknown at those same turns.
    needs_moves = any(statistic.kind != "state" for statistic in context)
    for projection in projections:
        is_proper_part = 0 < len(set(projection.context)) < len(context)
        kinds = {statistic.kind for statistic in projection.context}
        if needs_moves and is_proper_part and kinds <= {"state", "other"}:
            raise InputError("Their contexts are first known in different rounds")
    view = space.build_view(Projection(signal, context))
    pair_count = len(view.own) * max(len(view.other), view.n_contexts)
    if pair_count > MAX_LOG_SYMBOLS:
        raise InputError(
            f"Together they have {pair_count:,} pairs of an action and a symbol, and the limit is "
            f"{MAX_LOG_SYMBOLS:,}"
        )
    return view


def _extend_machine(
    machine: Machine, projection: Projection, view: SeatView, space: ObservationSpace
) -> Machine:
    """Return `machine`, which responds to `projection`, with its tables indexed by `view`."""
    assert view.projection is not None
    signals = _map_symbols(view.projection.signal, projection.signal, space)
    contexts = np.full(view.n_contexts, machine.view.n_contexts - 1)  # the unknown context is last
    known_contexts = _map_symbols(view.projection.context, projection.context, space)
    contexts[: len(known_contexts)] = known_contexts
    policy = machine.policy[:, contexts]
    return Machine(
        machine.opening,
        policy if view.contexts else policy[:, 0],
        machine.successors[:, :, signals],
        machine.chances[:, :, signals],
        view,
        machine.name,
        FitMetadata(slip=machine.slip, description=machine.description),
    )


def _map_symbols(
    joint: tuple[Statistic, ...], part: tuple[Statistic, ...], space: ObservationSpace
) -> Ints:
    """Return the symbol of the statistics `part` for each symbol of the statistics `joint`."""
    sizes = [len(space.build_view(Projection((statistic,))).other) for statistic in joint]
    digits = np.indices(sizes)
    symbols = np.zeros(sizes, dtype=np.int64)
    for index in map(joint.index, part):
        symbols = symbols * sizes[index] + digits[index]
    return symbols.ravel()
