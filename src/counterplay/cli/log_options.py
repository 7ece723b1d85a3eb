"""The options of every command that reads logs, and the summary of what was read."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from cyclopts import Parameter

from counterplay.utils.text_format import format_count, format_list
from counterplay.utils.text_table import format_table

if TYPE_CHECKING:
    from counterplay.core.games import BaseGame
    from counterplay.core.log import Log

# These keep the summary within one line of a terminal each.
_MAX_INITIALS = 60
_MAX_WORDS = 12
_MAX_TABULATED_ACTIONS = 4
_MAX_LISTED_STATES = 8


@Parameter(name="*", group="Reading options")
@dataclass(frozen=True, kw_only=True)
class LogOptions:
    actions: str | None = None
    """The column of moves, or one for each seat: A,B,C."""
    players: str | None = None
    """The column that names the player, or one for each seat: P,Q,R."""
    match: str | None = None
    """The columns that together identify a match."""
    round: str | None = None
    """The column that numbers the rounds, or none for the order of the rows."""
    state: str | None = None
    """The column of the state that the players saw before moving, or none."""
    sequential: bool = False
    """Each seat saw the earlier seats' moves of the same round."""
    where: list[str] | None = None
    """Keep only the rows with COL=A,B, COL!=A, COL>=3 or COL=31..50. Repeatable."""
    labels: str | None = None
    """What the file's moves stand for, as in C=J,D=F."""
    table: str | None = None
    """The sheet, z-Tree table, oTree app or R data frame to read."""
    bins: int | None = None
    """Group numeric moves into this many ranges."""
    intended: str | None = None
    """The column of moves as they were intended, before noise, or one for each seat."""
    previous: str | None = None
    """The column of the other's previous move, or OWN,OTHER."""
    payoffs: str | None = None
    """The column of each round's payoff, or one for each seat."""
    costs: bool = False
    """Lower payoffs are better, as with years in prison."""
    matching: Literal["partners", "strangers", "interleaved"] | None = None
    """Whether a match lasts until the partner changes, follows a person, or follows a pair."""
    skip_conflicts: bool = False
    """Leave out the matches that have conflicting rows, and count them."""
    shared_ids: bool = False
    """The same id in different sessions or files is the same person."""

    @staticmethod
    def list_files(paths: Sequence[str | Path]) -> list[Path]:
        from counterplay.files.logs.sources import expand_paths

        return expand_paths(paths)

    def read_log(self, paths: Sequence[str | Path], game: str | BaseGame | None = None) -> Log:
        from counterplay.files.log_reader import read_log

        return read_log(paths, game=game, **asdict(self))


def format_log_summary(log: Log) -> list[str]:
    """Return a few lines by which a user can check that `log` was read as intended."""
    min_length = int(log.lengths.min())
    max_length = int(log.lengths.max())
    lengths = f"{min_length:,} to {max_length:,} rounds"
    if min_length == max_length:
        lengths = format_count(max_length, "round")
    rows = [
        *([("from", log.source)] if log.source else []),
        (format_count(len(log.players), "player"), format_list(log.players, 8)),
        *_format_seats(log),
        ("moves", _format_actions(log)),
        *_format_payoffs(log),
        *_format_first_match(log),
        *(("note", note) for note in log.notes),
    ]
    moves = format_count(log.n_moves, "move")
    matches = format_count(log.n_matches, "match", "matches")
    return [f"Read {moves} in {matches} of {lengths}", *format_table(rows)]


def _format_seats(log: Log) -> list[tuple[str, str]]:
    """Return the seats, the order of their moves and the state, in a log of a general game."""
    from counterplay.core.ordinal_actions import parse_number

    if not log.observations:
        return []
    _, _, state_labels, moves_earlier = log.observations
    is_complete = len(log.seats) == log.n_seats
    order = "who move at once" if is_complete else "none of which moves before the players"
    if moves_earlier.any():
        names = _list_first_match_names(log)
        order = f"who move in turn; {names[_find_first_mover(log)]} moves first"
    rows = [(f"{log.n_seats} seats", order)]
    if len(state_labels) > _MAX_LISTED_STATES and None not in map(parse_number, state_labels):
        rows.append((f"{len(state_labels):,} states", f"{state_labels[0]} to {state_labels[-1]}"))
    elif len(state_labels) > 1:
        rows.append(
            (f"{len(state_labels):,} states", format_list(state_labels, _MAX_LISTED_STATES))
        )
    return rows


def _find_first_mover(log: Log) -> int:
    """Return the seat that opens the first match."""
    moves_earlier = log.get_observations().moves_earlier[log.match == log.match[0]]
    trajectory = int(moves_earlier.sum(axis=1).argmin())
    seat = int(log.seat[trajectory])
    others = [other for other in range(log.n_seats) if other != seat]
    return others[moves_earlier[trajectory].argmax()] if moves_earlier[trajectory].any() else seat


def _list_first_match_names(log: Log) -> list[str]:
    """Return the name of the player in each seat of the first match."""
    names = [f"seat {seat}" for seat in range(log.n_seats)]
    if log.n_seats == 2:
        names = [log.columns.get("opponent", ["the other"])[0]] * 2
    for trajectory in range(min(log.n_seats, len(log.match))):
        if log.match[trajectory] == log.match[0]:
            names[log.seat[trajectory]] = log.player[trajectory]
    return names


def _format_actions(log: Log) -> str:
    from counterplay.files.logs.payoff_inference import find_cooperation

    def format_label(label: str) -> str:
        spelling = log.spellings.get(label, label)
        return label if spelling.casefold() == label.casefold() else f"{label} (written {spelling})"

    action_sets = dict.fromkeys(log.actions)
    text = " against ".join(format_list(map(format_label, labels)) for labels in action_sets)
    if cooperation := find_cooperation(log.actions, log.game):
        labels = dict.fromkeys(log.actions[seat][action] for seat, action in enumerate(cooperation))
        return f"{text}; {' and '.join(labels)} {'is' if len(labels) == 1 else 'are'} cooperation"
    if set(map(len, log.actions)) == {2} and not log.game:
        return f"{text}; if one is cooperation, say which with --labels C=...,D=..."
    return text


def _format_payoffs(log: Log) -> list[tuple[str, str]]:
    if not log.game:
        return [("payoffs", "unknown")]
    if not log.game.is_matrix_game:
        table = log.game.tables.payoffs
        return [("payoffs", f"{log.game.name}, from {table.min():g} to {table.max():g}")]
    rows, columns = log.actions
    payoffs = log.game.payoffs
    if max(len(rows), len(columns)) > _MAX_TABULATED_ACTIONS:
        shape = f"{len(rows)} by {len(columns)}"
        return [("payoffs", f"{shape}, from {payoffs.min():g} to {payoffs.max():g}")]
    cells = [
        [
            f"{row}-{column}: {payoffs[0, i, j]:g}, {payoffs[1, i, j]:g}"
            for j, column in enumerate(columns)
        ]
        for i, row in enumerate(rows)
    ]
    return [("" if i else "payoffs", line) for i, line in enumerate(format_table(cells, indent=0))]


def _format_first_match(log: Log) -> list[tuple[str, str]]:
    """Return the first trajectory's moves, and those of the other seats as it observed them."""
    seats = sorted(range(log.n_seats), key=lambda seat: seat != log.seat[0])
    labels_by_seat = [[*labels, "?"] for labels in log.actions]  # MISSING indexes the "?"
    names = _list_first_match_names(log)
    length = log.lengths[0]
    others = log.observations.others if log.observations else log.other[:, None]
    series = [
        (names[seat], labels_by_seat[seat], moves)
        for seat, moves in zip(seats, (log.own, *others.T), strict=True)
    ]
    if log.observations:
        series = [series[seats.index(seat)] for seat in range(log.n_seats)]
        if len(state_labels := list(log.observations.state_labels)) > 1:
            series.insert(0, ("state", state_labels, log.observations.states))
    uses_initials = all(_has_distinct_initials(labels) for _, labels, _ in series)
    round_count = min(length, _MAX_INITIALS if uses_initials else _MAX_WORDS)
    rows = []
    for name, labels, indices in series:
        words = [labels[index] for index in indices[:round_count]]
        cells = ["".join(word[0] for word in words)] if uses_initials else words
        rows.append([name, *cells, "..." if round_count < length else ""])
    return [
        ("" if i else "first match", line) for i, line in enumerate(format_table(rows, indent=0))
    ]


def _has_distinct_initials(labels: Sequence[str]) -> bool:
    has_numbers = any(len(label) > 1 and label[-1].isdecimal() for label in labels)
    return not has_numbers and len({label[0] for label in labels}) == len(labels)
