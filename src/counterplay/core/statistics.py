"""Projections: what a player in a general game responds to.

With several other seats and a state, a player's observation has too many values to learn a
transition for each. A *projection* reduces it to two symbols, after which the player is an ordinary
machine, and every two-player algorithm applies:

    signal    drives the transition from one of the player's turns to the next
    context   is seen before acting, and selects among the outputs of the current state

Each is a tuple of statistics. At a player's turn, both are computed from every other seat's latest
move. The context has the present state, and the signal the state of the player's previous turn.

A projection refers to actions only by label and value, so it carries over from a log to a game.
"""

from typing import Literal, NamedTuple

type StatisticKind = Literal["other", "min", "max", "mean", "count", "all", "state"]


class Statistic(NamedTuple):
    """A function of the other seats' latest moves, or of the state.

    Attributes:
        kind: One of the following.

            - "other": the move of the other seat with index `argument`, not counting the own seat.
            - "min", "max": the lowest or highest of their numeric moves.
            - "mean": the action that is nearest to the mean of their numeric moves.
            - "count": how many of them played the action with the label `argument`.
            - "all": of two actions, the one labeled `argument` if all played it, else the other.
            - "state": the state of the game.
        argument: See `kind`.
        cuts: Ascending thresholds. If given, a numeric result is reduced to the interval between
            thresholds in which it lies, a threshold belonging to the interval above it.
    """

    kind: StatisticKind
    argument: int | str | None = None
    cuts: tuple[float, ...] = ()


class Projection(NamedTuple):
    """The statistics that make up a player's signal and context. Either may be empty."""

    signal: tuple[Statistic, ...] = ()
    context: tuple[Statistic, ...] = ()
