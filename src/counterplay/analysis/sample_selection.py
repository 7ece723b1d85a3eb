"""Selection of the moves that enter a test, and their grouping into contexts and clusters."""

import numpy as np

from counterplay.analysis.signals import format_signal
from counterplay.core.clusters import resolve_clusters
from counterplay.core.history_features import lag_moves, rank_contexts
from counterplay.core.log import MISSING, Log
from counterplay.learn.cross_validation import choose_fold_unit
from counterplay.utils.arrays import Bools, Ints

CLUSTER_ROUNDS = 20
"""With too few matches to compare, windows of this many rounds are treated as independent."""
MAX_JOINT_ACTIONS = 25
"""In a larger game, conditioning on the last joint action leaves too few moves per context."""
_MAX_MOVES = 300_000
"""More moves would add running time and almost no power."""
_MIN_MOVES_PER_CONTEXT = 10
"""The mean sample size needed to estimate a context's action distribution."""


def subsample_moves(is_selected: Bools) -> Bools:
    """Reduce a mask over moves to about `_MAX_MOVES`, by Bernoulli sampling with a fixed seed."""
    n_selected = int(is_selected.sum())
    if n_selected <= _MAX_MOVES:
        return is_selected
    draws = np.random.default_rng(0).random(len(is_selected))
    return is_selected & (draws < _MAX_MOVES / n_selected)


def mark_complete_moves(log: Log) -> Bools:
    """Return a mask of the observed moves that start a match or follow an observed other action."""
    has_context = (lag_moves(log, log.other) != MISSING) | (log.rounds == 0)
    return (log.chosen != MISSING) & has_context


def choose_history_depth(n_symbols: int, n_moves: int, max_depth: int) -> int:
    """Return the largest depth in [1, max_depth] whose n_symbols**depth contexts can be filled."""
    depths = range(1, max_depth + 1)
    return max((d for d in depths if _MIN_MOVES_PER_CONTEXT * n_symbols**d <= n_moves), default=1)


def assign_clusters(log: Log) -> Ints:
    """Return each move's unit and, if the log has them, its session: shape (n_moves, 1 or 2)."""
    clusters = resolve_clusters(log)
    sessions = [log.repeat_per_move(clusters.indices)] if clusters.columns else []
    return np.column_stack([assign_units(log), *sessions])


def assign_units(log: Log) -> Ints:
    """Return each move's unit: its player, else its match, else its time window."""
    unit = choose_fold_unit(log)
    if unit == "player":
        return log.repeat_per_move(log.player_indices)
    matches = log.repeat_per_move(log.match)
    if unit == "time":
        return rank_contexts(matches, log.rounds // CLUSTER_ROUNDS)
    return rank_contexts(matches)


def format_action_in_context(log: Log, action: int, previous_own: int, previous_other: int) -> str:
    """Return text such as "D after its own C and the other's D", omitting MISSING actions."""
    view = log.view
    conditions = []
    if previous_own != MISSING:
        conditions.append(f"its own {view.own[previous_own]}")
    if previous_other != MISSING:
        conditions.append(format_signal(log, previous_other))
    if not conditions:
        return f"{view.own[action]} as its opening move"
    return f"{view.own[action]} after {' and '.join(conditions)}"
