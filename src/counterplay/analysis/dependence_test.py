"""A test of whether the player's actions depend on the other's earlier actions.

Null hypothesis: they do not, although the player's bias and autocorrelation may differ between
matches. Level: `SIGNIFICANCE_LEVEL`.

Correlation alone does not refute this. A partner that copies a memoryless player reveals its bias,
so pooled players with different biases look like reciprocators. So do two players who respond to
the same treatment. The score test of `martingale_test` is therefore stratified in two ways:

- *within* each window of a match, which has its own bias and, optionally, its own autocorrelation;
- *between* matches, among the moves that follow the same history of the player's own actions.

In a general log, every stratum also has a single state: see `signals`.

The decision has four steps.

1. The within test decides. The between test must also reject if the player's own history could
   explain the dependence, which makes an intersection-union test.
2. A player that switches permanently, as Grim does, leaves no variation within a match. The between
   test then decides, if a placebo test on the opening moves excludes a common cause.
3. People in unlike sessions or supergames do have a common cause. Step 2 is then repeated among the
   consecutive matches of each *person*, who is thus their own control.
4. A large machine may depend on the other in a way that no regressor captures. Its likelihood ratio
   against both null hypotheses, penalized by its description length, is then used as an e-value.
"""

import math
from typing import Literal, NamedTuple

import numpy as np

from counterplay.analysis.estimates import MIN_OBSERVATIONS, SIGNIFICANCE_LEVEL, Estimate
from counterplay.analysis.martingale_test import (
    PRIMARY_CONTRAST,
    Contrast,
    Design,
    ScoreTest,
    Significance,
    Slope,
)
from counterplay.analysis.regressors import (
    Regressor,
    build_design,
    compute_slope_unit,
    encode_actions,
    list_outcomes,
    list_regressors,
)
from counterplay.analysis.sample_selection import choose_history_depth
from counterplay.analysis.signals import list_strata
from counterplay.core.games import SeatView
from counterplay.core.history_features import lag_moves, rank_contexts
from counterplay.core.log import MISSING, Log, count_actions
from counterplay.core.ordinal_actions import get_ordinal_scale
from counterplay.learn.description_length import compute_description_length
from counterplay.models.machine import Machine
from counterplay.utils.arrays import Bools, Floats, Ints, rank_dense
from counterplay.utils.confidence_intervals import Z_95

_WINDOW_ROUNDS = 50
"""The bias is assumed constant only for this long, so that a common drift is not a dependence."""
_STRATA_PER_WINDOW = 4
"""With more states, a window is longer in proportion."""
_MAX_DESIGN_SIZE = 1_000_000
"""Caps the number of moves times the number of variables. A longer log is sampled."""
_MAX_HISTORY_DEPTH = 5
"""The between test conditions on at most this many own actions, which covers short cycles."""
_WINDOW_MATCHES = 20
"""A person's matches are compared in runs of this many, which limits the effect of learning."""
_MAX_CYCLE_ROUNDS = 16
"""Play that only repeats one cycle of up to this length shows no reaction, and excludes none."""
_ECHO_LEVERAGE_RATIO = 1 / 50
"""If the player's own history leaves less of the leverage, the other only repeats its actions."""
_MARKOV_LEVERAGE_RATIO = 1 / 4
"""Autocorrelation is modeled per window if this much leverage remains. In short matches it does
not, but the between test then conditions on most of the player's history."""
_MIN_RESIDUAL_VARIANCE = 1.0
"""With a smaller sum of variances, the player's own history determines nearly all its actions."""
_MIN_INFORMATION_RATIO = 1 / 3
"""The within test is underpowered if its variance is below this fraction of the between test's."""
_LARGE_SLOPE = 0.5
"""A steeper slope between matches is accepted unless the within tests contradict it."""
_MIN_EFFECTIVE_MOVES = 15
"""A negative result needs a leverage of this many times the primary regressor's variance."""
_MIN_LEVERAGE = 2.5
"""It also needs this leverage in some regressor, which is that of ten balanced binary values."""

type Basis = Literal["within", "between", "person", "machine"]


class Reaction(NamedTuple):
    """The result of `run_dependence_test`."""

    is_detected: bool | None
    """Whether the null hypothesis is rejected, or None if the test has too little power."""
    p_value: float
    basis: Basis
    """The step of the procedure that decided."""
    contrast: Contrast
    """The indices of `regressor` and `outcome`, which `effect` relates."""
    regressor: Regressor
    outcome: int | None
    """The player's action, or None for its numeric value."""
    effect: Estimate
    """The slope, in probability or in the units of numeric actions."""
    standard_error: float
    """Of a normal estimate with the same interval as `effect`."""
    is_echoed: bool
    """Whether the other only repeats the player's actions, so autocorrelation looks the same."""
    is_associated: bool
    """Whether the between test rejects, which a common cause could also explain."""
    varies_by_session: bool = False
    """Whether differences between sessions widen `effect`. The test holds for those observed."""


class _Decision(NamedTuple):
    is_detected: bool | None
    p_value: float
    basis: Basis
    contrast: Contrast
    test: ScoreTest
    """The source of the reported effect."""


class _StratifiedTests(NamedTuple):
    bias: ScoreTest
    """Stratified by window."""
    markov: ScoreTest
    """Stratified by window and the player's previous action."""
    between: ScoreTest
    """Stratified by the player's last `history_depth` actions."""
    history_depth: int

    @property
    def is_echoed(self) -> bool:
        return bool(self.between.leverages[0] < _ECHO_LEVERAGE_RATIO * self.bias.leverages[0])

    @property
    def within(self) -> ScoreTest:
        has_leverage = self.markov.leverages[0] > _MARKOV_LEVERAGE_RATIO * self.bias.leverages[0]
        return self.markov if has_leverage or self.is_echoed else self.bias


def run_dependence_test(
    log: Log, machine: Machine | None = None, contrast: Contrast | None = None
) -> Reaction | None:
    """Test whether the player in `log` reacts to the other.

    Args:
        log: The moves of one player, or of pooled players with the same view of the game.
        machine: A model fitted to `log`. Without it, the last step is skipped.
        contrast: The contrast whose effect to report. It does not affect the decision.

    Returns:
        The result, or None if no move is observed after the first round, or the players only
        repeat one cycle.
    """
    regressors = list_regressors(log.view)
    outcomes = list_outcomes(log.view)
    log = log.sample_moves(_MAX_DESIGN_SIZE // (len(regressors) + len(outcomes)))
    is_selected = (log.chosen != MISSING) & (log.rounds > 0)
    if not is_selected.any() or _is_pure_cycle(log):
        return None
    tests = _stratify_design(log, is_selected, build_design(log, is_selected, regressors, outcomes))
    association = tests.between.compute_significance()
    is_associated = association.p_value < SIGNIFICANCE_LEVEL

    decision = _decide_within_matches(tests, association)
    if not decision.is_detected and is_associated:
        decision = _decide_between_matches(
            log, is_selected, tests, regressors, association, decision
        )
    if not decision.is_detected and machine and machine.inputs.other and not tests.is_echoed:
        decision = _decide_by_machine(log, is_selected, tests, machine, decision)

    deciding_test = decision.test
    contrast = contrast or _choose_reported_contrast(log.view, deciding_test, decision)
    regressor = regressors[contrast[0]]
    outcome = outcomes[contrast[1]]
    slope = deciding_test.estimate_slope(contrast)
    unit = compute_slope_unit(log.view, regressor, outcome)
    margin = slope.margin
    limits = unit * np.array([slope.value, slope.value - margin, slope.value + margin])
    if regressor.action is not None and outcome is not None:
        limits = limits.clip(-1, 1)  # a difference of probabilities
    value, low, high = limits.tolist()
    return Reaction(
        is_detected=decision.is_detected,
        p_value=decision.p_value,
        basis=decision.basis,
        contrast=contrast,
        regressor=regressor,
        outcome=outcome,
        effect=Estimate(value, low, high, int(is_selected.sum())),
        standard_error=unit * margin / Z_95,
        is_echoed=tests.is_echoed,
        is_associated=is_associated,
        varies_by_session=slope.session_margin > Z_95 * slope.standard_error,
    )


def select_signal(signal_logs: list[Log], machine: Machine | None) -> tuple[Log, Reaction | None]:
    """Return the first of `signal_logs` with a reaction, or else the first, and its test.

    The p-value has a Bonferroni correction for the number of logs.
    """
    results = []
    for log in signal_logs:
        reaction = run_dependence_test(log, machine)
        if reaction:
            p_value = min(reaction.p_value * len(signal_logs), 1.0)
            is_detected = reaction.is_detected and p_value < SIGNIFICANCE_LEVEL
            reaction = reaction._replace(is_detected=is_detected, p_value=p_value)
            if is_detected:
                return log, reaction
        results.append((log, reaction))
    return results[0]


def _is_pure_cycle(log: Log) -> bool:
    """Return whether the player's action varies, and every match repeats the same short cycle.

    A sequence with at most n distinct windows of length n is eventually periodic (Morse and
    Hedlund, 1938). Each player's history then determines the other's.
    """
    if log.lengths.min() < 3 * _MAX_CYCLE_ROUNDS:  # the first window, and a cycle seen twice
        return False
    is_settled = log.rounds >= _MAX_CYCLE_ROUNDS
    joint_actions = rank_contexts(log.own, log.other)
    windows = joint_actions[is_settled]
    for lag in range(1, _MAX_CYCLE_ROUNDS):
        windows = rank_contexts(windows, lag_moves(log, joint_actions, lag)[is_settled])
        if windows.max() >= _MAX_CYCLE_ROUNDS:
            return False
    n_occurrences = rank_contexts(log.trajectory_indices[is_settled], windows).max() + 1
    is_common_cycle = n_occurrences == len(log.lengths) * (windows.max() + 1)
    return bool(is_common_cycle and np.ptp(log.own[is_settled]) > 0)


def _stratify_design(log: Log, is_selected: Bools, design: Design) -> _StratifiedTests:
    own_symbols = rank_contexts(log.chosen, log.own)
    # The game may list actions that nobody plays.
    n_actions = np.count_nonzero(count_actions(log.chosen, len(log.view.own)))
    depth = choose_history_depth(max(int(n_actions), 2), log.n_moves, _MAX_HISTORY_DEPTH)
    history = [lag_moves(log, own_symbols, lag)[is_selected] for lag in range(1, depth + 1)]
    strata = [column[is_selected] for column in list_strata(log)]
    n_strata = rank_contexts(*strata).max() + 1 if strata else 1
    periods = log.rounds[is_selected] // (_WINDOW_ROUNDS * math.ceil(n_strata / _STRATA_PER_WINDOW))
    windows = rank_contexts(log.trajectory_indices[is_selected], periods, *strata)
    return _StratifiedTests(
        bias=ScoreTest.from_design(design, windows),
        markov=ScoreTest.from_design(design, rank_contexts(windows, history[0]), drop_last=True),
        between=ScoreTest.from_design(design, rank_contexts(*history, *strata)),
        history_depth=depth,
    )


def _decide_within_matches(tests: _StratifiedTests, association: Significance) -> _Decision:
    within = tests.within
    p_value, contrast = within.compute_significance()
    if (
        within is tests.bias
        or tests.between.residual_variances.sum() < _MIN_RESIDUAL_VARIANCE
        or tests.between.estimate_slope(contrast).is_weaker_than(within.estimate_slope(contrast))
    ):
        p_value = max(p_value, association.p_value)
    if p_value < SIGNIFICANCE_LEVEL:
        return _Decision(True, p_value, "within", contrast, within)
    return _Decision(False if _has_power(within) else None, p_value, "within", contrast, within)


def _decide_between_matches(
    log: Log,
    is_selected: Bools,
    tests: _StratifiedTests,
    regressors: list[Regressor],
    association: Significance,
    decision: _Decision,
) -> _Decision:
    """Revise a negative `decision` of the within test, given a significant between test."""
    between = tests.between
    contrast = between.strongest_contrast
    slope = between.estimate_slope(contrast)
    has_short_matches = log.lengths.mean() <= tests.history_depth
    min_information = _MIN_INFORMATION_RATIO * between.variances.sum()
    is_underpowered = tests.within.variances.sum() < min_information
    is_contradicted = all(
        test.estimate_slope(contrast).is_weaker_than(slope) for test in (tests.bias, tests.markov)
    )
    is_large = abs(slope.value) > _LARGE_SLOPE and not is_contradicted
    if not (has_short_matches or is_underpowered or is_large):
        return decision
    single_stratum = np.zeros_like(log.match)
    if _exceeds_placebo(log, between, regressors, contrast, single_stratum):
        return _Decision(True, association.p_value, "between", association.contrast, between)

    windows = _assign_match_windows(log)
    person = _stratify_by_person(log, is_selected, between.design, windows)
    p_value, contrast = person.compute_significance()
    if p_value < SIGNIFICANCE_LEVEL and _exceeds_placebo(
        log, person, regressors, contrast, windows
    ):
        return _Decision(True, p_value, "person", contrast, person)
    return decision._replace(is_detected=None) if is_underpowered else decision


def _assign_match_windows(log: Log) -> Ints:
    """Return each trajectory's window: a run of at most `_WINDOW_MATCHES` of one player's."""
    players = log.player_indices
    order = np.argsort(players, kind="stable")
    positions = np.empty_like(order)
    positions[order] = np.arange(len(order)) - players[order].searchsorted(players[order])
    n_matches = np.bincount(players)[players]
    n_windows = -(-n_matches // _WINDOW_MATCHES)
    return rank_contexts(players, positions * n_windows // n_matches)


def _stratify_by_person(log: Log, is_selected: Bools, design: Design, windows: Ints) -> ScoreTest:
    """Compare the early moves that follow the same own actions, in the matches of one window.

    Given the player's whole history, a partner's replies reveal nothing of the match's bias.
    """
    own_symbols = rank_contexts(log.chosen, log.own)
    history = [lag_moves(log, own_symbols, lag) for lag in range(1, _MAX_HISTORY_DEPTH + 1)]
    # A later move is alone in its stratum, and so has no weight.
    late_moves = np.where(log.rounds > _MAX_HISTORY_DEPTH, np.arange(log.n_moves), MISSING)
    strata = rank_contexts(log.repeat_per_move(windows), *history, late_moves, *list_strata(log))
    return ScoreTest.from_design(design, strata[is_selected])


def _decide_by_machine(
    log: Log, is_selected: Bools, tests: _StratifiedTests, machine: Machine, decision: _Decision
) -> _Decision:
    """Revise a negative `decision` if the penalized likelihood ratio of `machine` rejects."""
    forecast = machine.compute_forecast(log)
    likelihoods = forecast.probabilities[is_selected, forecast.chosen[is_selected]]
    log_ratio = min(
        test.compute_log_likelihood_ratio(likelihoods) for test in (tests.markov, tests.between)
    )
    log_e_value = log_ratio - _compute_complexity_penalty(machine, log.n_moves)
    if log_e_value <= -math.log(SIGNIFICANCE_LEVEL):
        return decision
    return decision._replace(is_detected=True, p_value=math.exp(-log_e_value), basis="machine")


def _compute_complexity_penalty(machine: Machine, n_moves: int) -> float:
    """Return the structure's description length plus the BIC penalty for the probabilities."""
    n_parameters = machine.n_states * (len(machine.view.own) - 1)
    if machine.hidden:
        n_parameters += machine.chances.size
    return compute_description_length(machine) + n_parameters * math.log(n_moves) / 2


def _exceeds_placebo(
    log: Log, test: ScoreTest, regressors: list[Regressor], contrast: Contrast, strata: Ints
) -> bool:
    """Return whether `contrast` is steeper than the relation between the two opening actions.

    Those cannot cause each other. Their regression has an intercept for each of `strata`, which is
    indexed by trajectory.
    """
    own = log.chosen[log.offsets[:-1]]
    other = log.other[log.offsets[:-1]]
    is_observed = (own != MISSING) & (other != MISSING)
    strata = rank_dense(strata[is_observed])
    sizes = np.bincount(strata)

    def remove_stratum_means(values: Floats) -> Floats:
        return values - (np.bincount(strata, values) / sizes)[strata]

    other_values = encode_actions(log.view, 1, regressors[contrast[0]].action)
    x = remove_stratum_means(other_values[other[is_observed]])
    y = remove_stratum_means(test.design.outcomes[own[is_observed], contrast[1]])
    placebo = Slope(0.0, 0.0)
    if not np.allclose(x, 0):
        variance = y @ y / (len(y) - len(sizes))
        placebo = Slope(float(x @ y / (x @ x)), math.sqrt(variance / (x @ x)))
    return placebo.is_weaker_than(test.estimate_slope(contrast))


def _has_power(test: ScoreTest) -> bool:
    """Return whether the other's actions vary enough for `test` to detect a dependence."""
    actions = test.design.actions
    variance = test.design.regressors[:, 0].var()
    if np.ptp(actions) == 0:
        # All matches have the same bias, so variation between them counts too.
        return bool(len(actions) * variance > MIN_OBSERVATIONS)
    return bool(
        test.leverages[0] > _MIN_EFFECTIVE_MOVES * variance and test.leverages.max() > _MIN_LEVERAGE
    )


def _choose_reported_contrast(view: SeatView, test: ScoreTest, decision: _Decision) -> Contrast:
    # With more than two unordered actions, the primary contrast has no special meaning.
    if get_ordinal_scale(view) is None and view.shape != (2, 2):
        return test.strongest_contrast
    return decision.contrast if decision.is_detected else PRIMARY_CONTRAST
