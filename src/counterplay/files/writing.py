"""Writing of logs as CSV files with one row per round, which `read_log` reads with no options."""

import csv
import io
import math
from collections.abc import Iterable
from functools import cache, lru_cache
from itertools import product
from pathlib import Path
from typing import BinaryIO

import numpy as np

from counterplay.core.game_tables import INACTIVE
from counterplay.core.games import MAX_SEATS, BaseGame
from counterplay.core.match import Match
from counterplay.utils.arrays import Ints
from counterplay.utils.atomic_write import PathLike, translate_write_errors, write_atomically
from counterplay.utils.text_format import escape_formula
from counterplay.utils.validation import INT64_MAX

type MatchRows = tuple[tuple[str, ...], Ints] | tuple[tuple[str, ...], Ints, Ints | None]
"""The players' names, the moves, (n_rounds, n_seats), and if there are several, the states."""

# Bounds the memory that formatted rows occupy.
_ROWS_PER_CHUNK = 2**16


def format_header(n_seats: int, has_states: bool, command: str | None = None) -> str:
    """Return the first line of a log, as written by the `command` "play" or "tournament", if any.

    A redundantly quoted field identifies the command, which may replace its own log. CSV parsers
    ignore the quotes, and they do not survive an edit in a spreadsheet or a data frame.
    """
    fields = ["match", "round", "state"] if has_states else ["match", "round"]
    for prefix in ("player", "move", "payoff"):
        fields += [f"{prefix}{seat + 1}" for seat in range(n_seats)]
    if command:
        index = {"play": -1, "tournament": -n_seats}[command]
        fields[index] = f'"{fields[index]}"'
    return ",".join(fields) + "\n"


HEADER = format_header(2, has_states=False)


@cache
def list_headers(command: str | None = None) -> tuple[str, ...]:
    """Return the headers that `command` writes, for games of any kind."""
    shapes = product(range(2, MAX_SEATS + 1), (False, True))
    return tuple(format_header(n_seats, has_states, command) for n_seats, has_states in shapes)


def write_match(match: Match, path: PathLike) -> None:
    """Write a match as a CSV file with one row per round, replacing any file at `path`.

    Args:
        match: A result of `counterplay.play` or `counterplay.play_match`.
        path: The file to write. Its columns are match, round, state if the game has several,
            player1 to playerN, move1 to moveN, and payoff1 to payoffN. The move of an inactive
            seat is empty.

    Raises:
        InputError: `path` cannot be written. An existing file is then unchanged.
    """
    _write_log(match.game, [(match.names, match.moves, match.state_path)], path, command=None)


def write_matches(game: BaseGame, matches: Iterable[MatchRows], path: PathLike) -> None:
    """Write a tournament's log."""
    _write_log(game, matches, path, command="tournament")


class MatchLogWriter:
    """Writes the log of one match incrementally, so that an interruption loses no finished round.

    An existing file is replaced, atomically, only when the first rounds arrive.
    """

    def __init__(self, path: PathLike, game: BaseGame, names: tuple[str, ...]) -> None:
        self.round_count = 0
        self._path = Path(path).absolute()  # a player may change the working directory
        self._header = format_header(game.n_seats, game.n_states > 1, command="play")
        self._encoder = _RowEncoder(game, names, match_number=1)
        self._file: BinaryIO | None = None

    def write_rounds(self, moves: Ints, states: Ints | None = None) -> None:
        """Append the next rounds: `moves`, (n_rounds, n_seats), and `states`, (n_rounds,)."""
        rows = self._encoder.encode_rows(moves, states, self.round_count)
        if self._file is None:
            with write_atomically(self._path) as temporary_path:
                temporary_path.write_bytes(self._header.encode() + rows)
            with translate_write_errors(self._path):
                self._file = self._path.open("ab", buffering=0)
        else:
            with translate_write_errors(self._path):
                _append_or_roll_back(self._file, rows)
        self.round_count += len(moves)

    def close(self) -> None:
        if self._file is not None:
            self._file.close()


def format_rounds(game: BaseGame, names: tuple[str, ...], moves: Ints, states: Ints) -> list[str]:
    """Return each round's CSV text after the `round` field."""
    payoffs = game.tables.compute_payoffs(states, moves).tolist()
    rows = []
    for state, actions, numbers in zip(states.tolist(), moves.tolist(), payoffs, strict=True):
        fields = [game.states[state], *names] if game.n_states > 1 else [*names]
        for labels, action in zip(game.actions, actions, strict=True):
            fields.append("" if action == INACTIVE else labels[action])
        buffer = io.StringIO()
        writer = csv.writer(buffer, lineterminator="\n")
        writer.writerow([*map(escape_formula, fields), *map(_format_payoff, numbers)])
        rows.append(buffer.getvalue())
    return rows


@lru_cache(maxsize=4096)
def _format_payoff(payoff: float) -> str:
    return np.format_float_positional(payoff + 0.0, trim="-")  # The cache equates -0.0 with 0.0.


def _write_log(
    game: BaseGame, matches: Iterable[MatchRows], path: PathLike, command: str | None
) -> None:
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        file.write(format_header(game.n_seats, game.n_states > 1, command).encode())
        for match_number, match in enumerate(matches, 1):
            encoder = _RowEncoder(game, match[0], match_number)
            moves = match[1]
            states = match[2] if len(match) > 2 else None
            for start in range(0, len(moves), _ROWS_PER_CHUNK):
                chunk = slice(start, start + _ROWS_PER_CHUNK)
                chunk_states = None if states is None else states[chunk]
                file.write(encoder.encode_rows(moves[chunk], chunk_states, start))


class _RowEncoder:
    """Encodes the rounds of one match, and formats each distinct state and joint action once."""

    def __init__(self, game: BaseGame, names: tuple[str, ...], match_number: int) -> None:
        self._game = game
        self._names = names
        self._prefix = f"{match_number},%d,"
        # A round's key has a digit for each move, which may be INACTIVE, and one for the state.
        radixes = [count + 1 for count in game.action_counts]
        weights = [math.prod(radixes[:seat]) for seat in range(game.n_seats + 1)]
        dtype = np.int64 if weights[-1] * game.n_states <= INT64_MAX else object
        self._move_weights = np.array(weights[:-1], dtype)
        self._state_weight = np.array(weights[-1:], dtype)
        self._templates: dict[int, bytes] = {}

    def encode_rows(self, moves: Ints, states: Ints | None, round_offset: int) -> bytes:
        """Return the rows of `moves`, which follow `round_offset` earlier rounds."""
        if states is None:
            states = np.zeros(len(moves), np.int32)
        keys = (moves @ self._move_weights + states * self._state_weight).tolist()
        try:
            template = b"".join(map(self._templates.__getitem__, keys))
        except KeyError:
            self._add_templates(keys, moves, states)
            template = b"".join(map(self._templates.__getitem__, keys))
        # Formatting all rows in one operation is about twice as fast as formatting each.
        return template % tuple(range(round_offset + 1, round_offset + len(moves) + 1))

    def _add_templates(self, keys: list[int], moves: Ints, states: Ints) -> None:
        if len(self._templates) > _ROWS_PER_CHUNK:
            self._templates.clear()
        index_by_key = dict(zip(keys, range(len(keys)), strict=True))
        indices = [index for key, index in index_by_key.items() if key not in self._templates]
        rows = format_rounds(self._game, self._names, moves[indices], states[indices])
        for index, row in zip(indices, rows, strict=True):
            self._templates[keys[index]] = (self._prefix + row.replace("%", "%%")).encode()


def _append_or_roll_back(file: BinaryIO, data: bytes) -> None:
    """Append all of `data` to an unbuffered file, or none: a full disk leaves no partial row."""
    size = file.tell()
    try:
        while data:
            data = data[file.write(data) :]
    except OSError:
        file.truncate(size)
        raise
