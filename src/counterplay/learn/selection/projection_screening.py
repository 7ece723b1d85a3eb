"""Forward selection of the statistics that a player responds to, by context-tree evidence.

A context tree is exact and takes a millisecond, so it scores every candidate projection. Statistics
are added one at a time, to the signal or to the context, and each pays for its choice.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from counterplay.core.history_features import lag_moves
from counterplay.core.log import MISSING, Log
from counterplay.core.projection import MAX_LOG_SYMBOLS, ObservationSpace, project_log
from counterplay.core.statistics import Projection, Statistic
from counterplay.learn.context_tree import grow_tree
from counterplay.learn.cross_validation import MANY_PLAYERS
from counterplay.learn.encoding import EncodedLog, encode_log
from counterplay.learn.selection.discretization import find_cuts
from counterplay.learn.selection.minority_evidence import compute_minority_evidence
from counterplay.models.machine import Inputs
from counterplay.utils.errors import InputError

_STATE = Statistic("state")
_SAMPLE_MOVES = 20_000
_MAX_STATISTICS = 3
_BEAM_WIDTH = 2
_MAX_FINALISTS = 3
_N_SIGNAL_RIVALS = 4
_MAX_SIGNALS = 128
"""With more, a table search takes minutes."""
_MAX_COUNTED_ACTIONS = 4
"""With more actions, each is too rare for its count to be a plausible input."""
_REACTION_COST = 2.0
"""Nats of prior against each statistic of the others' moves, so that a tie goes to the state."""
# A table can recover this much of what its tree loses to a rival projection's tree.
_RELATIVE_MARGIN = 0.1
_ABSOLUTE_MARGIN = 15.0


class ScreenedProjection(NamedTuple):
    """A projection with its score. Both numbers are in nats.

    Attributes:
        projection: The candidate.
        description_length: Its prior cost.
        model_evidence: The log evidence of the model that screened it, without that cost.
    """

    projection: Projection
    description_length: float
    model_evidence: float

    @property
    def log_evidence(self) -> float:
        return self.model_evidence - self.description_length


class _Term(NamedTuple):
    """One statistic in one role, with its prior cost in nats."""

    statistic: Statistic
    is_context: bool
    description_length: float


def screen_projections(log: Log) -> list[ScreenedProjection]:
    """Return the projections that deserve a full search on `log`, the best first."""
    sample = log.sample_moves(_SAMPLE_MOVES)
    terms = _list_terms(sample)
    scores: dict[frozenset[_Term], ScreenedProjection] = {}

    def score_terms(subset: frozenset[_Term]) -> float:
        if subset not in scores:
            scores[subset] = _screen_terms(sample, [term for term in terms if term in subset])
        return scores[subset].log_evidence

    beam: list[frozenset[_Term]] = [frozenset()]
    best_score = score_terms(beam[0])
    for size in range(1, _MAX_STATISTICS + 1):
        extensions = [subset | {term} for subset in beam for term in terms if _is_new(term, subset)]
        extensions = sorted(dict.fromkeys(extensions), key=score_terms, reverse=True)
        # Two statistics may matter only jointly, so the best single ones are always extended.
        if not extensions or (size > 1 and score_terms(extensions[0]) <= best_score):
            break
        best_score = max(best_score, score_terms(extensions[0]))
        beam = extensions[:_BEAM_WIDTH]
        if size == 1:
            beam += [subset for subset in extensions if _is_state_context(*subset)]

    finalists = _select_finalists(scores)
    if _may_hide_signal(sample, finalists[0]):
        finalists += _select_signal_rivals(finalists, [*scores.values()])
    scale = log.n_moves / sample.n_moves
    return [item._replace(model_evidence=scale * item.model_evidence) for item in finalists]


def screen_population_signals(
    log: Log, context: tuple[Statistic, ...]
) -> ScreenedProjection | None:
    """Return the projection with `context` whose signal best explains some of the subjects.

    A tree of pooled subjects spends its nodes on telling them apart, and so overlooks a reaction
    that only a minority has. None if no statistic of the others' moves can be a signal.
    """
    log = log.sample_moves(_SAMPLE_MOVES)
    terms = _list_terms(log)
    context_length = sum(
        term.description_length for term in terms if term.is_context and term.statistic in context
    )
    candidates = []
    for statistic, is_context, length in terms:
        projection = Projection((statistic,), context)
        if not is_context and statistic.kind != "state" and _is_within_limits(log, projection):
            evidence = compute_minority_evidence(project_log(log, projection))
            candidates.append(ScreenedProjection(projection, context_length + length, evidence))
    return max(candidates, key=lambda candidate: candidate.log_evidence, default=None)


def _select_finalists(
    scores: dict[frozenset[_Term], ScreenedProjection],
) -> list[ScreenedProjection]:
    """Return the few near the best in which every statistic helps, the best first."""
    ranked = sorted(scores.items(), key=lambda item: -item[1].log_evidence)
    min_score = (1 + _RELATIVE_MARGIN) * ranked[0][1].log_evidence - _ABSOLUTE_MARGIN
    finalists: dict[tuple[float, int], ScreenedProjection] = {}
    for subset, candidate in ranked:
        evidence = candidate.model_evidence
        is_needed = all(
            evidence > scores[other].model_evidence for other in scores if other < subset
        )
        if is_needed and candidate.log_evidence >= min_score:
            # Statistics that are equivalent on this log have equal evidence in the same role.
            key = np.float32(evidence).item(), len(candidate.projection.signal)
            finalists.setdefault(key, candidate)
    return [*finalists.values()][:_MAX_FINALISTS]


def _may_hide_signal(log: Log, best: ScreenedProjection) -> bool:
    """Return whether the `best` tree may be imitating a machine with one signal and long memory.

    Such a tree infers the state from the own moves, or from a second statistic. Pooled people
    also give a tree of own moves, and `screen_population_signals` finds their signal.
    """
    if best.projection.signal or len(log.players) >= MANY_PLAYERS:
        return len(best.projection.signal) > 1
    encoded = encode_log(project_log(log, best.projection), Inputs.NONE)
    memoryless_evidence = grow_tree(encoded, Inputs.NONE, depth=0).log_evidence
    return best.model_evidence > memoryless_evidence + _ABSOLUTE_MARGIN


def _select_signal_rivals(
    finalists: list[ScreenedProjection], candidates: list[ScreenedProjection]
) -> list[ScreenedProjection]:
    """Return more candidates, with one signal each. A finalist's statistics come first."""
    used = {statistic[:2] for item in finalists for statistic in item.projection.signal}
    by_statistic: dict[tuple[object, ...], ScreenedProjection] = {}
    for candidate in sorted(candidates, key=lambda item: -item.log_evidence):
        signal, context = candidate.projection
        is_comparable = len(signal) == 1 and context == finalists[0].projection.context
        if is_comparable and candidate.log_evidence > -math.inf:
            by_statistic.setdefault(signal[0][:2], candidate)
    keys = sorted(by_statistic, key=lambda key: key not in used)[:_N_SIGNAL_RIVALS]
    return [by_statistic[key] for key in keys if by_statistic[key] not in finalists]


def _is_new(term: _Term, subset: frozenset[_Term]) -> bool:
    """Return whether `subset` lacks the statistic of `term` in that role, with any cuts."""
    return all(
        (other.statistic[:2], other.is_context) != (term.statistic[:2], term.is_context)
        for other in subset
    )


def _is_state_context(term: _Term) -> bool:
    return term.is_context and term.statistic.kind == "state"


def _is_within_limits(log: Log, projection: Projection) -> bool:
    space = ObservationSpace.from_log(log)
    n_signals, n_contexts = (
        math.prod(len(space.list_labels(statistic)) for statistic in part) for part in projection
    )
    n_cells = (n_signals + 1) * (n_contexts + 1) * len(space.own)
    return n_signals <= _MAX_SIGNALS and n_cells <= MAX_LOG_SYMBOLS


def _screen_terms(log: Log, terms: list[_Term]) -> ScreenedProjection:
    """Score the projection made of `terms`. One with too many symbols has the evidence -inf."""
    projection = Projection(
        tuple(term.statistic for term in terms if not term.is_context),
        tuple(term.statistic for term in terms if term.is_context),
    )
    length = sum(term.description_length for term in terms)
    if not _is_within_limits(log, projection):
        return ScreenedProjection(projection, length, -math.inf)
    projected = project_log(log, projection)
    choices = (Inputs.OTHER, Inputs.BOTH) if projection.signal else (Inputs.NONE, Inputs.OWN)
    trees = [grow_tree(encode_log(projected, inputs), inputs) for inputs in choices]
    if projection.signal:
        trees.append(grow_tree(_encode_last_signal(projected), Inputs.OWN))
    return ScreenedProjection(projection, length, max(tree.log_evidence for tree in trees))


def _encode_last_signal(log: Log) -> EncodedLog:
    """Encode the own moves as the inputs, with the last signal as part of the context.

    A tree of joint inputs is too wide to reach as far back as a run of own moves can matter.
    """
    encoded = encode_log(log, Inputs.OWN)
    n_values = len(log.view.other) + 1
    offsets = (lag_moves(log, log.other) - MISSING) * encoded.n_outputs
    is_observed = log.chosen != MISSING
    symbols = np.where(is_observed, offsets + encoded.output_symbols, n_values * encoded.n_outputs)
    return encoded._replace(
        output_symbols=symbols.astype(np.int16), n_contexts=n_values * encoded.n_contexts
    )


def _list_terms(log: Log) -> list[_Term]:
    """List each statistic in each of its roles, and with the best cuts if it is numeric."""
    moves_earlier = log.get_observations().moves_earlier.any(axis=0)
    roles = []
    for statistic in _iterate_statistics(ObservationSpace.from_log(log)):
        if isinstance(statistic.argument, int):  # the index of another seat
            is_seen_before = bool(moves_earlier[statistic.argument])
        else:
            is_seen_before = statistic == _STATE or bool(moves_earlier.any())
        roles += [(statistic, True), (statistic, False)] if is_seen_before else [(statistic, False)]
    terms = []
    for statistic, is_context in roles:
        length = math.log(len(roles)) + (0.0 if statistic == _STATE else _REACTION_COST)
        terms.append(_Term(statistic, is_context, length))
        if statistic.kind == "count":  # It has few values, and a table finds their threshold.
            continue
        cuts, cut_length = find_cuts(log, statistic, is_context)
        if cuts:
            terms.append(_Term(statistic._replace(cuts=cuts), is_context, length + cut_length))
    return terms


def _iterate_statistics(space: ObservationSpace) -> Iterator[Statistic]:
    """Yield the statistics that are defined in `space` and can vary. Ties go to the earliest."""
    statistics = [Statistic("other", index) for index in range(len(space.others))]
    if len(space.others) > 1:
        labels = sorted(space.others[0], key=lambda label: label != space.cooperative_label)
        if len(labels) == 2:  # These include the minimum, the maximum and the mean.
            statistics += [Statistic("all", labels[0]), Statistic("count", labels[0])]
        else:
            statistics += [Statistic("min"), Statistic("max"), Statistic("mean")]
        if 2 < len(labels) <= _MAX_COUNTED_ACTIONS:
            statistics += [Statistic("count", label) for label in labels]
    for statistic in (*statistics, _STATE):
        with suppress(InputError):  # The statistic is undefined for these seats' actions.
            if len(space.list_labels(statistic)) > 1:
                yield statistic
