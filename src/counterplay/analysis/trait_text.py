"""Conversion of test results to answers in words that their confidence intervals support."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from counterplay.analysis.change_points import RateChange
from counterplay.analysis.dependence_test import Reaction
from counterplay.analysis.estimates import Estimate, format_p_value
from counterplay.analysis.exploitability import compute_reference_payoff
from counterplay.analysis.martingale_test import PRIMARY_CONTRAST
from counterplay.analysis.punishment import MAX_CUT_RUN, MIN_FOLLOW_UP_ROUNDS, Punishment
from counterplay.analysis.regressors import Regressor
from counterplay.analysis.signals import format_signal, has_confounding_state, name_signal
from counterplay.core.games import SeatView
from counterplay.core.log import Log
from counterplay.responses.best_response import Response
from counterplay.utils.text_format import format_count

YES = "yes"
PARTLY = "partly"
NO = "no"
NO_EVIDENCE = "no evidence"
INSUFFICIENT_DATA = "too little data to tell"
UNTESTED = "untested"
WITHHELD = "withheld"
NO_PUNISHMENT = "no punishment seen"
TRAIT_HEADINGS = {
    "opening": "Opens with",
    "level": "Usual move",
    "reaction": "Reacts to the other",
    "memory": "Reacts to past rounds",
    "threshold": "Threshold",
    "conditional_cooperation": "Cooperates conditionally",
    "retaliation": "Retaliates",
    "forgiveness": "Forgives",
    "punishment": "Punishes for",
    "repetition": "Repeats its move",
    "insistence": "Insists on its favourite",
    "exploitability": "Can be exploited",
    "end_game": "End-game effect",
    "change": "Changes in mid-match",
}
"""The heading of each trait."""

MAJORITY_RATE = 0.5
"""A behavior is typical if its rate is significantly higher."""
RARE_RATE = 0.2
"""A behavior is rare if its rate is significantly lower."""
_CERTAIN_RETALIATION_RATE = 0.95
"""Unanswered cuts are mentioned if the retaliation rate is significantly lower."""
_MAX_SLIP_RATE = 0.15
"""Returns to the baseline that are significantly more frequent are not slips."""
_MAX_UNFORGIVING_RATE = 0.3
"""A player is called unforgiving only if its forgiveness rate is significantly lower."""
_CLEAR_FORGIVENESS_RATE = 0.1
"""A significantly higher forgiveness rate suffices for "yes"."""
_MIN_FORGIVENESS_RATE = 0.02
"""A higher estimate also suffices, if the median punishment is finite."""
_NEGLIGIBLE_GAIN = 0.02
"""A gain over the reference payoff below this fraction of the payoff range is no exploitation."""


@dataclass(frozen=True)
class Trait:
    """The answer to one question about a player.

    Attributes:
        answer: A short answer, such as "yes", "no", "C" or "3 rounds". "no evidence" means that
            the log could have shown the trait and did not, and "too little data to tell" that it
            could not have. "untested" and "partly" mean that the log does not support the best
            response; with "partly", it supports another that exploits the player. "withheld" means
            that a variable which the analysis did not use explains the moves better.
        detail: The supporting figures in words, or an empty string.
        estimate: The measured quantity with its 95% confidence interval, if there is one.
        p_value: The p-value, for a trait that is decided by a hypothesis test.
    """

    answer: str
    detail: str = ""
    estimate: Estimate | None = None
    p_value: float | None = None

    def __str__(self) -> str:
        return f"{self.answer}: {self.detail}" if self.detail else self.answer


class PunishmentTerms(NamedTuple):
    """The words for the events of a punishment."""

    drop: str
    cut: str
    recovery: str


def get_punishment_terms(view: SeatView) -> PunishmentTerms:
    """Return the words for a dilemma, or else for numeric actions."""
    if view.cooperation:
        return PunishmentTerms("defects", "defection", "cooperates again")
    return PunishmentTerms("goes low", "cut", "goes back up")


def describe_reaction(reaction: Reaction | None, log: Log) -> Trait:
    """Return the trait "reaction" for a result of the dependence test on `log`."""
    if reaction is None or (reaction.is_detected is None and not reaction.is_associated):
        detail = "too few rounds in which the other's move could have made a difference"
        return Trait(INSUFFICIENT_DATA, detail)
    p_value = reaction.p_value
    p_text = format_p_value(p_value)
    if reaction.is_associated and not reaction.is_detected:
        detail = "its moves follow the other's, but fixed differences between matches could do that"
        answer = INSUFFICIENT_DATA if reaction.is_detected is None else NO_EVIDENCE
        return Trait(answer, f"{detail}; {p_text}", p_value=p_value)
    if reaction.basis == "machine":
        detail = "its machine predicts far better than any bias or short habit of its own"
        return Trait(YES, f"{detail}; {p_text}", p_value=p_value)

    effect = reaction.effect
    cause = _format_regressor(reaction.regressor, log)
    if log.context is not None:
        cause += ", given this round's moves"
    elif has_confounding_state(log):
        cause += ", given the state"
    detail = f"{_format_effect(effect, reaction.outcome, log.view)} {cause}; {p_text}"
    if reaction.is_detected:
        if reaction.varies_by_session:
            detail += " in these sessions"
        if reaction.basis == "between":
            detail += ", judged between matches"
        if reaction.basis == "person":
            detail += ", judged between each person's own matches"
        if reaction.is_echoed:
            detail += ", though the other only echoed it"
        return Trait(YES, detail, effect, p_value)
    # The largest of many effects is biased, and one that excludes 0 is due to autocorrelation.
    covers_zero = effect.low < 0 < effect.high and math.isfinite(reaction.standard_error)
    if reaction.contrast == PRIMARY_CONTRAST and covers_zero:
        return Trait(NO_EVIDENCE, detail, effect, p_value)
    return Trait(NO_EVIDENCE, p_text, p_value=p_value)


def describe_punishment(
    punishment: Punishment, is_reactive: bool | None, view: SeatView
) -> dict[str, Trait]:
    """Return the traits "retaliation", "forgiveness" and "punishment".

    `is_reactive` is the decision of the dependence test, without which no retaliation is claimed.
    """
    terms = get_punishment_terms(view)
    retaliation = _describe_retaliation(punishment, is_reactive, view)
    if retaliation.answer == YES:
        forgiveness = _describe_forgiveness(punishment, terms)
        duration = _describe_duration(punishment, terms)
        if forgiveness.answer == NO:
            duration = Trait("ever", "it goes on long after the other is back")
    else:
        # Without retaliation, a run of low actions is not a punishment.
        answer = INSUFFICIENT_DATA if retaliation.answer == INSUFFICIENT_DATA else NO_PUNISHMENT
        forgiveness = duration = Trait(answer)
    return {"retaliation": retaliation, "forgiveness": forgiveness, "punishment": duration}


def describe_exploitability(log: Log, response: Response) -> Trait:
    """Compare what the log supports about responses with the game's reference payoff.

    "yes" needs `response` to be supported and to beat it, "partly" needs that of another response,
    and "no" needs an upper bound on all responses.
    """
    assert log.view.payoffs is not None
    reference = compute_reference_payoff(log)
    reference_text = f"{reference.description} {format_payoff(reference.value)}"
    margin = _NEGLIGIBLE_GAIN * np.ptp(log.view.payoffs[1])
    supported = response.best_supported
    reported = supported or response
    payoff = Estimate(reported.mean_payoff, *reported.interval, log.n_moves)
    subject = "the best response" if response.is_supported else "a supported response"
    interval = format_payoff_interval(reported.interval)
    gain_text = f"{subject} gets {format_payoff(payoff.value)} ({interval}) a round"

    if supported and payoff.low > reference.value + margin:
        answer = YES if response.is_supported else PARTLY
        return Trait(answer, f"{gain_text}; {reference_text}", payoff)
    bound = format_payoff(response.upper_bound)
    if response.upper_bound <= reference.value + 2 * margin:  # overlaps "yes": a long log decides
        return Trait(NO, f"no response gets more than {bound} a round; {reference_text}", payoff)
    if response.reason:
        return Trait(UNTESTED, response.reason, payoff)
    detail = f"{gain_text}, but up to {bound} is not ruled out; {reference_text}"
    return Trait(NO_EVIDENCE, detail, payoff)


def describe_end_game(change: RateChange) -> Trait:
    """Return the trait "end_game" for a result of `detect_end_game`."""
    rounds = "round" if change.rounds == 1 else f"{change.rounds} rounds"
    return _describe_rate_change(change, f"in the last {rounds}")


def describe_change_point(change: RateChange) -> Trait:
    """Return the trait "change" for a result of `detect_change_point`."""
    return _describe_rate_change(change, f"from about round {change.rounds:,}")


def format_payoff(payoff: float) -> str:
    """Format `payoff` to three significant digits, with rounding errors and -0 shown as 0."""
    return f"{round(payoff, 9):z.3g}"


def format_payoff_interval(interval: tuple[float, float]) -> str:
    """Return text such as "2.9 to 3.05"."""
    return " to ".join(map(format_payoff, interval))


def _format_effect(effect: Estimate, outcome: int | None, view: SeatView) -> str:
    value, low, high, _ = effect
    if outcome is None:
        return f"its move shifts by {value:+.2g} ({low:+.2g} to {high:+.2g})"
    return f"chance of {view.own[outcome]} {value:+.2f} ({low:+.2f} to {high:+.2f})"


def _format_regressor(regressor: Regressor, log: Log) -> str:
    if regressor.action is None:
        text = f"for each +1 of {name_signal(log)}"
    else:
        text = f"after {format_signal(log, regressor.action)}"
    if regressor.lag is None:
        text += " in any earlier round"
    elif regressor.lag > 1:
        text += f" {regressor.lag} rounds before"
    if regressor.previous_own is not None:
        text += f" and its own {log.view.own[regressor.previous_own]}"
    return text


def _describe_retaliation(
    punishment: Punishment, is_reactive: bool | None, view: SeatView
) -> Trait:
    rate = punishment.retaliation_rate
    if rate is None:
        return Trait(INSUFFICIENT_DATA)
    terms = get_punishment_terms(view)
    detail = f"{terms.drop} after {rate.format_percent()} of {rate.occasions:,} {terms.cut}s"
    if is_reactive and punishment.cut_threshold is not None and not view.cooperation:
        detail += f" below {punishment.cut_threshold:g}"
    unprovoked_rate = punishment.unprovoked_rate
    if unprovoked_rate:
        detail += f", and {unprovoked_rate.value:.0%} otherwise"

    if is_reactive and _is_significantly_higher(rate, unprovoked_rate):
        return Trait(YES, detail, rate)
    if rate.high < RARE_RATE:
        return _describe_tolerance(punishment, is_reactive, terms, Trait(NO, detail, rate))
    return Trait(INSUFFICIENT_DATA if is_reactive is None else NO_EVIDENCE, detail, rate)


def _is_significantly_higher(rate: Estimate, base_rate: Estimate | None) -> bool:
    """Test the difference by Newcombe's (1998) interval. Without `base_rate`, test a majority."""
    if base_rate is None:
        return rate.low > MAJORITY_RATE
    margin = math.hypot(rate.value - rate.low, base_rate.high - base_rate.value)
    return rate.value - base_rate.value > margin


def _describe_tolerance(
    punishment: Punishment, is_reactive: bool | None, terms: PunishmentTerms, trait: Trait
) -> Trait:
    """Return `trait`, the answer "no", only if the player also tolerated several cuts in a row."""
    for length, rate in punishment.retaliation_rates_by_run.items():
        if rate and rate.low > RARE_RATE:
            detail = f"{trait.detail}, but after {rate.format_percent()} of {length} in a row"
            return replace(trait, answer=YES if is_reactive else NO_EVIDENCE, detail=detail)
    rate = punishment.retaliation_rates_by_run[MAX_CUT_RUN]
    if rate and rate.high < MAJORITY_RATE:
        return trait
    if punishment.longest_cut_run == 0:
        limitation = f"every {terms.cut} was a step of the partner's cycle"
    elif punishment.longest_cut_run < MAX_CUT_RUN:
        limitation = f"it never met {punishment.longest_cut_run + 1} {terms.cut}s in a row"
    else:
        limitation = f"it seldom met {MAX_CUT_RUN} {terms.cut}s in a row"
    return replace(trait, answer=INSUFFICIENT_DATA, detail=f"{trait.detail}, but {limitation}")


def _describe_forgiveness(punishment: Punishment, terms: PunishmentTerms) -> Trait:
    rate = punishment.forgiveness_rate
    if rate is None:
        return Trait(INSUFFICIENT_DATA)
    detail = (
        f"{terms.recovery} in {rate.format_percent()} of {rate.occasions:,} rounds "
        "after the other did"
    )
    retaliation_rate = punishment.retaliation_rate
    if retaliation_rate and retaliation_rate.high < _CERTAIN_RETALIATION_RATE:
        detail += f", and lets {1 - retaliation_rate.value:.0%} of {terms.cut}s pass"

    median_rounds = punishment.duration.value if punishment.duration else math.inf
    unprovoked_rate = punishment.unprovoked_rate
    slip_rate = min(unprovoked_rate.high, _MAX_SLIP_RATE) if unprovoked_rate else 0
    if punishment.is_persistent and rate.high < _MAX_UNFORGIVING_RATE and rate.low <= slip_rate:
        # Slips explain the overall rate, but not a short median.
        return Trait(NO if median_rounds > MIN_FOLLOW_UP_ROUNDS else "sometimes", detail, rate)
    is_finite = rate.value > _MIN_FORGIVENESS_RATE and math.isfinite(median_rounds)
    is_forgiving = is_finite or rate.low > _CLEAR_FORGIVENESS_RATE
    return Trait(YES if is_forgiving else INSUFFICIENT_DATA, detail, rate)


def _describe_duration(punishment: Punishment, terms: PunishmentTerms) -> Trait:
    duration = punishment.duration
    if duration is None:
        return Trait(INSUFFICIENT_DATA)
    median, low, high, n_punishments = duration
    if math.isinf(median):
        return Trait(INSUFFICIENT_DATA, f"at least {format_count(int(low), 'round')}", duration)
    interval = f"{low:g} to {high:g}" if math.isfinite(high) else f"at least {low:g}"
    origin = {
        "single cut": f"with no further {terms.cut}",
        "last cut": f"from the last {terms.cut}",
        "first cut": f"from the first {terms.cut}",
    }[punishment.time_origin]
    detail = f"the median ({interval}) of {n_punishments:,} punishments, {origin}"
    return Trait(format_count(int(median), "round"), detail, duration)


def _describe_rate_change(change: RateChange, time: str) -> Trait:
    rates = f"from {change.rate_before:.0%} to {change.rate_after:.0%}"
    detail = f"{time}, {change.description} goes {rates}; {format_p_value(change.p_value)}"
    return Trait(YES, detail, p_value=change.p_value)
