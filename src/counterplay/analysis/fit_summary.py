"""The results for one partition of a log: its model, best response, traits and warnings."""

import math
import shlex
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from counterplay.analysis.frequency_traits import VARIOUS_MOVES
from counterplay.analysis.omitted_variables import OmittedVariable, find_omitted_variable
from counterplay.analysis.partitions import Partition
from counterplay.analysis.probe_command import format_group_commands, format_probe_command
from counterplay.analysis.punishment import MIN_FOLLOW_UP_ROUNDS
from counterplay.analysis.signals import list_signal_logs
from counterplay.analysis.trait_text import (
    INSUFFICIENT_DATA,
    MAJORITY_RATE,
    NO,
    NO_EVIDENCE,
    NO_PUNISHMENT,
    PARTLY,
    UNTESTED,
    WITHHELD,
    YES,
    Trait,
    format_payoff,
    get_punishment_terms,
)
from counterplay.analysis.traits import compute_response, compute_traits, is_machine_reactive
from counterplay.core.log import MISSING, Log
from counterplay.learn.cross_validation import choose_fold_unit
from counterplay.learn.registry import fit
from counterplay.models.machine import Machine
from counterplay.models.model import Model, Score
from counterplay.models.population import Population
from counterplay.models.wording import Wording
from counterplay.responses.best_response import Response, best_response
from counterplay.utils.errors import InputError
from counterplay.utils.text_format import format_count, format_list

OVERVIEW_LEGEND = "? is too little data to tell, and - is no punishment seen"
_ABBREVIATIONS = {INSUFFICIENT_DATA: "?", NO_PUNISHMENT: "-", VARIOUS_MOVES: "various"}
_MODEL_PLACEHOLDER = "MODEL.json"
"""In a command, the file that --out writes."""
_MAX_KIND_LENGTH = 60
"""A longer description is shortened in the overview."""
_MIN_MOVES = 30
"""Fewer moves cannot identify even a small machine, and cause a warning."""
_TRAIT_HEADERS = {
    "opening": "opens",
    "level": "usually",
    "reaction": "reacts",
    "conditional_cooperation": "conditional",
    "forgiveness": "forgives",
    "punishment": "punishes for",
    "insistence": "insists",
    "exploitability": "exploitable",
    "end_game": "end-game",
    "change": "changes",
}
_TRAIT_CLAUSES = {
    ("reaction", YES): "reacts to the other",
    ("reaction", NO_EVIDENCE): "shows no evidence of reacting to the other",
    ("conditional_cooperation", YES): "cooperates conditionally",
    ("retaliation", YES): "retaliates",
    ("retaliation", NO): "does not retaliate",
    ("forgiveness", YES): "forgives",
    ("forgiveness", NO): "does not forgive",
    ("insistence", YES): "insists on its own favourite",
    ("exploitability", YES): "can be exploited",
    ("exploitability", PARTLY): "can be exploited in part",
    ("exploitability", NO): "cannot be exploited",
    ("end_game", YES): "plays differently at the end",
    ("change", YES): "changes its play in mid-match",
}


@dataclass(frozen=True, eq=False)
class FitSummary(Partition):
    """A partition with its fitted model and the results that follow from both."""

    model: Model
    held_out: Score | None
    """The cross-validated score, or None if the log is too small."""
    response: Response | None
    """The best response to `model`, or None for the reason in `no_response_note`."""
    traits: dict[str, Trait]
    game_spec: str | None = None
    """The value of --game, if it was given."""
    omitted: OmittedVariable | None = None
    """A variable that explains the moves clearly better than `model` does."""
    alternative: Model | None = None
    """The model that is fitted if the player is taken to have seen `omitted`."""

    @property
    def no_response_note(self) -> str:
        """Why `response` is None, and how to get one."""
        if self.omitted:
            return "The best response is withheld, because it would rest on this model."
        if self.log.game is None:
            return "No best response: the log has no payoffs. --game supplies them."
        if self.log.game.is_matrix_game:
            return "No best response: the log has a state or turns, and its game has neither."
        if self.log.n_seats == 2:
            return "No best response. For the reason, pass the model to counterplay respond."
        return (
            "A best response needs a model of every other seat. Save them with --out, and pass "
            "them to counterplay respond."
        )

    @property
    def machine(self) -> Machine:
        """The model as a single machine, even if it is a population."""
        return self.model.to_machine(self.model.project_log(self.log).view)

    @property
    def probe_command(self) -> str | None:
        """The command that tests `response`, or None if there is nothing to test."""
        if self.response is None or self.response.is_supported:
            return None
        if not self.response.game.is_matrix_game:
            return format_group_commands(self.response, [_MODEL_PLACEHOLDER], self.game_spec)
        return format_probe_command(self.response, self.game_spec)

    @property
    def held_out_by(self) -> str:
        """The unit of the cross-validation folds."""
        return choose_fold_unit(self.log)

    @property
    def kind(self) -> str:
        """A short label for the model, such as "grudger or grim", "3 types" or "unnamed"."""
        model = self.model
        if self.omitted:
            return WITHHELD
        if isinstance(model, Machine) and model.description:
            return textwrap.shorten(model.description, _MAX_KIND_LENGTH, placeholder="...")
        if not isinstance(model, Machine):
            return format_count(len(model.list_components()), "type")
        names = list(filter(None, [model.name, *model.aliases]))
        if len(names) > 2:
            return f"{names[0]} or {len(names) - 1} others"
        return " or ".join(names) if model.name or len(names) == 2 else "unnamed"

    @property
    def summary(self) -> str:
        """One sentence about the model, and one about the traits if any are established."""
        clauses = self._list_trait_clauses()
        moves_earlier = self.log.get_observations().moves_earlier
        if moves_earlier.any():
            order = "second" if self.log.n_seats == 2 else "after others"
            clauses.insert(0, f"moves {order}")
        if not clauses:
            return self._describe_model()
        subject = "It" if len(self.log.players) == 1 else "The group"
        return f"{self._describe_model()} {subject} {_join_words(clauses, 'and')}."

    @property
    def warnings(self) -> dict[str, str]:
        """The limitations of the results, keyed by topic."""
        log = self.log
        messages = {}
        if self.omitted:
            messages["omitted"] = _format_omission_warning(self.omitted, log)
        median_length = np.median(log.lengths)
        max_length = int(log.lengths.max())
        if median_length <= MIN_FOLLOW_UP_ROUNDS:
            subject = "None" if max_length <= MIN_FOLLOW_UP_ROUNDS else "Only the longer ones"
            messages["short"] = (
                f"The matches are short (median {median_length:g}, longest "
                f"{format_count(max_length, 'round')}). {subject} can show forgiveness or the "
                "length of punishment."
            )
        if self.n_observed_moves < _MIN_MOVES:
            messages["few"] = (
                f"Only {format_count(self.n_observed_moves, 'move')}: many other machines would "
                "fit as well."
            )
        n_missing_own = log.n_moves - self.n_observed_moves
        n_missing_other = np.count_nonzero(log.get_observations().others == MISSING)
        if n_missing_own or n_missing_other:
            messages["missing"] = (
                f"Missing moves are treated as unknown: {n_missing_own:,} of its own, and "
                f"{n_missing_other:,} of the other's."
            )
        is_reactive = any(is_machine_reactive(item) for _, item in self.model.list_components())
        if is_reactive and self.traits["reaction"].answer not in (YES, WITHHELD):
            subject = "The model follows" if log.observations else "The model's arrows follow"
            messages["unproven"] = (
                f"{subject} the other's moves, but the log does not show that this "
                "is a reaction, and not a fixed difference between matches or a habit."
            )
        if "change" in self.traits and not self.omitted:
            messages["change"] = (
                "One model blurs the change. Fit the rounds on each side of it apart."
            )
        return messages

    def _describe_model(self) -> str:
        model = self.model
        if self.omitted and self.alternative:
            return _describe_alternative(self.omitted, self.alternative, self.log)
        if isinstance(model, Machine) and model.description:
            return f"{model.description[0].upper()}{model.description[1:]}."
        if not isinstance(model, Machine) and model.projection is not None:
            statistics = (*model.projection.context, *model.projection.signal)
            inputs = [*dict.fromkeys(map(Wording.from_log(self.log).name_statistic, statistics))]
            topic = f", by their response to {_join_words(inputs, 'and')}" if inputs else ""
            return f"A mix of {self.kind}{topic}."
        if not isinstance(model, Machine):
            titles = [title for title, _ in model.list_components()]
            return f"A mix of {self.kind}: {format_list(titles)}."
        size = format_count(model.n_states, "state")
        if model.name and model.aliases:
            names = _join_words([model.name, *model.aliases], "or")
            return f"Behaves like {names}, which this log cannot tell apart ({size})."
        if model.name:
            return f"Behaves like {model.name} ({size})."
        if model.aliases:
            names = _join_words(model.aliases, "or")
            return f"Behaves like a machine of {size}. The log does not rule out {names}."
        return f"Behaves like a machine of {size}, with no known name."

    def _list_trait_clauses(self) -> list[str]:
        clauses = {
            name: _TRAIT_CLAUSES[name, trait.answer]
            for name, trait in self.traits.items()
            if (name, trait.answer) in _TRAIT_CLAUSES
        }
        if "reaction" in clauses and self.log.n_seats > 2:
            clauses["reaction"] = clauses["reaction"].replace("the other", "others")
        duration = self.traits.get("punishment")
        if duration and duration.estimate and math.isfinite(duration.estimate.value):
            cut = get_punishment_terms(list_signal_logs(self.log)[0].view).cut
            rate = self.traits["retaliation"].estimate
            cuts = f"a {cut}" if rate and rate.value > MAJORITY_RATE else f"some {cut}s"
            clauses["retaliation"] = f"punishes {cuts} for {duration.answer}"
        return list(clauses.values())


def summarize_fit(
    partition: Partition, discount: float, game_spec: str | None = None, /, **fit_options: Any
) -> FitSummary:
    """Fit a model to `partition`, and compute its traits and its best response at `discount`."""
    log = partition.log
    model = fit(log, **fit_options)
    response = compute_response(log, model, discount)
    omitted = find_omitted_variable(log, model)
    machine = model.to_machine(model.project_log(log).view)
    traits = compute_traits(log, machine, response, omitted)
    alternative = None
    if omitted:
        alternative = fit(omitted.add_to_log(log), seed=fit_options.get("seed", 0))
        response = None
        model = _remove_names(model)
    elif log.observations:
        response = _compute_general_response(log, model, discount)
    return FitSummary(
        **vars(partition),
        model=model,
        held_out=model.held_out,
        response=response,
        traits=traits,
        game_spec=game_spec,
        omitted=omitted,
        alternative=alternative,
    )


def _compute_general_response(log: Log, model: Model, discount: float) -> Response | None:
    """Return the best response from the opposite seat of a two-player general game, if feasible."""
    if log.game is None or log.game.is_matrix_game or log.n_seats > 2:
        return None
    try:
        return best_response(model, log.game, 1 - log.seats[0], discount)
    except InputError:  # The product of the game and the model is too large.
        return None


def _remove_names(model: Model) -> Model:
    """Return `model` without its claims to behave like known strategies."""
    machines = tuple(
        item.with_metadata(name=None, aliases=()) for _, item in model.list_components()
    )
    return replace(model, types=machines) if isinstance(model, Population) else machines[0]


def _describe_alternative(omitted: OmittedVariable, model: Model, log: Log) -> str:
    descriptions = [title or machine.description for title, machine in model.list_components()]
    text = descriptions[0] if len(descriptions) == 1 else f"is a mix of {format_list(descriptions)}"
    if omitted.is_reply:
        return f"The log suggests that it moves second, and {text}."
    if omitted.column is None:
        return f"Its moves go with {omitted.format_name(log)}."
    return f"Its moves go with {omitted.format_name(log)}. With that as the state, it {text}."


def _format_omission_warning(omitted: OmittedVariable, log: Log) -> str:
    if omitted.column is not None:
        advice = f"If the player saw it before moving, add --state {shlex.quote(omitted.column)}."
    else:
        advice = "If it saw that move, add --sequential, with the first mover first in --actions."
        if not omitted.is_reply:
            advice += " Otherwise the other saw its move, or both follow something else."
    return (
        f"With {omitted.format_name(log)}, the log-loss falls from "
        f"{omitted.baseline_log_loss:.2f} to {omitted.log_loss:.2f}, so the findings that this "
        f"undermines are withheld. {advice}"
    )


def build_overview_table(summaries: Sequence[FitSummary]) -> list[list[str]]:
    """Return a header and one row for each of `summaries`, omitting empty columns."""
    rows = [_build_overview_row(summary) for summary in summaries]
    headers = [header for header in rows[0] if any(row[header] for row in rows)]
    return [
        headers,
        *([_ABBREVIATIONS.get(row[header], row[header]) for header in headers] for row in rows),
    ]


def _build_overview_row(summary: FitSummary) -> dict[str, str]:
    slip = summary.machine.slip
    answers = {name: trait.answer for name, trait in summary.traits.items()}
    response_payoff = ""
    if summary.response:
        supported = summary.response.best_supported
        response_payoff = format_payoff(supported.mean_payoff) if supported else UNTESTED
    return {
        "player": summary.title,
        "moves": f"{summary.n_observed_moves:,}",
        "model": summary.kind,
        "states": str(summary.model.n_states),
        "slips": "" if slip is None else f"{slip:.1%}",
        "predicted": f"{summary.held_out.accuracy:.1%}" if summary.held_out else INSUFFICIENT_DATA,
        **{header: answers.get(name, "") for name, header in _TRAIT_HEADERS.items()},
        "reply earns": response_payoff,
    }


def _join_words(words: Sequence[str], conjunction: str) -> str:
    """Return text such as "a, b and c" for one or more `words`."""
    if len(words) == 1:
        return words[0]
    return f"{', '.join(words[:-1])} {conjunction} {words[-1]}"
