"""The HTML report of `counterplay fit`. `templates/fits.html` renders it."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from counterplay.analysis.exploitability import compute_partner_payoff
from counterplay.analysis.fit_summary import OVERVIEW_LEGEND, FitSummary, build_overview_table
from counterplay.analysis.impulse_response import (
    ROUNDS_AFTER,
    ROUNDS_BEFORE,
    compute_impulse_response,
)
from counterplay.analysis.partitions import GroupComparison
from counterplay.analysis.response_curve import compute_response_curve
from counterplay.analysis.signals import list_signal_logs, name_signal
from counterplay.analysis.trait_text import INSUFFICIENT_DATA, TRAIT_HEADINGS, UNTESTED, WITHHELD
from counterplay.core.log import Log
from counterplay.learn.context_tree import fit_context_tree
from counterplay.learn.cross_validation import cross_validate
from counterplay.learn.iohmm.baum_welch import fit_baum_welch
from counterplay.models.machine import Inputs, Machine
from counterplay.models.model import Model
from counterplay.models.state_graph import describe_contexts, describe_inputs, is_parametric
from counterplay.models.wording import Wording
from counterplay.report.charts import BLUE, GOLD, GRAY, GREEN, RED, LineChart, Series
from counterplay.report.timelines import TimelineChart, build_timeline_chart
from counterplay.responses.best_response import Response
from counterplay.utils.atomic_write import PathLike
from counterplay.utils.html_page import write_page
from counterplay.utils.text_format import format_list

# These limits keep the time of a report independent of the size of the log.
_MAX_SECTIONS = 10
_REFIT_MOVE_BUDGET = 12_000  # divided among the sections
_MAX_CHART_MOVES = 100_000
_FINE_STATE_COUNTS = (1, 2, 3, 4, 6, 8)
_COARSE_STATE_COUNTS = (1, 2, 4)
_MAX_FINE_SECTIONS = 4
_MAX_REFIT_STATES = 12
_MAX_REFIT_INPUT_SYMBOLS = 25
# A larger diagram of a best response is harder to follow than its description.
_MAX_RESPONSE_DIAGRAM_STATES = 8


class DeviationFigure(NamedTuple):
    """The impulse response, with the labels of the opponent's two actions."""

    chart: LineChart
    baseline_action: str
    deviation_action: str


class ReportSection(NamedTuple):
    """The content of one model's section. A part that does not apply is None."""

    fit: FitSummary
    model_svg: str
    model_inputs: str
    """What the transitions depend on, or "" if they are unconditional."""
    timeline_chart: TimelineChart
    model_contexts: str = ""
    """What the play within a state depends on."""
    signal_name: str | None = None
    """In a group, what the timelines show as the other's move."""
    response_curve: LineChart | None = None
    state_count_chart: LineChart | None = None
    sampled_move_count: int | None = None
    """The number of moves behind `state_count_chart`, if they are a subsample."""
    deviation: DeviationFigure | None = None
    partner_payoff: float | None = None
    response_svg: str | None = None
    """The diagram of the best supported response."""
    response_inputs: str | None = None


def write_report(
    path: PathLike,
    fits: Sequence[FitSummary],
    comparisons: Sequence[GroupComparison],
    notes: Sequence[str],
    log_paths: Sequence[Path],
    log_summary: Sequence[str],
) -> None:
    """Write a self-contained HTML report.

    Args:
        path: The file to write.
        fits: Each has a row in the overview, and the ten with the most moves have a section.
        comparisons: The tests between groups.
        notes: Sentences shown below the title.
        log_paths: The files of the log. Only their names are shown.
        log_summary: Lines that describe how the log was read.
    """
    largest_fits = sorted(fits, key=lambda fit: -fit.n_observed_moves)[:_MAX_SECTIONS]
    sections = {
        number: _build_section(fit, len(largest_fits))
        for number, fit in enumerate(fits, 1)
        if fit in largest_fits
    }
    write_page(
        path,
        "counterplay.report",
        "fits.html",
        source=format_list((log_path.name for log_path in log_paths), max_count=3),
        overview=build_overview_table(fits),
        overview_legend=OVERVIEW_LEGEND,
        sections=sections,
        comparisons=comparisons,
        notes=notes,
        log_summary="\n".join(log_summary),
        questions=TRAIT_HEADINGS,
        undecided_answers=(INSUFFICIENT_DATA, UNTESTED, WITHHELD),
    )


def _build_section(fit: FitSummary, section_count: int) -> ReportSection:
    if fit.log.observations:
        return _build_general_section(fit)
    sample = fit.log.sample_moves(_REFIT_MOVE_BUDGET // max(section_count, 2))
    is_fine = section_count <= _MAX_FINE_SECTIONS
    state_counts = _FINE_STATE_COUNTS if is_fine else _COARSE_STATE_COUNTS
    supported = fit.response.best_supported if fit.response else None
    return ReportSection(
        fit=fit,
        model_svg=fit.model.to_svg(),
        model_inputs=_describe_inputs(fit.model),
        state_count_chart=_build_state_count_chart(fit, sample, state_counts),
        sampled_move_count=None if sample is fit.log else sample.n_moves,
        deviation=None if fit.omitted else _build_deviation_figure(fit),
        partner_payoff=compute_partner_payoff(fit.log),
        response_svg=_draw_response(supported) if supported else None,
        response_inputs=_describe_inputs(supported.strategy) if supported else None,
        timeline_chart=build_timeline_chart(fit.log, fit.model),
    )


def _build_general_section(fit: FitSummary) -> ReportSection:
    wording = Wording.from_log(fit.log)
    supported = fit.response.best_supported if fit.response else None
    signal_log = list_signal_logs(fit.log, fit.model.projection)[0]
    return ReportSection(
        fit=fit,
        model_svg=fit.model.to_svg(),
        model_inputs=_describe_inputs(fit.model, wording),
        timeline_chart=build_timeline_chart(signal_log, fit.model),
        model_contexts=describe_contexts(fit.machine, wording),
        signal_name=name_signal(signal_log) if fit.log.n_seats > 2 else None,
        response_curve=_build_response_chart(fit, wording),
        response_svg=_draw_response(supported) if supported else None,
    )


def _build_response_chart(fit: FitSummary, wording: Wording) -> LineChart | None:
    curve = compute_response_curve(fit.log.sample_moves(_MAX_CHART_MOVES), fit.model)
    if curve is None:
        return None
    inputs = curve.inputs.tolist()
    series = [
        Series("the model", inputs, curve.predicted.tolist(), GRAY, dashed=True),
        Series("the log", inputs, curve.observed.tolist(), BLUE),
    ]
    x_title = wording.name_statistic(curve.statistic)
    has_integer_x = all(value.is_integer() for value in inputs)
    if curve.reported_action is None:
        return LineChart(series, x_title, "its mean move", has_integer_x=has_integer_x)
    y_title = f"its chance of playing {curve.reported_action}"
    return LineChart(series, x_title, y_title, ".0%", (0, 1), has_integer_x)


def _describe_inputs(model: Model, wording: Wording | None = None) -> str:
    machines = {item.inputs: item for _, item in model.list_components() if not is_parametric(item)}
    used = (inputs for inputs in Inputs if inputs in machines and inputs is not Inputs.NONE)
    return " or ".join(describe_inputs(machines[inputs], wording) for inputs in used)


def _draw_response(response: Response) -> str | None:
    if not isinstance(response.strategy, Machine):
        return None
    is_constant = response.strategy.n_states == 1 or str(response).startswith("always")
    if is_constant or response.strategy.n_states > _MAX_RESPONSE_DIAGRAM_STATES:
        return None
    return response.strategy.to_svg()


def _build_state_count_chart(
    fit: FitSummary, log: Log, state_counts: Sequence[int]
) -> LineChart | None:
    """Chart the cross-validated log-loss of Baum-Welch by state count, with two baselines."""
    if not fit.held_out:
        return None
    memory_one_score = cross_validate(partial(fit_context_tree, depth=1), log)
    if not memory_one_score:
        return None
    inputs = fit.machine.inputs
    if inputs is Inputs.NONE or math.prod(inputs.get_shape(log.view)) > _MAX_REFIT_INPUT_SYMBOLS:
        inputs = Inputs.OTHER
    fit_hmm = partial(
        fit_baum_welch, inputs=inputs, restarts=2, max_iter=40, tol=0.05, pseudo_count=0.1
    )
    state_counts = sorted({*state_counts, min(fit.model.n_states, _MAX_REFIT_STATES)})
    scores = [cross_validate(partial(fit_hmm, states=count), log) for count in state_counts]
    losses = [score.log_loss for score in scores if score]
    x_limits = [1, max(state_counts[-1], fit.model.n_states)]
    all_series = [
        Series("always the same mix", x_limits, [losses[0]] * 2, GOLD, dashed=True),
        Series("last round alone", x_limits, [memory_one_score.log_loss] * 2, GREEN, dashed=True),
        Series("hidden-state models", state_counts, losses, GRAY),
        Series("the model shown", [fit.model.n_states], [fit.held_out.log_loss], BLUE),
    ]
    finite_series = [series for series in all_series if np.isfinite(series.y).all()]
    return LineChart(finite_series, "states", "log-loss, nats a move")


def _build_deviation_figure(fit: FitSummary) -> DeviationFigure | None:
    sample = fit.log.sample_moves(_MAX_CHART_MOVES)
    impulse = compute_impulse_response(fit.machine, sample)
    if impulse is None:
        return None
    view = fit.log.view
    rounds = range(-ROUNDS_BEFORE, ROUNDS_AFTER + 1)
    series = [
        Series("no deviation", rounds, impulse.without_deviation.tolist(), GRAY, dashed=True),
        Series("a deviation in round 0", rounds, impulse.with_deviation.tolist(), RED),
    ]
    x_title = "rounds after the deviation"
    if impulse.reported_action is None:
        chart = LineChart(series, x_title, "its mean move")
    else:
        y_title = f"its chance of playing {view.own[impulse.reported_action]}"
        chart = LineChart(series, x_title, y_title, y_format=".0%", y_includes=(0, 1))
    return DeviationFigure(
        chart, view.other[impulse.baseline_action], view.other[impulse.deviation_action]
    )
