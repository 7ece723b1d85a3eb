"""Tests for play that depends on time: an end-game effect, and a change point within matches.

Null hypothesis: the probability of each action, given its context, is constant over a match. A
change in the partner only alters which contexts occur, and so does not violate it.

Statistic: the largest two-proportion z-score over all splits, contexts and actions, with a
Bonferroni correction for their number. Level: `SIGNIFICANCE_LEVEL`.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from counterplay.analysis.estimates import (
    MIN_OBSERVATIONS,
    SIGNIFICANCE_LEVEL,
    compute_two_sided_p_value,
)
from counterplay.analysis.regressors import list_indicator_actions
from counterplay.analysis.sample_selection import (
    format_action_in_context,
    mark_complete_moves,
    subsample_moves,
)
from counterplay.analysis.signals import list_strata
from counterplay.core.history_features import has_occurred, lag_moves, rank_contexts
from counterplay.core.log import MISSING, Log
from counterplay.utils.arrays import Bools, Floats, Ints

_N_BLOCKS = 20
"""A match is divided into this many blocks of time, which locates a change to within 5%."""
_MIN_BLOCKS = 2
"""A change point has at least this many blocks on each side."""
_MAX_CONTEXTS = 30
"""Only the most frequent contexts are tested, since rare ones just inflate the correction."""
_MIN_VARIANCE = 1e-9
"""Keeps the z-score defined in a context with a constant action."""

_FINAL_ROUNDS = 10
_MAX_END_GAME_ROUNDS = 3
"""An end-game of up to this many rounds is compared with the rest of the `_FINAL_ROUNDS`."""
_MIN_END_GAME_DIFFERENCE = 0.1
_MIN_CHANGE_DIFFERENCE = 0.25
"""Smaller differences in probability are not reported, however significant in a long log."""
_END_GAME_P_VALUE_FACTOR = 5
"""A safety factor, because the normal approximation has too thin a tail for small counts."""

_MAX_BURN_IN_ROUNDS = 8
_BURN_IN_DIVISOR = 6
"""The first sixth of a match, up to that limit, is skipped: any machine is transient there."""
_MIN_CHANGE_Z_SCORE = 3
"""No smaller z-score is significant after the correction, so its p-value is not computed."""

_MIN_ADJUSTED_FRACTION = 0.5
"""A difference is confounded if stratification leaves less than this fraction of it."""
_MIN_OVERLAP_FRACTION = 1 / 3
"""Stratification by the previous own action is used only if it keeps this much of the weight."""


class RateChange(NamedTuple):
    """A significant change in the probability of one action in one context."""

    rounds: int
    """The length of the end-game, or the approximate first round after the change point."""
    description: str
    """The action and its context, in words."""
    rate_before: float
    rate_after: float
    p_value: float


class _BlockedMoves(NamedTuple):
    """The moves of `log` that enter a test. Each array has shape (n_moves,)."""

    log: Log
    actions: Ints
    blocks: Ints
    """The block of time, below `_N_BLOCKS`."""
    trajectories: Ints
    memory: Ints
    """The part of the context that summarizes the rounds before the previous one."""
    previous_own: Ints
    previous_other: Ints


class _Contexts(NamedTuple):
    indices: Ints
    """Each move's context, by descending frequency. All rare contexts share one last index."""
    previous_own: Ints
    previous_other: Ints
    """The actions that define each frequent context. MISSING is no part of the definition."""


@dataclass(frozen=True, eq=False)
class _SplitScan:
    """Action rates before and after each split, of shape (n_splits, n_contexts, n_indicators)."""

    moves: _BlockedMoves
    contexts: _Contexts
    splits: Ints
    """The first block after each split."""
    successes: Ints
    """Shape (n_blocks, n_contexts, n_indicators)."""
    trials: Ints
    """Shape (n_blocks, n_contexts, 1)."""
    rates_before: Floats
    rates_after: Floats
    differences: Floats
    """After minus before, or 0 if either side has fewer than `MIN_OBSERVATIONS` trials."""
    inverse_sizes: Floats
    """1 / n_before + 1 / n_after."""
    pooled_variances: Floats
    """The variance of one trial under the null hypothesis, of shape (n_contexts, n_indicators)."""

    @property
    def standard_errors(self) -> Floats:
        return np.sqrt(self.pooled_variances * self.inverse_sizes)


def detect_end_game(log: Log, states: Ints) -> RateChange | None:
    """Test whether the last one to three rounds of a match differ from the rounds before them.

    `states` holds a model's state at each move, which becomes part of the context.
    """
    lengths = log.repeat_per_move(log.lengths)
    remaining = lengths - log.rounds
    is_final = (remaining <= _FINAL_ROUNDS) & (log.rounds > 1) & (lengths >= MIN_OBSERVATIONS)
    is_selected = subsample_moves(is_final & mark_complete_moves(log))
    if np.count_nonzero(remaining[is_selected] == 1) < MIN_OBSERVATIONS:
        return None
    moves = _select_moves(log, states, _FINAL_ROUNDS - remaining, is_selected)
    splits = np.arange(_FINAL_ROUNDS - _MAX_END_GAME_ROUNDS, _FINAL_ROUNDS)
    scan = _scan_splits(moves, splits, by_own_action=True)

    # Yates's continuity correction keeps one or two slips from being significant.
    corrected = np.maximum(abs(scan.differences) - scan.inverse_sizes / 2, 0)
    is_large = abs(scan.differences) > _MIN_END_GAME_DIFFERENCE
    z_scores = np.where(is_large, corrected / scan.standard_errors, 0)
    p_value = compute_two_sided_p_value(z_scores.max()) * z_scores.size * _END_GAME_P_VALUE_FACTOR
    return _confirm_change(scan, z_scores, p_value, split_rounds=_FINAL_ROUNDS - splits)


def detect_change_point(log: Log, states: Ints) -> RateChange | None:
    """Test whether the player's responses change at some fraction of its matches' length.

    `states` holds a model's state at each move, which becomes part of the context. The z-scores
    are corrected for overdispersion between blocks, and referred to Student's t distribution.
    """
    lengths = log.repeat_per_move(log.lengths)
    is_past_burn_in = log.rounds > np.minimum(lengths // _BURN_IN_DIVISOR, _MAX_BURN_IN_ROUNDS)
    is_eligible = (lengths >= _N_BLOCKS) & is_past_burn_in & mark_complete_moves(log)
    is_selected = subsample_moves(is_eligible)
    if not is_selected.any():
        return None
    moves = _select_moves(log, states, log.rounds * _N_BLOCKS // lengths, is_selected)
    splits = np.arange(_MIN_BLOCKS, _N_BLOCKS - _MIN_BLOCKS + 1)
    split_rounds = (splits * np.median(lengths[is_selected]) / _N_BLOCKS).astype(int) + 1

    changes = []
    # A switch between constant actions never repeats a context that includes the own action.
    for by_own_action in (False, True):
        scan = _scan_splits(moves, splits, by_own_action=by_own_action)
        z_scores = (
            abs(scan.differences) / scan.standard_errors / np.sqrt(_estimate_dispersion(scan))
        )
        z_scores[abs(scan.differences) <= _MIN_CHANGE_DIFFERENCE] = 0
        if z_scores.max() > _MIN_CHANGE_Z_SCORE:
            from scipy.special import stdtr  # slow to import, and seldom needed

            p_value = float(2 * stdtr(_N_BLOCKS - 2, -z_scores.max()) * z_scores.size)
            changes.append(_confirm_change(scan, z_scores, p_value, split_rounds))
    return min(filter(None, changes), key=lambda change: change.p_value, default=None)


def _select_moves(log: Log, states: Ints, blocks: Ints, is_selected: Bools) -> _BlockedMoves:
    if strata := list_strata(log):
        states = rank_contexts(states, *strata)
    memory = states
    if log.view.cooperation:
        # A trigger strategy's switch after a defection is not a change of strategy.
        has_defected = has_occurred(log, log.other == 1 - log.view.cooperation[1])
        memory = 2 * states + has_defected.astype(states.dtype)
    return _BlockedMoves(
        log,
        actions=log.chosen[is_selected],
        blocks=blocks[is_selected],
        trajectories=log.trajectory_indices[is_selected],
        memory=memory[is_selected],
        previous_own=lag_moves(log, log.own)[is_selected],
        previous_other=lag_moves(log, log.other)[is_selected],
    )


def _index_contexts(moves: _BlockedMoves, *, by_own_action: bool) -> _Contexts:
    own = moves.previous_own if by_own_action else np.full_like(moves.previous_own, MISSING)
    keys = rank_contexts(moves.memory, moves.previous_other, own)
    frequent = np.argsort(-np.bincount(keys), kind="stable")[:_MAX_CONTEXTS]
    indices = np.full(keys.max() + 1, len(frequent))
    indices[frequent] = np.arange(len(frequent))
    examples = np.unique(keys, return_index=True)[1][frequent]
    return _Contexts(indices[keys], own[examples], moves.previous_other[examples])


def _scan_splits(moves: _BlockedMoves, splits: Ints, *, by_own_action: bool) -> _SplitScan:
    contexts = _index_contexts(moves, by_own_action=by_own_action)
    shape = (_N_BLOCKS, len(contexts.previous_other) + 1, len(moves.log.view.own))
    cells = np.ravel_multi_index((moves.blocks, contexts.indices, moves.actions), shape)
    counts = np.bincount(cells, minlength=np.prod(shape)).reshape(shape)[:, :-1]
    trials = counts.sum(axis=2, keepdims=True)
    successes = counts[:, :, list_indicator_actions(moves.log.view, 0)]

    trials_before = trials.cumsum(axis=0)[splits - 1]
    trials_after = trials.sum(axis=0) - trials_before
    successes_before = successes.cumsum(axis=0)[splits - 1]
    rates_before = successes_before / np.maximum(trials_before, 1)
    rates_after = (successes.sum(axis=0) - successes_before) / np.maximum(trials_after, 1)
    is_estimable = np.minimum(trials_before, trials_after) >= MIN_OBSERVATIONS
    pooled_rates = successes.sum(axis=0) / trials.sum(axis=0)
    return _SplitScan(
        moves,
        contexts,
        splits,
        successes,
        trials,
        rates_before,
        rates_after,
        differences=np.where(is_estimable, rates_after - rates_before, 0),
        inverse_sizes=1 / np.maximum(trials_before, 1) + 1 / np.maximum(trials_after, 1),
        pooled_variances=np.maximum(pooled_rates * (1 - pooled_rates), _MIN_VARIANCE),
    )


def _estimate_dispersion(scan: _SplitScan) -> Floats:
    """Return Pearson's quasi-binomial dispersion of the blocks, which autocorrelation raises."""
    is_before = (np.arange(_N_BLOCKS) < scan.splits[:, None])[:, :, None, None]
    rates = np.where(is_before, scan.rates_before[:, None], scan.rates_after[:, None])
    squared_residuals = (scan.successes - scan.trials * rates) ** 2 / np.maximum(scan.trials, 1)
    degrees_of_freedom = np.count_nonzero(scan.trials, axis=0) - 2
    chi_squared = squared_residuals.sum(axis=1) / scan.pooled_variances
    dispersion = np.maximum(chi_squared / np.maximum(degrees_of_freedom, 1), 1)
    return np.where(degrees_of_freedom < MIN_OBSERVATIONS, np.inf, dispersion)


def _confirm_change(
    scan: _SplitScan, z_scores: Floats, p_value: float, split_rounds: Ints
) -> RateChange | None:
    """Return the change with the largest z-score, if it is significant and not confounded."""
    if p_value >= SIGNIFICANCE_LEVEL:
        return None
    cell = np.unravel_index(z_scores.argmax(), z_scores.shape)
    split, context, indicator = map(int, cell)
    view = scan.moves.log.view
    action = list_indicator_actions(view, 0)[indicator]
    if _is_confounded(scan, split, context, action, scan.differences[cell]):
        return None
    description = format_action_in_context(
        scan.moves.log,
        action,
        scan.contexts.previous_own[context],
        scan.contexts.previous_other[context],
    )
    return RateChange(
        int(split_rounds[split]),
        description,
        float(scan.rates_before[cell]),
        float(scan.rates_after[cell]),
        p_value,
    )


def _is_confounded(
    scan: _SplitScan, split: int, context: int, action: int, difference: float
) -> bool:
    """Return whether stratifying by match, or also by the own action, explains `difference`.

    Different matches reach a context at different times, and a change in the partner changes the
    distribution of the player's own previous action.
    """
    moves = scan.moves
    in_context = scan.contexts.indices == context
    is_after = (moves.blocks[in_context] >= scan.splits[split]).astype(float)
    successes = (moves.actions[in_context] == action).astype(float)

    def estimate_within_strata(strata: Ints) -> tuple[float, float]:
        """Return the fixed-effects estimate of the difference, and its weight."""
        centered = is_after - np.bincount(strata, is_after)[strata] / np.bincount(strata)[strata]
        weight = centered @ is_after
        return centered @ successes / (weight or 1), weight

    trajectories = moves.trajectories[in_context]
    match_difference, match_weight = estimate_within_strata(trajectories)
    if match_difference / difference < _MIN_ADJUSTED_FRACTION:
        return True
    strata = rank_contexts(trajectories, moves.previous_own[in_context])
    own_difference, own_weight = estimate_within_strata(strata)
    has_overlap = own_weight > _MIN_OVERLAP_FRACTION * match_weight
    return bool(has_overlap and own_difference / difference < _MIN_ADJUSTED_FRACTION)
