"""A probe's trace as a CSV file. Each round is appended as it is played, so a run can resume."""

import csv
import io
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np

from counterplay.core.game_tables import INACTIVE
from counterplay.core.games import BaseGame
from counterplay.files.writing import format_header, format_rounds
from counterplay.utils.arrays import Ints
from counterplay.utils.atomic_write import PathLike, check_output
from counterplay.utils.errors import InputError
from counterplay.utils.text_format import escape_formula

type _Step = tuple[int, ...]
"""The state, and then each seat's move."""


class TraceFile:
    """An append-only log. A non-empty file is modified only if it is an earlier run's trace.

    Args:
        path: The CSV file, which is created with the first round.
        game: The game.
        names: The name of the player in each seat.
        seat: The seat of the probed player.
        resume: Whether to continue the trace in `path`.

    Attributes:
        saved_steps: The rounds that the file held, of shape (n_rounds, 2 + n_seats): whether a
            match starts, the state, and each seat's move.
    """

    def __init__(
        self, path: PathLike, game: BaseGame, names: tuple[str, ...], seat: int, resume: bool
    ) -> None:
        check_output(path)
        self.path = Path(path).absolute()  # The player may change the working directory.
        self.player_name = names[seat]
        self._game = game
        self._names = names
        self._header = format_header(game.n_seats, has_states=game.n_states > 1)
        self._suffixes: dict[_Step, str] = {}
        if resume and not self.path.exists():
            raise InputError(f"Cannot resume from {path}: there is no such file")
        with self._convert_os_errors():
            if not resume and self.path.exists() and self.path.stat().st_size:
                raise InputError(
                    f"{path} already exists. Continue that run with --resume (resume=True in "
                    "Python), or choose another name"
                )
            content = self.path.read_bytes() if resume else b""
            complete_rows = self._strip_partial_row(content)
            steps = self._parse_steps(complete_rows) if content else []
            self.saved_steps: Ints = np.array(steps, np.int64).reshape(-1, 2 + game.n_seats)
            if complete_rows != content:  # Only now is the file known to be this run's trace.
                os.truncate(self.path, len(complete_rows))
        if not complete_rows:
            self._pending_prefix = self._header
        else:
            self._pending_prefix = "" if complete_rows.endswith(b"\n") else "\n"

    def append_step(
        self, match_number: int, round_number: int, state: int, moves: Sequence[int]
    ) -> None:
        """Append one row. Matches and rounds are numbered from 1."""
        suffix = self._format_suffix((state, *moves))
        with self._convert_os_errors(), self.path.open("ab") as file:
            file.write(f"{self._pending_prefix}{match_number},{round_number},{suffix}".encode())
        self._pending_prefix = ""

    @contextmanager
    def _convert_os_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(f"Cannot write {self.path}: {error.strerror}") from error

    def _strip_partial_row(self, content: bytes) -> bytes:
        """Remove a last row that a full disk or a power failure has cut short."""
        earlier_rows, newline, last_row = content.rpartition(b"\n")
        match_field, _, remainder = last_row.partition(b",")
        _, _, suffix = remainder.partition(b",")
        if not (newline and match_field.isdigit()) or b"\r" in suffix:
            return content
        try:
            fields = next(csv.reader([suffix.decode(errors="ignore")]))
        except csv.Error:
            return content
        full_suffix = self._format_suffix(self._guess_step(fields)).rstrip("\n").encode()
        is_partial = suffix != full_suffix and full_suffix.startswith(suffix)
        return earlier_rows + newline if is_partial else content

    def _format_suffix(self, step: _Step) -> str:
        """Return the text of a row after its match and round numbers."""
        if step not in self._suffixes:
            moves = np.array([step[1:]])
            (suffix,) = format_rounds(self._game, self._names, moves, np.array(step[:1]))
            self._suffixes[step] = suffix
        return self._suffixes[step]

    def _guess_step(self, fields: list[str]) -> _Step:
        """Return a legal step, whose suffix has these `fields` or begins with them if any does."""
        game = self._game

        def find_label(column: int, labels: tuple[str, ...]) -> int:
            field = fields[column] if column < len(fields) else ""
            texts = list(map(escape_formula, labels))
            if field in texts:
                return texts.index(field)
            return next((i for i, text in enumerate(texts) if text.startswith(field)), 0)

        has_states = game.n_states > 1
        state = find_label(0, game.states) if has_states else 0
        first_column = game.n_seats + 1 if has_states else game.n_seats
        moves = (
            find_label(first_column + seat, labels) if game.tables.active[state, seat] else INACTIVE
            for seat, labels in enumerate(game.actions)
        )
        return state, *moves

    def _parse_suffix(self, fields: tuple[str, ...]) -> _Step | None:
        """Return the step whose suffix has exactly these `fields`, if there is one."""
        step = self._guess_step(list(fields))
        return step if tuple(next(csv.reader([self._format_suffix(step)]))) == fields else None

    def _parse_steps(self, content: bytes) -> list[tuple[int, ...]]:
        parse_suffix = cache(self._parse_suffix)
        text = content.decode("utf-8-sig", errors="replace")
        reader = csv.reader(io.StringIO(text, newline=""))
        rounds = []
        match_number = 0
        round_number = 0
        try:
            if next(reader, None) != self._header.strip().split(","):
                raise self._make_resume_error(1, "is not the header that a probe writes")
            for row in filter(None, reader):
                is_match_start = row[:2] == [str(match_number + 1), "1"]
                if is_match_start:
                    match_number += 1
                    round_number = 0
                round_number += 1
                if row[:2] != [str(match_number), str(round_number)] or not match_number:
                    problem = "does not follow the round before it"
                    raise self._make_resume_error(reader.line_num, problem)
                step = parse_suffix(tuple(row[2:]))
                if step is None:
                    problem = f"is not a round with {self.player_name} in this game and seat"
                    raise self._make_resume_error(reader.line_num, problem)
                rounds.append((int(is_match_start), *step))
        except csv.Error as error:
            raise self._make_resume_error(reader.line_num, f"is not CSV ({error})") from error
        return rounds

    def _make_resume_error(self, line_number: int, problem: str) -> InputError:
        return InputError(
            f"Cannot resume from {self.path}: line {line_number} {problem}. Resume with the file "
            "as it was written and the same player, name, game and seat, or choose another file"
        )
