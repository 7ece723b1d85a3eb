"""`read_log`: the stages of `files.logs`, in order."""

from dataclasses import replace
from typing import Any, Literal

from counterplay.core import named_games
from counterplay.core.games import MAX_ACTIONS, BaseGame
from counterplay.core.log import Log
from counterplay.files.logs.accounting import account_for_input
from counterplay.files.logs.ambiguity_checks import validate_unambiguous
from counterplay.files.logs.log_builder import build_log
from counterplay.files.logs.match_segmentation import segment_matches
from counterplay.files.logs.matching_protocol import apply_matching_protocol
from counterplay.files.logs.options import (
    MATCHING_PROTOCOLS,
    Assignments,
    Names,
    ReadOptions,
    parse_column_list,
    parse_labels,
)
from counterplay.files.logs.player_names import reject_mistyped_names
from counterplay.files.logs.row_filter import parse_conditions
from counterplay.files.logs.row_pairing import pair_rows
from counterplay.files.logs.row_selection import select_play
from counterplay.files.logs.sources import get_relative_names, read_sources
from counterplay.files.logs.trajectories import list_trajectories
from counterplay.utils.atomic_write import PathLike
from counterplay.utils.text_format import format_list
from counterplay.utils.validation import make_unknown_name_error, validate_bool, validate_int


def read_log(
    source: Any,
    *,
    actions: Names = None,
    players: Names = None,
    match: Names = None,
    round: str | None = None,
    state: str | None = None,
    sequential: bool = False,
    where: Assignments = None,
    labels: Assignments = None,
    table: str | None = None,
    bins: int | None = None,
    game: BaseGame | PathLike | None = None,
    intended: Names = None,
    previous: Names = None,
    payoffs: Names = None,
    costs: bool = False,
    matching: Literal["partners", "strangers", "interleaved"] | None = None,
    skip_conflicts: bool = False,
    shared_ids: bool = False,
) -> Log:
    """Read recorded play.

    Columns with usual names need no option. Several names are a list, or one string with commas.

    Args:
        source: A path, a glob pattern, a list of either, a pandas or Polars data frame, or an
            Arrow table.
        actions: The column of moves, or one for each of up to 10 seats.
        players: The column that names the player, or one for each seat, with "none" for a seat
            that is not to be described.
        match: The columns that together identify a match.
        round: The column that numbers the rounds, or "none" for the order of the rows.
        state: The column of the state that the players saw before moving, or "none" for no state.
        sequential: Whether each seat saw the earlier seats' moves of the same round.
        where: The rows to keep, as in "treatment!=A", ["round>=3", "group=1,2"] or
            {"treatment": ["A", "B"], "round": "31..50"}.
        labels: What the file's moves stand for: "C=J,D=F", or {"C": "J", "D": "F"}.
        table: The sheet, z-Tree table, oTree app or R data frame.
        bins: Group numeric moves into this many ranges of equal width.
        game: The game or its name, in place of the one that the log's payoffs show.
        intended: The columns of the moves as they were intended, before noise.
        previous: The column of the other's previous move, after that of the player's own if any.
        payoffs: The column of each round's payoff, or one for each seat.
        costs: Whether lower payoffs are better. They are then negated.
        matching: How partners are assigned. By default it is inferred. With "partners" a match
            ends when the partner changes, with "strangers" each person's rounds are one match, and
            with "interleaved" each pair's rounds are.
        skip_conflicts: Whether to leave out, and count, the matches that have conflicting rows.
        shared_ids: Whether the same id in different sessions or files is the same person.

    Returns:
        The log. Its `notes` report every row and column of moves that was left out.

    Raises:
        InputError: If the source is malformed, or has two readings that no option decides.
    """
    if matching not in (None, *MATCHING_PROTOCOLS):
        raise make_unknown_name_error("matching", str(matching), MATCHING_PROTOCOLS)
    uses_row_order = isinstance(round, str) and round.lower() == "none"
    options = ReadOptions(
        actions=parse_column_list("actions", actions),
        players=parse_column_list("players", players),
        match=parse_column_list("match", match),
        round=() if uses_row_order else parse_column_list("round", round),
        intended=parse_column_list("intended", intended),
        previous=parse_column_list("previous", previous),
        payoffs=parse_column_list("payoffs", payoffs),
        state=parse_column_list("state", state),
        sequential=validate_bool("sequential", sequential),
        table=table,
        labels=parse_labels(labels),
        bins=None if bins is None else validate_int("bins", bins, 2, MAX_ACTIONS),
        matching=matching,
        costs=validate_bool("costs", costs),
        skip_conflicts=validate_bool("skip_conflicts", skip_conflicts),
        shared_ids=validate_bool("shared_ids", shared_ids),
        uses_row_order=uses_row_order,
    )
    conditions = parse_conditions(where)
    given_game = None if game is None else named_games.game(game)

    selection = select_play(read_sources(source, options), options, conditions)
    schema = selection.schema
    validate_unambiguous(selection.table, schema, options)
    rounds = pair_rows(selection, options)
    reject_mistyped_names(rounds, schema)
    rounds = apply_matching_protocol(rounds, schema, options)
    matches = segment_matches(rounds, schema, options)
    trajectories = list_trajectories(rounds, schema, matches, options.shared_ids)
    log = build_log(rounds, matches, trajectories, schema, options, given_game)
    notes = dict.fromkeys([*account_for_input(rounds, matches, schema), *log.notes])

    # Notes are repeated in reports, which must not disclose the files' directories.
    paths = selection.table.sources
    names = dict(zip(paths, get_relative_names(paths), strict=True))
    return replace(
        log,
        source=f"{format_list(names.values(), 2)}: {log.source}",
        notes=tuple(_shorten_paths(note, names) for note in notes),
    )


def _shorten_paths(note: str, names: dict[str, str]) -> str:
    for path in sorted(names, key=len, reverse=True):
        note = note.replace(path, names[path])
    return note
