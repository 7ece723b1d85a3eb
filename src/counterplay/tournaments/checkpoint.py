"""The checkpoint of finished matches, from which an interrupted tournament resumes.

It is an SQLite database, whose transactions survive a kill at any moment. Each attempt records a
fingerprint of each player, and a stored match is reused only if all its players are unchanged:
the usual reason for another attempt is that one of them has been fixed.
"""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import joblib
import numpy as np

from counterplay.core.match import MatchRules
from counterplay.core.player import Playable
from counterplay.files.writing import MatchRows
from counterplay.tournaments.fingerprint import compute_fingerprints
from counterplay.tournaments.schedule import BatchResult, TournamentSchedule
from counterplay.utils.atomic_write import PathLike
from counterplay.utils.errors import InputError

# https://www.sqlite.org/fileformat.html
_SQLITE_MAGIC = b"SQLite format 3\0"
_WAL_MAGIC = b"\x37\x7f\x06"
_APPLICATION_ID_OFFSET = 68
_APPLICATION_ID = b"cpTC"
# SQLite overwrites and deletes the files with these suffixes after the database's name.
_SIDECAR_SUFFIXES = "-journal", "-wal", "-shm"

_SCHEMA = f"""
PRAGMA application_id = {int.from_bytes(_APPLICATION_ID)};
CREATE TABLE attempts (attempt INTEGER PRIMARY KEY, settings, fingerprints);
CREATE TABLE batches (attempt, match_indices, rounds, payoffs);
CREATE TABLE moves (match_index INTEGER PRIMARY KEY, moves, states);
"""
_CONNECTION_PRAGMAS = """
PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
"""


def get_checkpoint_path(out: PathLike | None, log: PathLike | None) -> Path | None:
    """Return the checkpoint of a tournament with these outputs, or None if it has neither."""
    output = out or log
    return Path(f"{os.fspath(output)}.progress") if output else None


def is_checkpoint(path: PathLike) -> bool:
    """Return whether `path` is a tournament's checkpoint, without modifying it."""
    header = _read_header(path)
    return header.startswith(_SQLITE_MAGIC) and header[_APPLICATION_ID_OFFSET:] == _APPLICATION_ID


def _read_header(path: PathLike) -> bytes:
    if os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            return file.read(_APPLICATION_ID_OFFSET + len(_APPLICATION_ID))
    return b""


def check_checkpoint_path(path: Path, outputs: Iterable[PathLike | None]) -> None:
    """Raise InputError if a checkpoint at `path` would replace an output or an unrelated file."""
    reserved_paths = [path, *(Path(f"{path}{suffix}") for suffix in _SIDECAR_SUFFIXES)]
    reserved_keys = set(map(_make_path_key, reserved_paths))
    for output in outputs:
        if output and _make_path_key(output) in reserved_keys:
            raise InputError(
                f"Cannot write {output}: the tournament's checkpoint, {path}, needs that name. "
                "Choose another name for the output"
            )
    if is_checkpoint(path):
        return
    for reserved_path in reserved_paths:
        # A killed run's write-ahead log remains if the user deletes only the checkpoint.
        if os.path.lexists(reserved_path) and not _is_write_ahead_log(reserved_path):
            raise InputError(
                f"{reserved_path} is not a tournament's checkpoint, which needs that name. "
                "Move the file, or choose another name for the output"
            )


def _make_path_key(path: PathLike) -> str:
    # The usual file systems of macOS and Windows ignore letter case.
    return os.path.realpath(path).casefold()


def _is_write_ahead_log(path: Path) -> bool:
    return path.name.endswith("-wal") and _read_header(path).startswith(_WAL_MAGIC)


@dataclass(frozen=True)
class Checkpoint:
    """An open checkpoint, to which the current `attempt` appends."""

    database: sqlite3.Connection
    schedule: TournamentSchedule
    attempt: int

    def append_result(self, result: BatchResult) -> None:
        """Store `result` in one transaction."""
        arrays = result.match_indices, result.rounds, result.payoffs
        history_rows = (
            (match_index, moves.tobytes(), None if states is None else states.tobytes())
            for match_index, (moves, states) in zip(
                result.match_indices.tolist(), result.histories, strict=False
            )
        )
        with self.database:
            self.database.execute(
                "INSERT INTO batches VALUES (?, ?, ?, ?)",
                (self.attempt, *(array.tobytes() for array in arrays)),
            )
            self.database.executemany("REPLACE INTO moves VALUES (?, ?, ?)", history_rows)

    def iter_results(self) -> Iterator[BatchResult]:
        """Yield the stored results, oldest first. A changed player's matches have 0 `rounds`."""
        rows = self.database.execute("SELECT attempt, fingerprints FROM attempts")
        fingerprints = {attempt: np.array(json.loads(text)) for attempt, text in rows}
        current = fingerprints[self.attempt]
        is_unchanged = {attempt: stored == current for attempt, stored in fingerprints.items()}
        rows = self.database.execute("SELECT * FROM batches ORDER BY rowid")
        for attempt, index_blob, round_blob, payoff_blob in rows:
            match_indices = np.frombuffer(index_blob, np.int64)
            groups = self.schedule.make_batch(match_indices).groups
            is_valid = is_unchanged[attempt][groups].all(axis=1)
            rounds = np.where(is_valid, np.frombuffer(round_blob, np.int64), 0)
            stored_payoffs = np.frombuffer(payoff_blob).reshape(groups.shape)
            payoffs = np.where(is_valid[:, None], stored_payoffs, np.nan)
            yield BatchResult(match_indices, rounds, payoffs)

    def iter_matches(self) -> Iterator[MatchRows]:
        """Yield each match's player names, moves and states, in schedule order."""
        rows = self.database.execute("SELECT * FROM moves ORDER BY match_index")
        for match_index, move_blob, state_blob in rows:
            moves = np.frombuffer(move_blob, np.int16).reshape(-1, self.schedule.n_seats)
            states = None if state_blob is None else np.frombuffer(state_blob, np.int32)
            yield self.schedule.get_player_names(match_index), moves, states


@contextmanager
def open_checkpoint(
    path: Path,
    strategies: Sequence[Playable],
    schedule: TournamentSchedule,
    rules: MatchRules,
    keep_moves: bool,
) -> Iterator[Checkpoint]:
    """Yield the checkpoint at `path`, new or resumed, and delete it if the block succeeds.

    `path` must have passed `check_checkpoint_path`.
    """
    game = rules.game
    horizon = rules.max_rounds, rules.stop, rules.tell_length
    game_definition = game.tables, game.actions, game.states
    settings = joblib.hash((game_definition, rules.noise, horizon, schedule, keep_moves))
    fingerprints = compute_fingerprints(strategies, game)
    if not is_checkpoint(path):
        _create_database(path)
    try:
        with closing(sqlite3.connect(path, timeout=0)) as database:
            database.executescript(_CONNECTION_PRAGMAS)
            if _has_other_settings(database, settings):
                raise InputError(
                    f"{path} holds an unfinished tournament with other players or settings. "
                    "Repeat that one to finish it, delete the file, or choose another output"
                )
            yield Checkpoint(database, schedule, _insert_attempt(database, settings, fingerprints))
    except sqlite3.Error as error:
        raise InputError(f"Cannot use the checkpoint {path}: {error}") from error
    path.unlink(missing_ok=True)  # after closing, since Windows cannot delete an open file


def _create_database(path: Path) -> None:
    """Write an empty checkpoint in one call, so that it is recognizable from the start."""
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(_SCHEMA)
        content = database.serialize()
    try:
        Path(f"{path}-wal").unlink(missing_ok=True)  # it would be replayed into the new database
        with path.open("xb") as file:
            file.write(content)
    except OSError as error:
        raise InputError(f"Cannot create the checkpoint {path}: {error.strerror}") from error


def _has_other_settings(database: sqlite3.Connection, settings: str) -> bool:
    query = "SELECT 1 FROM batches JOIN attempts USING (attempt) WHERE settings != ?"
    return database.execute(query, [settings]).fetchone() is not None


def _insert_attempt(database: sqlite3.Connection, settings: str, fingerprints: list[str]) -> int:
    with database:
        database.execute("DELETE FROM attempts WHERE settings != ?", [settings])
        query = "INSERT INTO attempts VALUES (NULL, ?, ?) RETURNING attempt"
        [(attempt,)] = database.execute(query, [settings, json.dumps(fingerprints)])
    return int(attempt)
