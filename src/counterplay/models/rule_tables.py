"""Rules that are written as Python functions of statistics, as tables."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import product
from numbers import Integral, Real
from typing import Any, cast

import numpy as np

from counterplay.core.games import BaseGame, Labels, SeatView, require_game
from counterplay.core.ordinal_actions import parse_numbers
from counterplay.core.projection import ObservationSpace
from counterplay.core.statistics import Projection, Statistic, StatisticKind
from counterplay.utils.arrays import Floats, validate_distributions
from counterplay.utils.errors import InputError
from counterplay.utils.validation import make_unknown_name_error, validate_float

type Rule = Callable[..., Any]
"""See `Machine.from_rule`."""


def build_view(
    game: BaseGame,
    signal: Sequence[Statistic | str] = (),
    context: Sequence[Statistic | str] = (),
    *,
    seat: int = 0,
) -> SeatView:
    """Return a projection of a game, as the `view` with which to build a machine.

    Args:
        game: The game.
        signal: What determines the machine's next state: statistics, or kinds such as "min".
        context: What it sees before it acts, likewise.
        seat: The machine's seat.

    Returns:
        A view whose `other` lists the signals and whose `contexts` lists the contexts, in the
        order of a machine's tables.

    Raises:
        InputError: A statistic is undefined in `game`, or there are too many symbols.
    """
    projection = Projection(parse_statistics(signal), parse_statistics(context))
    return ObservationSpace.from_game(require_game(game), seat).build_view(projection)


def tabulate_rule(
    rule: Rule, space: ObservationSpace, inputs: Sequence[Statistic | str], opening: object
) -> tuple[SeatView, Floats]:
    """Return the view with the context `inputs`, and the policy of shape (n_contexts, n_own)."""
    if not callable(rule):
        raise InputError(f"rule must be a function, not {rule!r}")
    statistics = parse_statistics(inputs)
    view = space.build_view(Projection(context=statistics))
    labels = [space.list_labels(statistic) for statistic in statistics]
    domains = [_parse_rule_values(item) or item for item in labels]
    policy = np.full((view.n_contexts, len(view.own)), 1 / len(view.own))
    if opening is not None:
        policy[:] = _parse_distribution(opening, view.own)
    for context, values in enumerate(product(*domains)):
        policy[context] = _parse_distribution(rule(*values), view.own)
    return view, policy


def parse_statistics(items: Sequence[Statistic | str]) -> tuple[Statistic, ...]:
    """Return `items` as statistics. A string is a kind. Raise InputError for anything else."""
    if isinstance(items, Statistic | str) or not isinstance(items, Iterable):
        items = [items]
    statistics = []
    for item in items:
        if not isinstance(item, Statistic | str):
            raise InputError(f'Expected a Statistic or a kind such as "min", not {item!r}')
        statistic = Statistic(cast(StatisticKind, item)) if isinstance(item, str) else item
        statistics.append(statistic._replace(cuts=tuple(statistic.cuts)))
    return tuple(statistics)


def _parse_rule_values(labels: Labels) -> list[float] | None:
    """Return the values of `labels`, as integers where possible, if all are numbers."""
    values = parse_numbers(labels)
    if values is None:
        return None
    return [int(value) if value.is_integer() else value for value in values]


def _parse_distribution(result: object, labels: Labels) -> Floats:
    probabilities = np.zeros(len(labels))
    for action, probability in result.items() if isinstance(result, Mapping) else [(result, 1)]:
        probabilities[_parse_action(action, labels)] += validate_float("a probability", probability)
    return validate_distributions("A rule's result", probabilities, ndim=1)


def _parse_action(action: object, labels: Labels) -> int:
    folded_labels = [label.casefold() for label in labels]
    if isinstance(action, str) and action.casefold() in folded_labels:
        return folded_labels.index(action.casefold())
    values = _parse_rule_values(labels)
    if values and isinstance(action, Real) and np.isfinite(float(action)):
        return int(abs(np.subtract(values, float(action))).argmin())
    is_index = isinstance(action, Integral) and not isinstance(action, bool)
    if is_index and action in range(len(labels)):
        return cast(int, action)
    raise make_unknown_name_error("action", str(action), labels)
