"""Cells that hold several moves: a whole match (`CCDC`, `C, C, D`, a list), or all seats."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from counterplay.core.games import MAX_SEATS
from counterplay.files.logs.column import Column, new_categorical_dtype
from counterplay.files.logs.column_names import WEAK_RANK, ColumnRole
from counterplay.files.logs.options import NO_COLUMN, ReadOptions
from counterplay.files.logs.table import ROUND, ROW, Table
from counterplay.utils.arrays import Ints, concatenate_ranges
from counterplay.utils.name_matching import find_column

_LIST = r"(?s)^\s*[\[(].*[\])]\s*$"
_LIST_ITEM = r"""[\[(][^\[\]()]*[\])]|"(?:[^"\\]|\\.)*"|'[^']*'|[^\s,;\[\]()]+"""
_NUMBER = re.compile(r"-?\d*[.,]\d+|-?[1-9]\d{0,6}|0")
_VOWEL = re.compile(r"[aeiou]")
_MAX_ALPHABET = 4
"""A short string is a sequence of moves only if the column uses at most this many letters."""
_MIN_SEQUENCE_LENGTH = 3
"""Two items could be a label of two words, or the two seats."""
_MIN_LETTER_REPETITION = 3
"""No word is this many times as long as its alphabet."""

type _Splitter = Callable[[pl.Series], pl.Series]


def explode_matches(table: Table, options: ReadOptions) -> Table:
    """Expand each row that holds a whole match into a row per round."""
    move_names = _get_move_columns(table, options)
    split = _choose_splitter(table, move_names, options)
    if not split:
        return table
    items = {name: _split_cells(table[name], split) for name in move_names}
    lengths = items[move_names[0]][1]
    for name, (_, counts) in items.items():
        table.reject_cells(
            counts != lengths, name, f"which has not as many moves as {move_names[0]}"
        )
    for name, column in table.columns.items():  # payoffs or round numbers, listed alike
        if name not in items and holds_lists(column):
            cells, counts = _split_cells(column, _split_list)
            if (counts == lengths).all():
                items[name] = cells, counts
    table = table.exclude_rows(lengths == 0, "with no moves")
    lengths = lengths[lengths > 0]
    rows = np.repeat(np.arange(len(table)), lengths)
    columns = {name: cells for name, (cells, _) in items.items()}
    # A payoff or a round count beside a whole match is its total.
    totals = [name for name in table.find_columns("payoff", "cost", "round") if name not in items]
    roles = dict.fromkeys(totals, ColumnRole())
    columns[ROW] = Column(rows, pl.int_range(len(table), eager=True))
    roles[ROW] = ColumnRole("record")
    if not any(table.get_role(name).kind == "round" for name in items):
        positions = concatenate_ranges(np.zeros_like(lengths), lengths)
        numbers = pl.int_range(1, int(lengths.max(initial=0)) + 2, eager=True)
        columns[ROUND] = Column(positions, numbers)
        roles[ROUND] = ColumnRole("round")
    return table.repeat_rows(rows).with_columns(columns, roles)


def split_seat_lists(table: Table, options: ReadOptions) -> Table:
    """Split `actions: ["C", "D"]` into a column for each seat, and likewise players and payoffs."""
    move_names = _get_move_columns(table, options)
    named = (find_column(name, table.columns) for name in options.players)
    players = [*table.find_columns("player"), *filter(None, named)]
    seat_count = _count_seats(table, move_names, players)
    # Beside the other's moves, or the name of one player, two items are a match of two rounds.
    has_one_player = any(
        not table.get_role(name).owner and not _holds_seats(table[name], seat_count)
        for name in table.find_columns("player")
    )
    may_split_moves = not any(table.get_role(name).owner for name in move_names) and (
        not has_one_player or bool(table.find_columns("round"))
    )
    explicit = (find_column(name, table.columns) for name in options.payoffs)
    candidates = [*players, *table.find_columns("payoff", "cost"), *filter(None, explicit)]
    columns = dict(table.columns)
    roles = dict(table.roles)
    for name in dict.fromkeys(move_names + candidates if may_split_moves else candidates):
        role = table.get_role(name)
        if role.owner or not _holds_seats(table[name], seat_count):
            continue
        role = role._replace(kind="move") if name in move_names else role
        cells, counts = _split_cells(columns.pop(name), _split_list)
        is_blank = table[name].is_blank()
        expected = "a pair" if seat_count == 2 else f"a list of {seat_count}"
        is_invalid = (counts != seat_count) & ~is_blank
        table.reject_cells(is_invalid, name, f"not {expected} with an item for each seat")
        roles.pop(name, None)
        padded = Column.from_parts([cells, Column.from_constant("", 1)])
        for seat, owner in enumerate(("first", "second", *map(str, range(3, seat_count + 1)))):
            positions = np.where(is_blank, len(cells), counts.cumsum() - seat_count + seat)
            columns[f"{name}.{seat + 1}"] = padded[positions]
            roles[f"{name}.{seat + 1}"] = role._replace(owner=owner)
    return replace(table, columns=columns, roles=roles)


def _count_seats(table: Table, move_names: Sequence[str], players: Sequence[str]) -> int:
    """Return the length of the lists of players, or of moves that cannot be a whole match."""
    lengths = [length for name in players if (length := _get_list_length(table[name]))]
    if not lengths and len(move_names) == 1:
        moves = table[move_names[0]]
        length = _get_list_length(moves)
        has_rounds = any(
            table[name].n_distinct > 1 for name in table.find_columns("round") if length
        )
        is_bare = len(table) > length and not table.find_columns("match", "group")
        has_owner = any(not table.get_role(name).owner for name in players)
        if length and (has_rounds or is_bare) and not has_owner:
            is_nested = moves[:1].matches_pattern(r"^\s*[\[(]\s*[\[(]")[0]
            lengths = [] if is_nested else [length]
    return lengths[0] if lengths and 2 < lengths[0] <= MAX_SEATS else 2


def _get_list_length(column: Column) -> int:
    """Return the length that the leading cells of `column` share if they are lists, or else 0."""
    if not holds_lists(column):
        return 0
    lengths = _split_list(pl.Series(column.list_leading_texts())).list.len()
    return int(lengths[0]) if lengths.n_unique() == 1 else 0


def _get_move_columns(table: Table, options: ReadOptions) -> list[str]:
    if options.actions and all(f"{name}.1" not in table.columns for name in options.actions):
        names = (*options.actions, *options.intended)
        return [table.resolve_column(name) for name in names if name.lower() != NO_COLUMN]
    return table.keep_best_ranked(table.find_columns("move"))


def _choose_splitter(table: Table, names: Sequence[str], options: ReadOptions) -> _Splitter | None:
    """Return the splitter for the columns `names`, or None if each cell is a single move."""
    if names and all(holds_lists(table[name]) for name in names):
        return _split_list
    if not names or options.round:
        return None
    cells = [cell.lower() for name in names for cell in table[name].list_leading_texts()]
    if all(len(cell) == 1 or _NUMBER.fullmatch(cell) for cell in cells):
        return None
    is_plural = all(re.search(r"s$|history", table.get_role(name).noun) for name in names)
    has_round = any(table.get_role(name).rank < WEAK_RANK for name in table.find_columns("round"))
    word_lists = [words or [] for words in _split_words(pl.Series(cells)).to_list()]
    if max(map(len, word_lists)) > 1:
        return _split_words if _are_word_sequences(word_lists, is_plural, has_round) else None
    return _split_letters if _are_letter_sequences(cells, is_plural, has_round) else None


def _are_word_sequences(word_lists: list[list[str]], is_plural: bool, has_round: bool) -> bool:
    """Tell `C, C, D` from `Option A`. Beside a round column, the evidence must be unmistakable."""
    is_long = max(map(len, word_lists)) >= _MIN_SEQUENCE_LENGTH
    if has_round:
        return is_plural and is_long
    has_repeats = any(len(set(words)) < len(words) for words in word_lists)
    has_few_words = len(set().union(*word_lists)) < _MAX_ALPHABET
    return (is_plural or has_repeats) and (is_long or has_few_words)


def _are_letter_sequences(cells: list[str], is_plural: bool, has_round: bool) -> bool:
    """Tell `CCDC` from `stag`. Beside a round column, the evidence must be unmistakable."""
    max_length = max(map(len, cells))
    alphabet_size = len(set("".join(cells)))
    if max_length >= _MIN_LETTER_REPETITION * alphabet_size:
        return True
    if alphabet_size > _MAX_ALPHABET:
        return False
    if has_round:
        return is_plural and max_length >= _MIN_SEQUENCE_LENGTH
    if is_plural:
        return max_length > 1
    is_one_word = len(set(cells)) == 1 and bool(_VOWEL.search(cells[0]))  # such as `paper`
    return max_length > alphabet_size and not is_one_word


def holds_lists(column: Column) -> bool:
    """Return whether the leading cells of `column` are all bracketed lists."""
    cells = column.list_leading_texts()
    return bool(cells) and all(re.match(_LIST, cell) for cell in cells)


def _holds_seats(column: Column, seat_count: int) -> bool:
    """Return whether the cells are lists of `seat_count` items. Lists of such lists are rounds."""
    if not holds_lists(column):
        return False
    cells = pl.Series(column.list_leading_texts())
    items = _split_list(cells).explode()
    return _are_lists_of(cells, seat_count) and not _are_lists_of(items, seat_count)


def _are_lists_of(cells: pl.Series, length: int) -> bool:
    has_length = cells.str.contains(_LIST) & (_split_list(cells).list.len() == length)
    return bool(len(cells) and has_length.all())


def _split_list(cells: pl.Series) -> pl.Series:
    return cells.str.replace_all(r"^[\[(]|[\])]$", "").str.extract_all(_LIST_ITEM)


def _split_words(cells: pl.Series) -> pl.Series:
    # Nothing between two separators is a missing move.
    separated = cells.str.replace_all(r"\s*[,;|]\s*|\s+", ",").str.strip_chars_end(",")
    return separated.str.replace_all(r"(\pL)[->/]+", "$1,").replace("", None).str.split(",")


def _split_letters(cells: pl.Series) -> pl.Series:
    return cells.str.extract_all(r"\S")


def _split_cells(column: Column, split: _Splitter) -> tuple[Column, Ints]:
    """Return the items of all cells, concatenated, and the number of items in each cell."""
    lists = split(column.values.cast(pl.String).fill_null("").str.strip_chars())
    counts = lists.list.len().fill_null(0).to_numpy().astype(np.int64)
    items = Column.from_values(lists.filter(counts > 0).explode().cast(new_categorical_dtype()))
    lengths = counts[column.codes]
    codes = items.codes[concatenate_ranges((counts.cumsum() - counts)[column.codes], lengths)]
    unquoted = items.values.str.replace(r"""^["'](.*)["']$""", "$1")
    return Column(codes, unquoted.str.replace_all(r"""\\(["'\\])""", "$1")), lengths
