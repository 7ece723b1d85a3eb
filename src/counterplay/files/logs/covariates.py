"""The unused columns that vary within matches, and could be a cause of the moves."""

import re
from collections.abc import Collection, Sequence
from itertools import compress

import numpy as np

from counterplay.core.game_tables import REDUCTIONS
from counterplay.core.log import MISSING, Covariate, Log
from counterplay.files.logs.column import PREVIEW_ROWS, Column
from counterplay.files.logs.column_names import parse_column_name
from counterplay.files.logs.keys import is_determined_by, is_function_of
from counterplay.files.logs.schema import Schema
from counterplay.files.logs.table import Table
from counterplay.utils.arrays import Bools, Ints, combine_keys

_MAX_COVARIATES = 8
_MAX_LEVELS = 12
_BIN_COUNT = 5
"""More numbers than _MAX_LEVELS are grouped into this many quantiles."""
_MAX_LABEL_LENGTH = 40
_MAX_TESTED_COLUMNS = 40
_TESTED_MOVES = 5000
_MAX_MONOTONE_SHARE = 0.98
"""A counter or running total never decreases within a match, but for a few errors."""
_MAX_PHASES = 3
"""A column with this few values may number the phases of a treatment, and not count."""
_PLAUSIBLE_KINDS = ("", "state", "condition", "seat", "move")
_RESULT_NAME = re.compile(
    r"payoff|reward|profit|score|point|earn|utility|total|sum|cum|outcome|result|winner|after|next|"
    r"last|prev|lag|history|time|latency|duration|token|reason|raw|pars|wanted|\brt\b",
    re.IGNORECASE,
)
"""Words in the names of what follows from the moves, or records how they were made."""


def list_covariate_candidates(
    table: Table, schema: Schema, constant_columns: Collection[str]
) -> list[str]:
    """Return the columns that their names and leading cells do not rule out."""
    excluded = {*schema.used_columns, *schema.states, *constant_columns}
    names = []
    for name in table.columns:
        if name in excluded or name.startswith("(") or _RESULT_NAME.search(name):
            continue
        role = table.get_role(name)
        field_kind = parse_column_name(name.rpartition(".")[2]).kind
        is_plausible = role.kind in _PLAUSIBLE_KINDS and field_kind in _PLAUSIBLE_KINDS
        if is_plausible and not role.stage and not _holds_free_text(table[name][:PREVIEW_ROWS]):
            names.append(name)
    return names[:_MAX_TESTED_COLUMNS]


def _holds_free_text(cells: Column) -> bool:
    texts = cells.list_leading_texts()
    if len(texts) > _MAX_LEVELS:
        return bool(np.isnan(Column.from_values(texts).to_numbers()).any())
    return max(map(len, texts), default=0) > _MAX_LABEL_LENGTH


def encode_covariates(
    table: Table, names: Sequence[str], rows: Ints, log: Log
) -> dict[str, Covariate]:
    """Return those of the columns `names` that are neither counters nor copies of the moves.

    `rows` has the table's row for each move of `log`, or -1. The tests use the leading moves.
    """
    n_trajectories = np.searchsorted(log.offsets[:-1], _TESTED_MOVES)
    lengths = np.minimum(log.lengths[:n_trajectories], _TESTED_MOVES)
    head = log.take_trajectories(np.arange(n_trajectories), lengths)
    head_rows = rows[head.repeat_per_move(log.offsets[:n_trajectories]) + head.rounds]
    covariates = {}
    for name in names:
        cells = table[name][head_rows]
        is_known = (head_rows >= 0) & ~cells.is_blank()
        if _is_counter(cells, is_known, head) or _follows_from_moves(cells, is_known, head):
            continue
        if covariate := _encode_column(table[name]):
            covariates[name] = covariate._replace(
                codes=np.r_[covariate.codes, np.int8(MISSING)][rows]
            )
        if len(covariates) == _MAX_COVARIATES:
            break
    return covariates


def _is_counter(cells: Column, is_known: Bools, log: Log) -> bool:
    """Return whether `cells` are numbers that never turn back within a match."""
    is_continued = (log.rounds[1:] > 0) & is_known[1:] & is_known[:-1]
    changes = np.diff(cells.to_numbers())[is_continued]
    changes = changes[changes != 0]
    if not len(changes) or cells.n_distinct <= _MAX_PHASES:
        return False
    return bool(max((changes > 0).mean(), (changes < 0).mean()) >= _MAX_MONOTONE_SHARE)


def _follows_from_moves(cells: Column, is_known: Bools, log: Log) -> bool:
    """Return whether `cells` are a function of the moves of their round, or of the one before."""
    values = cells.ids
    moves = np.vstack([log.own, log.get_observations().others.T]).astype(np.int64) + 1
    is_complete = moves.all(axis=0)
    if all(
        is_function_of(values[is_known & is_complete], m[is_known & is_complete]) for m in moves
    ):
        return False  # it may be what all seats follow
    seats = log.repeat_per_move(log.seat)
    for lag in (0, 1):
        indices = np.flatnonzero(is_known & (log.rounds >= lag) & np.roll(is_complete, lag))
        inputs = _list_summaries(moves[:, indices - lag])
        inputs += [combine_keys(seats[indices], key) for key in inputs]
        if any(is_determined_by(values[indices], key) for key in inputs):
            return True
    return False


def _list_summaries(moves: Ints) -> list[Ints]:
    """Return keys that a derived column may depend on. `moves` has the own seat's row first."""
    own, *others = moves
    summaries = [*moves, combine_keys(*moves)]
    for reduction in REDUCTIONS.values() if len(others) > 1 else ():
        aggregate = reduction.reduce(others)
        summaries += [aggregate, reduction(own, aggregate), combine_keys(own, aggregate)]
    return summaries


def _encode_column(column: Column) -> Covariate | None:
    """Return a code for each row of `column`, or None if it has too many words or one value."""
    sample = column[:: len(column) // _TESTED_MOVES + 1]
    numbers = sample.to_numbers()[~sample.is_blank()]
    if len(np.unique(numbers)) > _MAX_LEVELS and not np.isnan(numbers).any():
        edges = np.unique(np.quantile(numbers, np.arange(1, _BIN_COUNT) / _BIN_COUNT))
        numbers = column.to_numbers()
        codes = np.sum([numbers > edge for edge in edges], axis=0, dtype=np.int8)
        codes[np.isnan(numbers)] = MISSING
        return Covariate(codes, (*(f"up to {edge:g}" for edge in edges), f"over {edges[-1]:g}"))
    if sample.n_distinct > 2 * _MAX_LEVELS:  # before the whole column is compared
        return None
    is_known = ~column.levels.is_blank()
    labels = tuple(compress(column.level_texts, is_known))
    lookup = np.where(is_known, is_known.cumsum() - 1, MISSING).astype(np.int8)
    return Covariate(lookup[column.ids], labels) if 1 < len(labels) <= _MAX_LEVELS else None
