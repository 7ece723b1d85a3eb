"""The independent units of a log, by which errors, intervals and tests are clustered.

People who share a lab session or a matching group influence each other, so their moves are not
independent observations. Neither are those of the members of one group in a game for three or more.
`resolve_clusters` finds that grouping from the log's columns, or from who played with whom.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from counterplay.core.history_features import rank_contexts
from counterplay.core.log import Log
from counterplay.utils.arrays import Ints, rank_dense
from counterplay.utils.errors import InputError
from counterplay.utils.name_matching import find_column, normalize_name
from counterplay.utils.text_format import format_count, format_list

type ColumnNames = str | Sequence[str] | None
"""Several names may be given as a sequence or as one comma-separated string."""

NO_CLUSTERS = "none"
"""The value of `cluster` that treats subjects as independent."""
FIXED_GROUP = "fixed group"
"""A column that is derived from the matches: each set of players who meet only each other."""

_ID_SUFFIX = "(id|code|number|num|no|nr|index|name|label|date)?"
_SESSION_NAME = re.compile(f"(id|lab|experiment|exp)?(session|sess){_ID_SUFFIX}")
_MATCHING_GROUP_NAME = re.compile(
    f"(participant|player|group)?((matching|match|super)group|cohort|silo|cluster){_ID_SUFFIX}"
)
_TREATMENT_NAME = re.compile(f"(player|session|sessionconfig)?(treatment|condition){_ID_SUFFIX}")
_COUNTER_VALUE = re.compile(r"\D{0,10}\d{1,3}(\.0)?|[A-Za-z]")
"""A value such as 3, S3 or C may restart in each treatment. A date or a random code does not."""
_MIN_NESTED_FRACTION = 0.9
"""A few people who return for a second session do not change the design."""
_MAX_RECURRING_PLAYERS = 9
"""So few players are agents that run in every session. More people are themselves the units."""
_IMPLICIT_SESSION_NAMES = ("date", "file")
_MIN_IMPLICIT_SESSIONS = 3
_MIN_IMPLICIT_SESSION_SIZE = 4
"""A date or a file is taken for a session only if there are several, each with several pairs."""


@dataclass(frozen=True, eq=False)
class Clusters:
    """A partition of a log's trajectories into independent units.

    Attributes:
        indices: Each trajectory's cluster, numbered from 0, of shape (n_trajectories,).
        unit: "session", "matching group", "fixed group" or "cluster" if `columns` define the
            clusters, and otherwise "player" or "match".
        columns: The columns whose joint values identify a cluster. Empty for subjects.
    """

    indices: Ints
    unit: str
    columns: tuple[str, ...] = ()

    @property
    def count(self) -> int:
        """The number of clusters."""
        return int(self.indices.max()) + 1

    @property
    def plural_unit(self) -> str:
        """Text such as "sessions"."""
        return "matches" if self.unit == "match" else f"{self.unit}s"

    def format_description(self) -> str:
        """Return text such as "clustered by session (6 sessions)"."""
        count = format_count(self.count, self.unit, self.plural_unit)
        return f"clustered by {' and '.join(self.columns) or self.unit} ({count})"

    def to_dict(self) -> dict[str, Any]:
        """Return the keys "unit", "columns" and "count"."""
        return {"unit": self.unit, "columns": list(self.columns), "count": self.count}


def resolve_clusters(log: Log, cluster: ColumnNames = None, by: ColumnNames = None) -> Clusters:
    """Determine the independent units of `log`.

    Args:
        log: The recorded play.
        cluster: The columns that identify a cluster, or "none" for the subjects. By default, the
            log's session or matching group if it has several, else its fixed groups if the game has
            three or more seats, and otherwise the subjects.
        by: The columns whose groups will be compared. None of them becomes the default, nor does
            a file, a date or a fixed group that holds a whole group.

    Returns:
        The clusters. Subjects are players, or matches if the log names only one player.

    Raises:
        InputError: A column does not exist, or varies within a match.
    """
    names = split_column_names(cluster) or log.cluster_columns
    if not names:
        by = split_column_names(by)
        return _detect_clusters(log, by) or detect_fixed_groups(log, by) or _cluster_by_subject(log)
    if [name.lower() for name in names] == [NO_CLUSTERS]:
        return _cluster_by_subject(log)
    if [name.lower() for name in names] == [FIXED_GROUP]:
        return _cluster_by_fixed_group(log)
    columns = [_resolve_column(log, name) for name in names]
    if len(columns) == 1:
        return _cluster_by_column(log, columns[0])
    return Clusters(_encode_columns(log, columns), _name_unit(columns[-1]), tuple(columns))


def set_clusters(log: Log, cluster: ColumnNames = None, by: ColumnNames = None) -> Log:
    """Return `log` with the choice of `resolve_clusters` fixed, for it and for every part of it."""
    columns = resolve_clusters(log, cluster, by).columns
    return replace(log, cluster_columns=columns or (NO_CLUSTERS,))


def split_column_names(names: ColumnNames) -> list[str]:
    """Return `names` as a list, splitting a single string at its commas."""
    if names is None:
        return []
    if isinstance(names, str):
        names = names.split(",")
    if not isinstance(names, Sequence) or not all(isinstance(name, str) for name in names):
        raise InputError(f"Expected a name or a list of names, not {names!r}")
    return [name.strip() for name in names]


def is_nested(inner: Ints, outer: Ints) -> bool:
    """Return whether nearly every value of `inner` occurs with a single value of `outer`."""
    first_rows = np.unique(rank_contexts(inner, outer), return_index=True)[1]
    outer_counts = np.bincount(rank_dense(inner[first_rows]))
    return bool(np.mean(outer_counts == 1) >= _MIN_NESTED_FRACTION)


def detect_fixed_groups(log: Log, by: Sequence[str] = ()) -> Clusters | None:
    """Return the fixed groups of a game for three or more, if they divide the groups of `by`."""
    if log.n_seats <= 2:
        return None
    clusters = _cluster_by_fixed_group(log)
    compared_columns = [name for name in by if find_column(name, log.columns)]
    are_conditions_nested = is_nested(_encode_columns(log, compared_columns), clusters.indices)
    return None if are_conditions_nested or clusters.count == len(log.players) else clusters


def _cluster_by_fixed_group(log: Log) -> Clusters:
    """Find the connected components of players and matches, by propagating the lowest label."""
    labels = log.player_indices
    previous_labels = None
    while previous_labels is None or (labels != previous_labels).any():
        previous_labels = labels
        for keys in (log.match, log.player_indices):
            minima = np.full(keys.max() + 1, len(log.players))
            np.minimum.at(minima, keys, labels)
            labels = minima[keys]
    return Clusters(rank_dense(labels), FIXED_GROUP, (FIXED_GROUP,))


def _cluster_by_subject(log: Log) -> Clusters:
    if len(log.players) > 1:
        return Clusters(log.player_indices, "player")
    return Clusters(rank_dense(log.match), "match")


def _detect_clusters(log: Log, by: Sequence[str]) -> Clusters | None:
    compared_columns = {find_column(name, log.columns) for name in by}
    for name in _find_columns(log, _SESSION_NAME) + _find_columns(log, _MATCHING_GROUP_NAME):
        clusters = _cluster_by_column(log, name)
        if name not in compared_columns and _is_coarser_than_subjects(log, clusters):
            return clusters
    if len(log.players) < _MIN_IMPLICIT_SESSIONS * _MIN_IMPLICIT_SESSION_SIZE:
        return None
    for name in filter(None, (find_column(name, log.columns) for name in _IMPLICIT_SESSION_NAMES)):
        clusters = Clusters(_encode_columns(log, [name]), "session", (name,))
        if _is_implicit_session(log, clusters, by):
            return clusters
    return None


def _is_coarser_than_subjects(log: Log, clusters: Clusters) -> bool:
    if not 1 < clusters.count < log.n_matches:
        return False
    if is_nested(log.player_indices, clusters.indices):
        return clusters.count < len(log.players)
    return len(log.players) <= _MAX_RECURRING_PLAYERS


def _is_implicit_session(log: Log, clusters: Clusters, by: Sequence[str]) -> bool:
    """Return whether `clusters` divide the people, and more finely than the treatments do."""
    if clusters.count < _MIN_IMPLICIT_SESSIONS or not _is_coarser_than_subjects(log, clusters):
        return False
    treatments = _encode_columns(log, [*by, *_find_columns(log, _TREATMENT_NAME)])
    has_enough_people = len(log.players) >= _MIN_IMPLICIT_SESSION_SIZE * clusters.count
    return has_enough_people and not is_nested(treatments, clusters.indices)


def _cluster_by_column(log: Log, name: str) -> Clusters:
    """Cluster by one column, qualified by any column in which its numbering restarts."""
    indices = _encode_columns(log, [name])
    scopes = [*_find_columns(log, _TREATMENT_NAME), *({"file"} & log.columns.keys())]
    unit = _name_unit(name)
    if unit == "matching group":
        scopes = _find_columns(log, _SESSION_NAME) + scopes
    values = set(log.columns[name].tolist())
    if unit == "cluster" or not all(_COUNTER_VALUE.fullmatch(str(value)) for value in values):
        return Clusters(indices, unit, (name,))

    columns = [name]
    for scope in scopes:
        qualified = rank_contexts(_encode_columns(log, [scope]), indices)
        # If the same people occur under two values of `scope`, one session contains both.
        if qualified.max() > indices.max() and is_nested(log.player_indices, qualified):
            indices = qualified
            columns.insert(0, scope)
    return Clusters(indices, unit, tuple(columns))


def _name_unit(column: str) -> str:
    name = normalize_name(column)
    if _SESSION_NAME.fullmatch(name) or name in _IMPLICIT_SESSION_NAMES:
        return "session"
    return "matching group" if _MATCHING_GROUP_NAME.fullmatch(name) else "cluster"


def _find_columns(log: Log, pattern: re.Pattern[str]) -> list[str]:
    return [name for name in log.columns if pattern.fullmatch(normalize_name(name))]


def _resolve_column(log: Log, name: str) -> str:
    column = find_column(name, log.columns)
    if column is None:
        raise InputError(
            f"cluster is {name!r}, but no column of that name is constant within matches. "
            f"Choose {NO_CLUSTERS}, or from: {format_list(log.columns)}"
        )
    return column


def _encode_columns(log: Log, names: Sequence[str]) -> Ints:
    """Return the dense rank of each trajectory's values in the columns `names`."""
    codes = [np.unique(log.column(name).astype(str), return_inverse=True)[1] for name in names]
    return rank_contexts(np.zeros_like(log.match), *codes)
