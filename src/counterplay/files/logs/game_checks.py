"""Refusals of logs whose moves or payoffs contradict the reading of a single game."""

import re

import numpy as np

from counterplay.core.games import COOPERATE_LABELS, DEFECT_LABELS, BaseGame
from counterplay.files.logs.action_labels import NUMERIC_LABEL
from counterplay.files.logs.column import PREVIEW_ROWS
from counterplay.files.logs.keys import is_function_of
from counterplay.files.logs.payoff_inference import (
    InferredGame,
    JointMoves,
    PayoffColumns,
    infer_game,
    is_same_ordinal_game,
)
from counterplay.files.logs.table import Table
from counterplay.utils.arrays import Bools, Ints
from counterplay.utils.errors import InputError
from counterplay.utils.name_matching import normalize_name
from counterplay.utils.text_format import format_list

# These words only test the direction of the payoffs. They never assign cooperation.
_COOPERATIVE_WORDS = COOPERATE_LABELS | {"silent", "silence", "quiet", "deny", "split", "share"}
_DEFECTING_WORDS = DEFECT_LABELS | {"confess", "betray", "testify", "snitch", "steal", "cheat"}
_NEUTRAL_VERB = re.compile(r"^(stay|remain|keep)[ _-]*")
_MAX_SEPARATED_GAMES = 20
"""A column with more values than this is not tested for separating games."""
_MIN_OUTCOMES = 3
"""Fewer joint moves than this may be a convention within one game, and not a game."""


def find_payoff_contradiction(inferred: InferredGame) -> str | None:
    """Return the defecting label that the payoffs make cooperation, if there is one."""
    if not inferred.game or not inferred.cooperation:
        return None
    labels = inferred.actions[0]
    action = inferred.cooperation[0]
    is_contradicted = (
        labels[action].casefold() in _DEFECTING_WORDS
        or _NEUTRAL_VERB.sub("", labels[1 - action].casefold()) in _COOPERATIVE_WORDS
    )
    return labels[action] if is_contradicted else None


def reject_mixed_games(table: Table, moves: JointMoves, rows: Ints) -> None:
    """Refuse a log whose rounds fall into games with different actions.

    `rows` holds the table's row for each round of `moves`.
    """
    is_played = moves.counts[1:, 1:] > 0
    components = _label_components(is_played)
    action_sets = [np.flatnonzero(components == component) for component in np.unique(components)]
    games = [actions for actions in action_sets if _is_game(is_played[np.ix_(actions, actions)])]
    name_columns = [n for n in table.find_columns("condition") if table.get_role(n).noun == "game"]
    # Separate ranges of prices may be two phases of one game.
    has_words = not all(map(NUMERIC_LABEL.fullmatch, moves.labels))
    if not (name_columns or (has_words and len(games) > 1)):
        return
    actions = np.stack(np.divmod(moves.cells, len(moves.labels) + 1)) - 1
    is_complete = (actions >= 0).all(axis=0)
    actions = actions[:, is_complete]
    rows = rows[is_complete]
    if len(games) > 1:
        separating = _find_separating_columns(table, rows, components[actions[0]])
        named = [name for name in separating if name in name_columns]
        if has_words or named:
            name = next(iter(named + separating), None)
            raise _make_mixed_games_error(table, moves, games, name, rows[0])
    for name in name_columns if has_words else ():  # games that share some of their actions
        is_used = np.zeros((table[name].n_distinct, len(moves.labels)), dtype=bool)
        is_used[table[name].ids[rows], actions] = True
        is_used = np.unique(is_used[is_used.sum(axis=1) > 1], axis=0)
        if len(is_used) > 1 and not is_used.all(axis=1).any():
            games = list(map(np.flatnonzero, is_used))
            raise _make_mixed_games_error(table, moves, games, name, rows[0])


def explain_varying_payoffs(
    table: Table, moves: JointMoves, rows: Ints, payoffs: PayoffColumns
) -> str | None:
    """Return a note that names the column on which `payoffs` depend besides the moves, if any.

    Raises:
        InputError: That column names the game, and the games rank their outcomes differently.
    """
    for name in _list_condition_columns(table):
        games = _infer_game_by_value(moves, payoffs, table[name].ids[rows])
        if not games:
            continue
        example = f"--where '{name}={table[name].get_text(rows[0])}'"
        is_one_game = all(is_same_ordinal_game(games[0], game) for game in games)
        if _names_game(table, name) and not is_one_game:
            raise InputError(
                f"the rows hold more than one game, with different payoffs for each {name}. Read "
                f"one at a time, as in {example}, or pool them with --game"
            )
        return f"The payoffs differ from one {name} to another. Read one game with {example}."
    return None


def _names_game(table: Table, name: str) -> bool:
    return "game" in normalize_name(name) and not table[name].levels.is_integer().all()


def _list_condition_columns(table: Table) -> list[str]:
    """Return the columns that could tell games apart: names of games, then fewest values first."""
    names = [
        name
        for name in table.content_columns
        if table.get_role(name).kind not in ("move", "payoff", "cost", "round", "player")
        and table[name][:PREVIEW_ROWS].n_distinct <= _MAX_SEPARATED_GAMES
        and 1 < table[name].n_distinct <= _MAX_SEPARATED_GAMES
    ]
    return sorted(names, key=lambda name: (not _names_game(table, name), table[name].n_distinct))


def _infer_game_by_value(moves: JointMoves, payoffs: PayoffColumns, values: Ints) -> list[BaseGame]:
    """Return the games of the rounds with each of `values`, or none if payoffs vary within one."""
    games = []
    for value in np.unique(values):
        mask = values == value
        part = payoffs._replace(cells=[cells[mask] for cells in payoffs.cells])
        inferred = infer_game(moves.select_rounds(mask), [part], is_binned=False, are_costs=False)
        if inferred.has_varying_payoffs:
            return []
        if inferred.game:
            games.append(inferred.game)
    return games


def _is_game(is_played: Bools) -> bool:
    """Return whether both seats have a choice among the joint moves `is_played`."""
    has_choices = all(np.count_nonzero(is_played.any(axis=seat)) > 1 for seat in (0, 1))
    return has_choices and int(is_played.sum()) >= _MIN_OUTCOMES


def _find_separating_columns(table: Table, rows: Ints, game_indices: Ints) -> list[str]:
    """Return the columns that determine the game of each of `rows`, fewest values first."""
    names = sorted(
        table.content_columns,
        key=lambda name: (table[name].n_distinct, table.get_role(name).kind == "match"),
    )
    return [
        name
        for name in names
        if table.get_role(name).kind not in ("move", "payoff")
        and table[name].n_distinct * _MIN_OUTCOMES <= len(rows)
        and is_function_of(game_indices, table[name].ids[rows])
    ]


def _label_components(is_played: Bools) -> Ints:
    """Return the lowest action that each action is connected to by the joint moves `is_played`."""
    is_connected = is_played | is_played.T | np.eye(len(is_played), dtype=bool)
    for _ in range(len(is_played).bit_length()):
        is_connected = is_connected @ is_connected
    return is_connected.argmax(axis=1)


def _make_mixed_games_error(
    table: Table, moves: JointMoves, action_sets: list[Ints], name: str | None, row: int
) -> InputError:
    games = " and with ".join(
        format_list((moves.labels[a] for a in actions), 6) for actions in action_sets[:3]
    )
    example = f", as in --where '{name}={table[name].get_text(row)}'" if name else " with --where"
    return InputError(
        f"{table.title}: the rows hold more than one game, with the moves {games}. Read one at a "
        f"time{example}, or say which moves are the same with --labels"
    )
