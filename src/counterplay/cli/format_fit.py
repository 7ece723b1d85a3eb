"""Formatting of the results of `fit`, as text and as JSON objects."""

import shutil
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from counterplay.analysis.fit_summary import OVERVIEW_LEGEND, FitSummary, build_overview_table
from counterplay.analysis.partitions import GroupComparison
from counterplay.analysis.trait_text import TRAIT_HEADINGS, Trait
from counterplay.cli.format_model import format_machine
from counterplay.cli.format_response import format_response, serialize_response
from counterplay.models.machine import Machine
from counterplay.models.population import Population
from counterplay.models.wording import Wording
from counterplay.utils.text_format import format_count, format_list
from counterplay.utils.text_table import format_table

# These keep the output within a few screens.
_MAX_DETAILED_FITS = 3
_MAX_ROWS = 30
_MAX_MODEL_NAMES = 10
# Line lengths that are comfortable to read.
_LINE_WIDTH = min(shutil.get_terminal_size(fallback=(120, 0)).columns, 140)
_MIN_DETAIL_WIDTH = 40


def format_results(
    fits: Sequence[FitSummary], comparisons: Sequence[GroupComparison], notes: Sequence[str]
) -> Iterator[str]:
    """Yield lines: each fit in detail if there are few, otherwise an overview table."""
    if len(fits) <= _MAX_DETAILED_FITS:
        for fit in fits:
            yield from ["", *_format_details(fit)]
    else:
        yield from ["", *_format_overview(fits), *_format_grouped_warnings(fits)]
    for partition, difference in comparisons[:_MAX_ROWS]:
        yield from ["", f"{partition.title}: {format_list(difference.groups, 8)} compared"]
        for sentence in difference.format_sentences():
            yield from _wrap_paragraph(sentence)
    if len(comparisons) > _MAX_ROWS:
        yield f"... and {len(comparisons) - _MAX_ROWS:,} more. --pool compares everyone at once."
    if notes:
        yield from ["", *notes]


def serialize_fit(fit: FitSummary) -> dict[str, Any]:
    """Return the `--json` object of `fit`."""
    log = fit.log
    model = fit.model
    view = model.project_log(log).view
    score = fit.held_out
    machine = model if isinstance(model, Machine) else None
    types = zip(model.shares, model.types, strict=True) if isinstance(model, Population) else ()
    return {
        "player": fit.player,
        "seat": view.seat,
        "group": fit.group,
        "matches": log.n_matches,
        "moves": fit.n_observed_moves,
        "missing_moves": log.n_moves - fit.n_observed_moves,
        "action_counts": log.action_counts(),
        "cooperation": view.own[view.cooperation[0]]
        if view.cooperation
        else view.cooperative_label,
        "summary": fit.summary,
        "n_states": model.n_states,
        "name": machine.name if machine else None,
        "description": machine.description if machine else None,
        "aliases": machine.aliases if machine else (),
        "slip": machine.slip if machine else None,
        "types": [
            {
                "share": share,
                "name": component.name,
                "n_states": component.n_states,
                "description": component.description,
            }
            for share, component in types
        ],
        "log_loss": score.log_loss if score else None,
        "accuracy": score.accuracy if score else None,
        "held_out_by": fit.held_out_by if score else None,
        "traits": {name: _serialize_trait(trait) for name, trait in fit.traits.items()},
        "best_response": serialize_response(fit.response, fit.probe_command)
        if fit.response
        else None,
        "warnings": list(fit.warnings.values()),
    }


def serialize_comparison(comparison: GroupComparison) -> dict[str, Any]:
    """Return the `--json` object of `comparison`."""
    partition, difference = comparison
    return {
        "player": partition.player,
        "seat": partition.seat,
        "groups": difference.groups,
        "unit": difference.unit,
        "p_value": difference.p_value,
        "widest": difference.widest,
        "rates": difference.rates,
        "reaction_p_value": difference.reaction_p_value,
        "summary": " ".join(difference.format_sentences()),
    }


def _serialize_trait(trait: Trait) -> dict[str, Any]:
    estimate = None
    if trait.estimate:
        estimate = dict(zip(("value", "low", "high", "occasions"), trait.estimate, strict=True))
    return {
        "answer": trait.answer,
        "detail": trait.detail,
        "estimate": estimate,
        "p_value": trait.p_value,
    }


def _format_details(fit: FitSummary) -> Iterator[str]:
    match_count = format_count(fit.log.n_matches, "match", "matches")
    yield f"{fit.title}: {format_count(fit.n_observed_moves, 'move')} in {match_count}"
    yield from _wrap_paragraph(fit.summary)
    yield ""
    yield from _format_traits(fit)
    for title, machine in fit.model.list_components():
        yield ""
        if title:
            yield from _wrap_paragraph(title)
        yield from format_machine(machine, Wording.from_log(fit.log))
        if machine.slip is not None and not title:
            yield f"  Slips in {machine.slip:.1%} of moves."
    yield ""
    if fit.held_out:
        yield (
            f"  Held out by {fit.held_out_by}: {fit.held_out.accuracy:.1%} of moves predicted, "
            f"log-loss {fit.held_out.log_loss:.3f}."
        )
    if fit.response:
        yield from (f"  {line}" for line in format_response(fit.response, fit.probe_command))
    else:
        yield from _wrap_paragraph(fit.no_response_note)
    for warning in fit.warnings.values():
        yield from _wrap_paragraph(f"Warning: {warning}")


def _format_traits(fit: FitSummary) -> list[str]:
    """Return a table of question, answer and detail, with the detail wrapped."""
    answers = [(TRAIT_HEADINGS[name], trait.answer) for name, trait in fit.traits.items()]
    answers_width = max(map(len, format_table(answers))) + 2
    detail_width = max(_LINE_WIDTH - answers_width, _MIN_DETAIL_WIDTH)
    rows = []
    for (question, answer), trait in zip(answers, fit.traits.values(), strict=True):
        first_line, *other_lines = textwrap.wrap(trait.detail, detail_width) or [""]
        rows.append((question, answer, first_line))
        rows += [("", "", line) for line in other_lines]
    return format_table(rows)


def _format_overview(fits: Sequence[FitSummary]) -> Iterator[str]:
    if len(fits) > _MAX_ROWS:
        name_counts = Counter(
            fit.kind if fit.log.observations else fit.kind.partition(" or ")[0] for fit in fits
        )
        yield f"{len(fits):,} models, by the simplest name that fits:"
        yield from format_table(
            (f"{count:>5,}", name) for name, count in name_counts.most_common(_MAX_MODEL_NAMES)
        )
        fits = sorted(fits, key=lambda fit: -fit.n_observed_moves)[: _MAX_ROWS // 2]
        yield ""
        yield f"The {len(fits)} with most moves (--json has all; --pool fits one model):"
    yield from format_table(build_overview_table(fits))
    yield f"  ({OVERVIEW_LEGEND}. --player NAME or --report FILE has the details.)"


def _format_grouped_warnings(fits: Sequence[FitSummary]) -> Iterator[str]:
    """Yield one warning for each topic, with the titles of the other fits that have it."""
    fits_by_topic = defaultdict(list)
    for fit in fits:
        for topic in fit.warnings:
            fits_by_topic[topic].append(fit)
    for topic, (first, *others) in fits_by_topic.items():
        text = f"Warning for {first.title}: {first.warnings[topic]}"
        if others:
            text += f" Likewise for {format_list((fit.title for fit in others), 3)}."
        yield from _wrap_paragraph(text)


def _wrap_paragraph(text: str) -> list[str]:
    return textwrap.wrap(
        text, _LINE_WIDTH, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False
    )
