"""The subjects of an estimation, with their groups and covariates."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from counterplay.core.history_features import get_subject_indices
from counterplay.core.log import Log
from counterplay.learn.mixture.missing_data import count_observed_moves
from counterplay.utils.arrays import Floats, Ints
from counterplay.utils.errors import InputError
from counterplay.utils.text_format import format_list

MAX_GROUPS = 200
MAX_COVARIATE_LEVELS = 30


class SubjectTable(NamedTuple):
    """Units that each keep one strategy. A player who is in two groups is a subject in each.

    Attributes:
        trajectory_subject: Each trajectory's subject, shape (n_trajectories,).
        names: Each subject's name.
        move_counts: Each subject's number of observed moves, shape (n_subjects,).
        group: Each subject's group, shape (n_subjects,).
        group_names: Each group's name, or [None] if the subjects are not grouped.
        design: A constant and the standardized covariates, shape (n_subjects, 1 + n_covariates).
        covariate_scales: Each covariate's standard deviation.
        first_trajectories: Each subject's first trajectory, shape (n_subjects,).
    """

    trajectory_subject: Ints
    names: list[str]
    move_counts: Ints
    group: Ints
    group_names: list[str | None]
    design: Floats
    covariate_scales: dict[str, float]
    first_trajectories: Ints

    @staticmethod
    def from_log(
        log: Log, by: Sequence[str], covariates: Sequence[str], by_player: bool
    ) -> SubjectTable:
        """Build the table. A subject is a player if `by_player`, else a player in one match."""
        trajectory_group, group_names = assign_groups(log, by)
        if len(group_names) > MAX_GROUPS:
            raise InputError(
                f"{format_list(by)} makes {len(group_names):,} groups; the limit is {MAX_GROUPS}"
            )
        first_trajectories, trajectory_subject = assign_subjects(log, trajectory_group, by_player)
        group = trajectory_group[first_trajectories]
        names = log.player[first_trajectories].tolist()
        if not by_player:
            pairs = zip(names, log.match[first_trajectories], strict=True)
            names = [f"{name}, match {match + 1}" for name, match in pairs]

        regressors: dict[str, Floats] = {}
        for covariate in covariates:
            column = log.column(covariate)
            differs = column != column[first_trajectories][trajectory_subject]
            if differs.any():
                raise InputError(
                    f"{covariate} changes between the matches of {log.player[differs][0]}. "
                    "A covariate needs one value for each subject"
                )
            regressors |= _encode_covariate(covariate, column[first_trajectories], names)
        design = _build_design_matrix(regressors, group, group_names)

        move_counts = np.bincount(trajectory_subject, count_observed_moves(log)).astype(np.int64)
        scales = {name: float(values.std()) for name, values in regressors.items()}
        return SubjectTable(
            trajectory_subject,
            names,
            move_counts,
            group,
            group_names,
            design,
            scales,
            first_trajectories,
        )


def assign_groups(log: Log, by: Sequence[str]) -> tuple[Ints, list[str | None]]:
    """Return each trajectory's group by the columns `by`, and the group names in natural order."""
    if not by:
        return np.zeros(len(log.lengths), dtype=np.int64), [None]
    labels = list(zip(*(log.column(name).tolist() for name in by), strict=True))
    levels = sorted(set(labels), key=lambda label: [_get_sort_key(value) for value in label])
    indices = {level: index for index, level in enumerate(levels)}
    trajectory_group = np.array([indices[label] for label in labels], dtype=np.int64)
    return trajectory_group, [", ".join(map(str, level)) for level in levels]


def assign_subjects(log: Log, trajectory_group: Ints, by_player: bool) -> tuple[Ints, Ints]:
    """Return each subject's first trajectory, and each trajectory's subject."""
    keys = trajectory_group * len(trajectory_group) + get_subject_indices(log, by_player)
    return np.unique(keys, return_index=True, return_inverse=True)[1:]


def _parse_number(value: object) -> float:
    """Parse a number with a decimal point or comma. Anything else is NaN."""
    try:
        return float(str(value).replace(",", "."))
    except ValueError:
        return np.nan


def _get_sort_key(value: object) -> tuple[float, str]:
    """Order 2 before 10, and numbers before text."""
    number = _parse_number(value)
    return number if np.isfinite(number) else np.inf, str(value)


def _encode_covariate(
    name: str, column: NDArray[Any], subject_names: Sequence[str]
) -> dict[str, Floats]:
    """Return a numeric column unchanged, or an indicator for each category but the first."""
    texts = np.array(["" if value is None else str(value) for value in column])
    numbers = np.array([_parse_number(text) for text in texts])
    is_numeric = np.isfinite(numbers)
    if is_numeric.all():
        return {name: numbers}
    is_invalid = ~is_numeric if is_numeric.any() else texts == ""
    if is_invalid.any():
        subject = int(is_invalid.argmax())
        raise InputError(
            f"{name} is {str(texts[subject])!r} for {subject_names[subject]}. A covariate must be "
            "a number for every subject, or a category for every subject"
        )
    levels = np.unique(texts)
    if not 2 <= len(levels) <= MAX_COVARIATE_LEVELS:
        raise InputError(
            f"{name} must take from 2 to {MAX_COVARIATE_LEVELS} values, not {len(levels):,}"
        )
    return {f"{name}={level}": (texts == level).astype(float) for level in levels[1:]}


def _build_design_matrix(
    regressors: Mapping[str, Floats], group: Ints, group_names: Sequence[str | None]
) -> Floats:
    """Standardize the regressors, and require full column rank within every group."""
    design = np.ones((len(group), 1 + len(regressors)))
    if not regressors:
        return design
    for column, values in enumerate(regressors.values(), 1):
        design[:, column] = (values - values.mean()) / (values.std() or 1)
    for index, group_name in enumerate(group_names):
        if np.linalg.matrix_rank(design[group == index]) < design.shape[1]:
            scope = "the subjects" if group_name is None else f"the subjects of {group_name}"
            raise InputError(
                f"Among {scope}, one of {format_list(regressors)} is constant or collinear with "
                "the others. Remove it from the covariates"
            )
    return design
