"""JSON and JSON Lines, flattened to rows.

A nested object gives dotted column names. A *branch* is a nested list of records, or an object
that is keyed by round, match or condition. Each branch that holds moves gives rows, which inherit
the fields around it.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, count, islice
from typing import Any

import numpy as np

from counterplay.files.logs.column import Column, format_text
from counterplay.files.logs.column_names import ColumnRole, parse_column_name
from counterplay.files.logs.formats.pandas_json import Record, parse_index, parse_pandas_document
from counterplay.files.logs.options import ReadOptions
from counterplay.files.logs.table import BRANCH, INDEX, RECORD, ROUND, Table
from counterplay.utils.errors import InputError
from counterplay.utils.text_format import format_list

_WRAPPER = re.compile(r"^(?:(?:config|data|info|meta|metadata|params|result|settings)\.)+", re.I)
_PAYOFF_TABLE = re.compile(r"payoff|matrix", re.IGNORECASE)
_NON_SPACE = re.compile(r"\S")
_NUMBERED_KEY = re.compile(r"(\D*)(\d+)")
_BLOCK_ROWS = 2**16
_MAX_SPARSITY = 100
"""Records with this many absent keys for each present one use their keys as data."""
_PREVIEW_ITEMS = 50
"""A branch's columns of moves are looked for in this many evenly spaced items."""


def format_cell(value: Any) -> str:
    """Return `value` as text, with a list in JSON."""
    if isinstance(value, list | tuple | np.ndarray):
        value = json.dumps(value, ensure_ascii=False, default=_to_builtin)
    return format_text(value)


def _to_builtin(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def read_json(data: bytes, source: str, options: ReadOptions) -> Table:
    """Read one JSON document, or a sequence of them, from UTF-8 `data`."""
    flattener = _Flattener(options)
    blocks = []
    try:
        records = enumerate(_iterate_records(data.decode(), flattener), 1)
        rows = ((line, row) for line, record in records for row in flattener.iterate_rows(record))
        while block := list(islice(rows, _BLOCK_ROWS)):
            blocks.append(_build_table(block, source))
    except RecursionError as error:
        raise InputError(f"{source} is nested too deeply to be a log") from error
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    except ValueError as error:
        raise InputError(f"{source} is not valid JSON: {error}") from error
    table = Table.from_tables(blocks or [_build_table([], source)])
    if len(table) and table.lines[-1] == table.lines[0]:  # all rows are in one record
        table = replace(table, lines=np.arange(1, len(table) + 1))
    table = table.with_roles({name: _get_role(table, name) for name in table.columns})
    if BRANCH in table.columns and table.get_role(BRANCH).kind == "condition":
        branches = format_list(table[BRANCH].level_texts, 6)
        table = table.with_notes(f"The column branch tells these JSON branches apart: {branches}.")
    if flattener.unread_branches:
        table = table.with_notes(
            f"Left out the JSON branch {format_list(flattener.unread_branches, 6)}, which has "
            "moves of another name, earlier rounds or a payoff table. --actions can name its moves."
        )
    return table


def _get_role(table: Table, name: str) -> ColumnRole:
    if name == RECORD:
        return ColumnRole("record")
    if name.startswith(INDEX[:-1]):
        return ColumnRole("index")
    if name == BRANCH:  # as in {"player1": {"history": [...]}, "player2": {"history": [...]}}
        roles = [parse_column_name(path.split(".")[0]) for path in table[name].level_texts]
        is_player = all(role.kind == "player" and role.owner for role in roles)
        return ColumnRole("player", "player", 1) if is_player else ColumnRole("condition")
    return parse_column_name(_WRAPPER.sub("", name)) if "." in name else table.get_role(name)


def _build_table(block: list[tuple[int, Record]], source: str) -> Table:
    rows = [row for _, row in block]
    names = list(dict.fromkeys(chain.from_iterable(rows)))
    if len(names) * len(rows) > _MAX_SPARSITY * sum(map(len, rows)):
        raise InputError(f"its records have {len(names):,} different keys, which is too many")
    columns = [Column.from_values(format_cell(row.get(name)) for row in rows) for name in names]
    lines = np.array([line for line, _ in block], dtype=np.int32)
    return Table.from_columns(source, names, columns, lines)


def _iterate_records(text: str, flattener: _Flattener) -> Iterator[Record]:
    """Yield the outermost records: those of a single document, or one for each document."""
    documents = _iterate_documents(text)
    leading = list(islice(documents, 2))
    items = flattener.split_document(*leading) if len(leading) == 1 else chain(leading, documents)
    return map(_to_record, items)


def _iterate_documents(text: str) -> Iterator[Any]:
    decoder = json.JSONDecoder()  # unlike msgspec, it accepts the NaN that Python writes
    position = 0
    while start := _NON_SPACE.search(text, position):
        document, position = decoder.raw_decode(text, start.start())
        yield document


def _to_record(item: Any) -> Record:
    return item if isinstance(item, dict) else {"moves": item}


def _holds_records(value: Any) -> bool:
    """Return whether `value` is a list of objects, or of such lists."""
    return isinstance(value, list) and any(
        isinstance(item, dict) or _holds_records(item) for item in value
    )


@dataclass
class _Flattener:
    options: ReadOptions
    record_numbers: Iterator[int] = field(default_factory=lambda: count(1))
    unread_branches: dict[str, None] = field(default_factory=dict)

    def split_document(self, document: Any) -> list[Any]:
        """Return the outermost records of a file's only `document`."""
        if isinstance(document, dict):
            records = parse_pandas_document(document, self.options)
            if records is not None:
                return records
            return self._split_keyed("", document) or [document]
        if not isinstance(document, list):
            return []
        # Two strings, or two lists of moves, are the seats of one match.
        first = document[0] if len(document) == 2 else {}
        element = first[0] if isinstance(first, list) and first else first
        return document if isinstance(element, dict | list) else [document]

    def iterate_rows(self, record: Record) -> Iterator[Record]:
        """Yield the rows of `record`: itself, or those of its branches that hold moves."""
        if {dict, list}.isdisjoint(map(type, record.values())):
            yield record
            return
        fields, branches = self._flatten_record(record)
        selected = self._select_branches(fields, branches)
        for path, items in branches.items():
            if path not in selected and len(items) == 2:  # the two players
                fields |= self._flatten_record({f"{path}.1": items[0], f"{path}.2": items[1]})[0]
        if not selected:
            yield fields
        for path in selected:
            inherited = dict(fields)
            if not _has_round(fields) and not self._is_single_round(branches[path]):
                inherited[RECORD] = next(self.record_numbers)
            if len(selected) > 1:
                inherited[BRANCH] = _join_path(fields.get(BRANCH), _get_branch_name(path, selected))
            for item in branches[path]:
                for row in self.iterate_rows(_to_record(item)):
                    if BRANCH in row:
                        row[BRANCH] = _join_path(inherited.get(BRANCH), row[BRANCH])
                    yield inherited | row

    def _flatten_record(
        self, record: Record, prefix: str = ""
    ) -> tuple[Record, dict[str, list[Any]]]:
        """Return the scalar fields and the branches of `record`, by dotted path."""
        fields: Record = {}
        branches: dict[str, list[Any]] = {}
        for key, value in record.items():
            path = prefix + key
            if _holds_records(value):
                branches[path] = [item for item in value if item is not None]
            elif not isinstance(value, dict):
                fields[path] = value
            elif keyed := self._split_keyed(path, value):
                branches[path] = keyed
            else:
                nested_fields, nested_branches = self._flatten_record(value, f"{path}.")
                fields |= nested_fields
                branches |= nested_branches
        return fields, branches

    def _split_keyed(self, path: str, mapping: Record) -> list[Record] | None:
        """Return the values of `mapping` as records, if its keys name rounds, matches or arms."""
        if len(mapping) < 2 or not all(isinstance(value, dict) for value in mapping.values()):
            return None
        is_by_seat = parse_column_name(path.rpartition(".")[2]).kind in ("player", "payoff")
        prefixes = tuple(f"{_join_path(path, key)}." for key in islice(mapping, _PREVIEW_ITEMS))
        if (
            (is_by_seat and len(mapping) == 2)
            or any(parse_column_name(key).kind in ("player", "move", "payoff") for key in mapping)
            or any(action.startswith(prefixes) for action in self.options.actions)
            or not all(self._find_move_columns([value]) for value in mapping.values())
        ):
            return None
        values = next(iter(mapping.values())).values()
        numbered = [match for key in mapping if (match := _NUMBERED_KEY.fullmatch(key))]
        is_numbered = len(numbered) == len(mapping)
        if is_numbered and parse_column_name(numbered[0][1]).kind == "round":
            return [{ROUND: key[2]} | mapping[key[0]] for key in numbered]
        if any(_holds_records(value) or _is_long_list(value) for value in values):
            return [{BRANCH: key} | value for key, value in mapping.items()]
        if path and not is_numbered:  # as in {"alice": {"move": "C"}, "bob": {"move": "D"}}
            return None
        return [value | parse_index(key) for key, value in mapping.items()]

    def _find_move_columns(self, items: list[Any]) -> frozenset[str]:
        """Return the names of the moves in `items`, at any depth."""
        names: set[str] = set()
        for item in items[:: len(items) // _PREVIEW_ITEMS + 1]:
            if _holds_records(item):
                names |= self._find_move_columns(item)
            elif isinstance(item, dict):
                fields, branches = self._flatten_record(item)
                names.update(filter(self._is_move_field, fields))
                names.update(*map(self._find_move_columns, branches.values()))
        return frozenset(names)

    def _is_move_field(self, path: str) -> bool:
        return any(map(self.options.is_move_column, (path, _WRAPPER.sub("", path))))

    def _select_branches(self, fields: Record, branches: dict[str, list[Any]]) -> list[str]:
        """Return the longest branch that holds moves, and all with the same names for theirs."""
        moves = {path: self._find_move_columns(items) for path, items in branches.items()}
        if not any(moves.values()):
            if not branches or any(map(self._is_move_field, fields)):
                return []
            # Expand the likeliest one, so that an error can list its columns.
            return [
                max(branches, key=lambda path: (self._is_move_field(path), len(branches[path])))
            ]
        candidates = [path for path in branches if moves[path]]
        candidates = [path for path in candidates if not _PAYOFF_TABLE.search(path)] or candidates
        longest = max(candidates, key=lambda path: len(branches[path]))
        selected = [path for path in candidates if moves[path] & moves[longest]]
        if self._recalls_earlier_rounds(fields, longest, moves[longest]):
            selected = []
        unread = (path for path in branches if moves[path] and path not in selected)
        self.unread_branches |= dict.fromkeys(map(format_text, unread))
        return selected

    def _recalls_earlier_rounds(self, fields: Record, path: str, moves: frozenset[str]) -> bool:
        """Return whether `fields` are a round, of which the branch `path` is the history."""
        own_moves = set(filter(self._is_move_field, fields))
        is_round = bool(own_moves) and _has_round(fields)
        return is_round and (bool(own_moves & moves) or "history" in path.lower())

    def _is_single_round(self, items: list[Any]) -> bool:
        """Return whether `items` are two players with one move each, and not two rounds."""
        if len(items) != 2 or not isinstance(items[0], dict):
            return False
        fields, branches = self._flatten_record(items[0])
        moves = [fields[name] for name in fields if self._is_move_field(name)]
        has_one_move = len(moves) == 1 and not isinstance(moves[0], list)
        return has_one_move and not (_has_round(fields) or branches)


def _has_round(fields: Record) -> bool:
    return any(parse_column_name(name).kind == "round" for name in fields)


def _is_long_list(value: Any) -> bool:
    """Return whether `value` lists more than one item for each seat."""
    return isinstance(value, list) and len(value) > 2


def _get_branch_name(path: str, paths: list[str]) -> str:
    """Return `path` without a last part that all `paths` share, as in `control.steps`."""
    is_shared = len({other.rpartition(".")[2] for other in paths}) == 1
    parent = path.rpartition(".")[0]
    return parent if is_shared and parent else path


def _join_path(parent: str | None, name: str) -> str:
    return f"{parent}.{name}" if parent else name
