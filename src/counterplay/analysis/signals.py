"""The reduction of a general log to two-player logs, on which the traits are tested.

Each test takes one statistic of the others' moves as the other player's move, and is stratified by
the state. Players who follow a shared state would otherwise seem to follow each other.
"""

from contextlib import suppress

import numpy as np

from counterplay.core.history_features import lag_moves, rank_contexts
from counterplay.core.log import MISSING, Log
from counterplay.core.ordinal_actions import parse_label_values
from counterplay.core.projection import ObservationSpace, project_log
from counterplay.core.statistics import Projection, Statistic
from counterplay.models.wording import Wording
from counterplay.utils.arrays import Ints
from counterplay.utils.errors import InputError

_MIN_MOVES_PER_STATE_PAIR = 10
"""With fewer, the tests are stratified by the present state alone."""


def list_input_statistics(projection: Projection | None) -> list[Statistic]:
    """Return the statistics of the others' moves in `projection`, without their cuts."""
    signal, context = projection or Projection()
    return [item._replace(cuts=()) for item in (*context, *signal) if item.kind != "state"]


def list_signal_logs(log: Log, projection: Projection | None = None) -> list[Log]:
    """Project `log` on each statistic that its player may respond to, the most plausible first.

    Those are the statistics of a model's `projection`, an aggregate of the others, and each other
    seat. The log of a matrix game is returned as it is.
    """
    if not log.observations:
        return [log]
    space = ObservationSpace.from_log(log)
    statistics = list_input_statistics(projection)
    if len(space.others) > 1:
        is_numeric = parse_label_values(space.others[0]) is not None
        statistics += [Statistic("mean")] if is_numeric else space.choose_default_projection()[0]
    statistics += [Statistic("other", index) for index in range(len(space.others))]
    logs = []
    for statistic in dict.fromkeys(statistics):
        with suppress(InputError):  # The statistic is undefined for these seats' actions.
            logs.append(project_log(log, Projection((statistic,))))
    return logs or [project_log(log, Projection((Statistic("other", 0),)))]


def get_signal_statistic(log: Log) -> Statistic | None:
    """Return what `log.other` holds in a result of `list_signal_logs`. None in a matrix game."""
    projection = log.view.projection
    return projection.signal[0] if projection else None


def list_strata(log: Log) -> list[Ints]:
    """Return the columns, each of shape (n_moves,), on which a test must condition.

    They are the context of a projected log, the state, and the previous state if there is enough
    data. A matrix game has none.
    """
    columns = [] if log.context is None else [log.context]
    if log.observations and has_confounding_state(log):
        states = log.observations.states
        columns.append(states)
        if _MIN_MOVES_PER_STATE_PAIR * len(np.unique(states)) ** 2 <= log.n_moves:
            columns.append(lag_moves(log, states))
    return columns


def has_confounding_state(log: Log) -> bool:
    """Return whether the state varies, and is more than a record of the last turn's moves."""
    if not log.observations or np.ptp(log.observations.states) == 0:
        return False
    if not (log.game and log.game.has_turns):
        return True
    latest_moves = log.get_latest_moves()[0]
    is_known = (latest_moves != MISSING).all(axis=1)
    if not is_known.any():
        return True
    cells = rank_contexts(*latest_moves[is_known].T)
    return bool(rank_contexts(cells, log.observations.states[is_known]).max() > cells.max())


def name_signal(log: Log) -> str:
    """Return a noun phrase for `log.other`, such as "the others' mean"."""
    statistic = get_signal_statistic(log)
    return Wording.from_log(log).name_statistic(statistic) if statistic else "the other's"


def format_signal(log: Log, signal: int) -> str:
    """Return text to follow "after", such as "the other's D" or "2 others played C"."""
    label = log.view.other[signal]
    statistic = get_signal_statistic(log)
    if statistic is None or log.n_seats == 2:
        return f"the other's {label}"
    kind, argument, _ = statistic
    if isinstance(argument, int):
        return f"{Wording.from_log(log).name_player(argument)} played {label}"
    if kind == "all":
        return f"{'all' if label == argument else 'not all'} others played {argument}"
    if kind == "count":
        return f"{label} of the others played {argument}"
    return f"{name_signal(log)} was {label}"
