"""Each group's estimates, keyed by strategy name."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from counterplay.models.machine import Machine
from counterplay.strategy_frequency.candidates import (
    N_TREMBLE_COLUMNS,
    TREMBLE_COLUMN,
    CandidateStrategy,
)
from counterplay.strategy_frequency.optimization import MixtureFit
from counterplay.strategy_frequency.subjects import SubjectTable
from counterplay.strategy_frequency.uncertainty import ParameterUncertainty
from counterplay.utils.arrays import Floats, Ints


class ParameterEstimate(NamedTuple):
    """A point estimate and its standard error, which is NaN if it is not identified."""

    value: float
    standard_error: float


@dataclass(frozen=True)
class GroupShares:
    """The estimates for one group of subjects.

    Attributes:
        group: The group's values of the `by` columns, or None without `by`.
        clusters: The number of its sessions or other clusters, or None without clustering.
        subjects: The number of subjects with an observed move.
        moves: The number of observed moves.
        log_likelihood: In nats.
        tremble: The tremble probability; the share-weighted mean if each strategy has its own.
            NaN if no strategy in use can tremble.
        shares: Each strategy's share. Indistinguishable ones have one key, such as "GRIM+TFT".
        standard_errors: Each share's standard error, or NaN if the share is not identified.
        intervals: Each share's 95% interval. For a share of 0 or 1 it is NaN without a bootstrap.
        parameters: Trembles, estimated probabilities, and each covariate's effect on the log odds.
        indistinguishable: The sets of strategies that fit every subject equally well.
        posteriors: The probability that a subject follows a strategy, as [subject][strategy].
        machines: For each strategy in use, a function that builds its fitted machine.
    """

    group: str | None
    clusters: int | None
    subjects: int
    moves: int
    log_likelihood: float
    tremble: float
    shares: dict[str, float]
    standard_errors: dict[str, float]
    intervals: dict[str, tuple[float, float]]
    parameters: dict[str, ParameterEstimate]
    indistinguishable: list[list[str]]
    posteriors: dict[str, dict[str, float]] = field(repr=False)
    machines: dict[str, Callable[[], Machine]] = field(repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """Return every field but `machines`, as built-in types."""
        values = {item.name: getattr(self, item.name) for item in fields(self) if item.compare}
        values["parameters"] = {name: pair._asdict() for name, pair in self.parameters.items()}
        return values


class _GroupFit(NamedTuple):
    """A block's fit and uncertainty, and one group's index within the block."""

    fit: MixtureFit
    uncertainty: ParameterUncertainty
    row: int


def summarize_groups(
    fits: Sequence[MixtureFit],
    uncertainties: Sequence[ParameterUncertainty],
    candidates: Sequence[CandidateStrategy],
    subjects: SubjectTable,
) -> tuple[GroupShares, ...]:
    """Name the estimates. `fits` has one block each, and covers the groups in order."""
    group_fits = [
        _GroupFit(fit, uncertainty, row)
        for fit, uncertainty in zip(fits, uncertainties, strict=True)
        for row in range(fit.likelihood.n_groups)
    ]
    return tuple(
        _summarize_group(group_fit, candidates, subjects, group_index)
        for group_index, group_fit in enumerate(group_fits)
    )


def _summarize_group(
    group_fit: _GroupFit,
    candidates: Sequence[CandidateStrategy],
    subjects: SubjectTable,
    group_index: int,
) -> GroupShares:
    (likelihood, parameters), uncertainty, row = group_fit
    data = likelihood.data
    clusters = likelihood.clusters
    in_group = data.group == row
    posteriors, log_likelihoods = likelihood.compute_posteriors(parameters)
    posteriors = posteriors[in_group]
    shares = parameters.shares[row].tolist()

    classes = _list_equivalence_classes(likelihood.representatives[row], shares, candidates)
    names = {k: "+".join(class_names) for k, class_names in classes.items()}
    used_names = {k: name for k, name in names.items() if shares[k] > 0}
    expected_counts = posteriors.T @ data.counts[in_group]
    probabilities, tremble = _collect_probabilities(
        group_fit, candidates, used_names, expected_counts
    )
    effects = _collect_covariate_effects(group_fit, used_names, subjects.covariate_scales)

    members = np.flatnonzero(subjects.group == group_index).tolist()
    share_errors = uncertainty.standard_errors.shares[row].tolist()
    intervals = uncertainty.share_intervals[:, row].T.tolist()
    strategy_theta = np.split(parameters.theta[0, data.column_cell], data.column_bounds[1:-1])
    return GroupShares(
        group=subjects.group_names[group_index],
        clusters=None if clusters is None else len(np.unique(clusters[in_group])),
        subjects=len(members),
        moves=int(subjects.move_counts[members].sum()),
        log_likelihood=float(log_likelihoods[in_group].sum()),
        tremble=tremble,
        shares={name: shares[k] for k, name in names.items()},
        standard_errors={name: share_errors[k] for k, name in names.items()},
        intervals={name: tuple(intervals[k]) for k, name in names.items()},
        parameters=probabilities | effects,
        indistinguishable=[class_names for class_names in classes.values() if len(class_names) > 1],
        posteriors={
            subjects.names[subject]: dict(zip(names.values(), posterior, strict=True))
            for subject, posterior in zip(members, posteriors[:, [*names]].tolist(), strict=True)
        },
        machines={
            name: partial(candidates[k].to_machine, strategy_theta[k])
            for k, name in used_names.items()
        },
    )


def _list_equivalence_classes(
    representatives: Ints, shares: Sequence[float], candidates: Sequence[CandidateStrategy]
) -> dict[int, list[str]]:
    """Map each representative to the names in its class. A class of share 0 is not merged."""
    classes: dict[int, list[str]] = {}
    for k, representative in enumerate(representatives.tolist()):
        key = representative if shares[representative] > 0 else k
        classes.setdefault(key, []).append(candidates[k].name)
    return classes


def _collect_probabilities(
    group_fit: _GroupFit,
    candidates: Sequence[CandidateStrategy],
    used_names: Mapping[int, str],
    expected_counts: Floats,
) -> tuple[dict[str, ParameterEstimate], float]:
    """Return the labeled entries of theta that the group's moves inform, and its mean tremble."""
    (likelihood, parameters), uncertainty, row = group_fit
    data = likelihood.data
    estimates = {}
    trembles = {}
    for k, name in used_names.items():
        columns = np.arange(data.column_bounds[k], data.column_bounds[k + 1])
        for column, label in _label_columns(candidates[k], expected_counts[k, columns]):
            cell = data.column_cell[columns[column]]
            value = float(parameters.theta[0, cell])
            error = float(uncertainty.standard_errors.theta[0, cell])
            is_common = column == TREMBLE_COLUMN and likelihood.n_trembles == 1
            estimates[label if is_common else f"{name}: {label}"] = ParameterEstimate(value, error)
            if column == TREMBLE_COLUMN:
                trembles[k] = value
    if not trembles:
        return estimates, np.nan
    weights = parameters.shares[row, [*trembles]]
    return estimates, float(weights @ [*trembles.values()] / weights.sum())


def _label_columns(candidate: CandidateStrategy, counts: Floats) -> Iterator[tuple[int, str]]:
    """Yield the column and label of each parameter whose distribution has a nonzero count."""
    if counts[:N_TREMBLE_COLUMNS].any():
        yield TREMBLE_COLUMN, "tremble"
    actions = candidate.machine.view.own
    for i, state in enumerate(candidate.free_states):
        start = N_TREMBLE_COLUMNS + i * len(actions)
        if counts[start : start + len(actions)].any():
            # The last action's probability is the complement of the others.
            for column, action in enumerate(actions[:-1], start):
                yield column, f"{action} in {candidate.name_state(state)}"


def _collect_covariate_effects(
    group_fit: _GroupFit, used_names: Mapping[int, str], scales: Mapping[str, float]
) -> dict[str, ParameterEstimate]:
    """Return the effects on the log odds against the first strategy in use, in original units."""
    coefficients = group_fit.fit.parameters.logits[group_fit.row]
    errors = group_fit.uncertainty.standard_errors.logits[group_fit.row]
    reference, *alternatives = used_names
    return {
        f"{used_names[k]} against {used_names[reference]}: {covariate}": ParameterEstimate(
            float(coefficients[k, column] / scale), float(errors[k, column] / scale)
        )
        for k in alternatives
        for column, (covariate, scale) in enumerate(scales.items(), 1)
    }
