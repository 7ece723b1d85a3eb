"""Classic strategies that choose their own projection in a general game.

As in `classic_strategies`, each is a function from a view to a machine.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from counterplay.core.games import Labels, SeatView
from counterplay.core.ordinal_actions import parse_numbers
from counterplay.core.projection import ObservationSpace
from counterplay.core.statistics import Projection, Statistic, StatisticKind
from counterplay.models.machine import Machine
from counterplay.utils.arrays import Floats
from counterplay.utils.errors import InputError
from counterplay.utils.text_format import format_list
from counterplay.utils.validation import validate_float


class GroupStrategy(NamedTuple):
    choose_projection: Callable[[ObservationSpace], Projection]
    build_machine: Callable[..., Machine]
    """Takes a matrix game's view or a view with that projection, and the options as keywords."""


def _choose_statistic(kind: StatisticKind, space: ObservationSpace) -> Projection:
    return Projection((Statistic(kind),))


def _build_matcher(view: SeatView, kind: StatisticKind) -> Machine:
    """Open with the highest action, and then play the one nearest to that statistic of the rest."""
    _require_projection(view, Projection((Statistic(kind),)))
    own_values = _parse_values(view.own)
    nearest_actions = abs(own_values[:, None] - _parse_values(view.other)).argmin(axis=0)
    outputs = np.eye(len(view.own))
    opening = outputs[own_values.argmax()]
    return Machine.from_table(outputs, [nearest_actions] * len(outputs), opening, view=view)


def _parse_values(labels: Labels) -> Floats:
    values = parse_numbers(labels)
    if values is None:
        raise InputError(f"it needs numeric actions, not {format_list(labels)}")
    return np.array(values)


def _choose_cooperator_count(space: ObservationSpace) -> Projection:
    return Projection((Statistic("count", space.cooperative_label or space.own[0]),))


def _build_conditional_cooperator(view: SeatView, threshold: float | None = None) -> Machine:
    """Cooperate at first, and then if `threshold` of the others did: by default, half or more."""
    if len(view.own) != 2:
        raise InputError(f"it needs two actions, and this game has {len(view.own)}")
    if view.projection is None:
        own, other = view.cooperation or (0, 0)
        counts = (np.arange(len(view.other)) == other).astype(np.int64)
    else:
        label = view.cooperative_label or view.own[0]
        _require_projection(view, Projection((Statistic("count", label),)))
        own = view.own.index(label)
        counts = np.arange(len(view.other))
    n_others = int(counts.max())
    if threshold is None:
        threshold = math.ceil(n_others / 2)
    is_defection = counts < validate_float("threshold", threshold, maximum=n_others)
    return Machine.deterministic([own, 1 - own], [is_defection] * 2, view=view)


def _choose_full_context(space: ObservationSpace) -> Projection:
    return _make_full_context(len(space.others))


def _make_full_context(n_others: int) -> Projection:
    others = (Statistic("other", index) for index in range(n_others))
    return Projection(context=(*others, Statistic("state")))


def _build_beat_last(view: SeatView) -> Machine:
    """Open uniformly, and then play the myopic best response to the others' latest actions."""
    n_own = len(view.own)
    uniform = np.full(n_own, 1 / n_own)
    if view.payoffs is not None:
        transitions = [view.payoffs[0].argmax(axis=0)] * n_own
        return Machine.from_table(np.eye(n_own), transitions, uniform, view=view)
    game = view.full_game
    if game is None:
        raise InputError("it needs the payoffs")
    _require_projection(view, _make_full_context(game.n_seats - 1))
    seat = view.seat or 0
    *actions, states = np.indices((*game.action_counts, game.n_states))
    moves = np.stack(actions, axis=-1) * game.tables.active[states]
    payoffs = game.tables.compute_payoffs(states, moves)[..., seat]
    policy = np.eye(n_own)[payoffs.argmax(axis=seat).ravel()]
    return Machine.from_table([np.r_[policy, uniform[None]]], [[0]], view=view)


def _require_projection(view: SeatView, projection: Projection) -> None:
    if view.projection not in (None, projection):
        raise InputError("it responds to other statistics than those of this projection")


GROUP_STRATEGIES = {
    "beat-last": GroupStrategy(_choose_full_context, _build_beat_last),
    "conditional-cooperator": GroupStrategy(
        _choose_cooperator_count, _build_conditional_cooperator
    ),
    **{
        f"match-{kind}": GroupStrategy(
            partial(_choose_statistic, kind), partial(_build_matcher, kind=kind)
        )
        for kind in ("min", "max", "mean")
    },
}
