"""The state that the players saw before they moved: from a column, or from the rules of a game."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from counterplay.core.games import BaseGame, Labels
from counterplay.core.log import MISSING
from counterplay.files.logs.column import Column
from counterplay.files.logs.game_mapping import match_by_spelling_or_value
from counterplay.files.logs.keys import count_distinct, is_determined_by, is_function_of
from counterplay.files.logs.options import ReadOptions
from counterplay.files.logs.schema import Schema
from counterplay.files.logs.steps import Steps
from counterplay.files.logs.table import Table
from counterplay.utils.arrays import Floats, Ints, combine_keys
from counterplay.utils.errors import InputError
from counterplay.utils.name_matching import normalize_name
from counterplay.utils.text_format import format_count, format_list

_MAX_STATES = 1000
_BINNED_STATES = 100
"""More numbers than `_MAX_STATES` are grouped into this many quantiles."""
_MAX_BLANK_SHARE = 0.2
"""A column that is blank beside a larger share of the moves is not a state."""
_MIN_RECALLED_OUTCOMES = 4
"""With fewer, a real state often coincides with the previous joint move."""
_ORDERED_WORDS = ("low", "poor", "bad", "medium", "mid", "normal", "high", "rich", "good")
_STATUS_WORDS = frozenset(
    [
        "ok",
        "valid",
        "invalid",
        "error",
        "failed",
        "success",
        "timeout",
        "pending",
        "waiting",
        "started",
        "running",
        "active",
        "inactive",
        "playing",
        "ongoing",
        "inprogress",
        "done",
        "finished",
        "ended",
        "over",
        "gameover",
        "complete",
        "completed",
    ]
)


class States(NamedTuple):
    column: str | None = None
    codes: Sequence[Ints] = ()
    """See `Steps.states`."""
    labels: Labels = ("0",)
    notes: tuple[str, ...] = ()


def read_states(
    table: Table,
    schema: Schema,
    steps: Steps,
    action_labels: Labels,
    options: ReadOptions,
    game: BaseGame | None,
) -> States:
    """Return the states in the candidate column that an option, `game` or the values confirm."""
    game = game if game and game.n_states > 1 else None
    confirmed = []
    notes = []
    for name in schema.states:
        states = _encode_states(table, name, steps, options)
        if states is None:
            continue
        if not (options.state or game):
            if _is_constant_in_matches(states, steps):  # such as a state of the USA
                continue
            if reason := _find_objection(states, steps, action_labels):
                notes.append(
                    f"The column {name} is not taken for the state: {reason}. --state can name it."
                )
                continue
        confirmed.append(states)
    if not confirmed:
        return States(notes=tuple(notes))
    if len(confirmed) > 1:
        raise InputError(
            f"{table.title}: the state could be in {format_list(s.column for s in confirmed)}. "
            "Choose with --state, or use --state none"
        )
    states = confirmed[0]._replace(notes=(*notes, *confirmed[0].notes))
    if game:
        return _map_to_game(table, states, game)
    if len(states.labels) > _MAX_STATES:
        raise InputError(
            f"{table.title}: {states.column} has {len(states.labels):,} values that are not "
            f"numbers, and the limit is {_MAX_STATES:,} states. Name another column with --state"
        )
    return states if len(states.labels) > 1 else States(notes=tuple(notes))


def _encode_states(table: Table, name: str, steps: Steps, options: ReadOptions) -> States | None:
    """Return the states in column `name`, or None if it is too often blank."""
    cells = Column.from_parts([table[name], Column.from_constant("", 1)])[np.ravel(steps.rows)]
    is_known = ~cells.is_unidentified()
    is_lacking = ~is_known & (np.ravel(steps.realized) != MISSING)
    if not is_known.any() or is_lacking.mean() > _MAX_BLANK_SHARE:
        if options.state:
            raise InputError(
                f"{table.title}: {name} is blank beside {is_lacking.mean():.0%} of the moves. Fill "
                "it in, or name another column with --state"
            )
        return None
    cells = cells[is_known]
    notes = []
    numbers = cells.to_numbers()
    if np.isnan(numbers).any():
        known_codes, labels = _encode_words(cells, table.declared_levels.get(name, _ORDERED_WORDS))
    else:
        if (distinct_count := len(np.unique(numbers))) > _MAX_STATES:
            numbers = _round_to_quantiles(numbers)
            notes.append(
                f"The {distinct_count:,} values of {name} are grouped into ranges of equal "
                "frequency, each named by its median."
            )
        known_codes, labels = _encode_numbers(numbers)
    if is_lacking.any():
        notes.append(
            f"{name} is blank beside {format_count(int(is_lacking.sum()), 'move')}, where the "
            "round's state, or else the nearest earlier one, is used."
        )
    codes = np.full(len(is_known), MISSING, dtype=np.int32)
    codes[is_known] = known_codes
    return States(name, _fill_states(codes.reshape(steps.n_seats, -1), steps), labels, tuple(notes))


def _encode_words(cells: Column, declared_levels: Labels) -> tuple[Ints, Labels]:
    """Return codes and labels, in the order of `declared_levels` and then alphabetically."""
    ranks = {level.casefold(): rank for rank, level in enumerate(declared_levels)}
    texts = cells.level_texts
    order = np.argsort([ranks.get(text.casefold(), len(ranks)) for text in texts], kind="stable")
    return np.argsort(order)[cells.ids], tuple(texts[index] for index in order)


def _round_to_quantiles(numbers: Floats) -> Floats:
    # The even quantiles are the edges of the ranges, and the odd ones their medians.
    quantiles = np.quantile(numbers, np.linspace(0, 1, 2 * _BINNED_STATES + 1), method="lower")
    return quantiles[1::2][np.searchsorted(quantiles[2:-1:2], numbers)]


def _encode_numbers(numbers: Floats) -> tuple[Ints, Labels]:
    """Return codes and ascending labels. Numbers that differ by a rounding error share one."""
    levels, codes = np.unique(numbers, return_inverse=True)
    texts = Column.from_values(f"{level + 0:.12g}" for level in levels)  # + 0 turns -0 to 0
    return texts.ids[codes], tuple(texts.level_texts)


def _fill_states(codes: Ints, steps: Steps) -> list[Ints]:
    """Replace MISSING by another seat's state, or else by the match's previous or first one."""
    shared = codes.max(axis=0)
    known = np.flatnonzero(shared != MISSING)
    if len(known) < len(shared):
        indices = np.arange(len(shared))
        latest = np.searchsorted(known, indices, side="right") - 1
        is_opening = (latest < 0) | (known[latest] < indices - steps.positions)
        shared = shared[known.take(latest + is_opening, mode="clip")]
    return list(np.where(codes == MISSING, shared, codes))


def _is_constant_in_matches(states: States, steps: Steps) -> bool:
    is_continued = steps.positions[1:] > 0
    return not np.diff(states.codes)[:, is_continued].any()


def _find_objection(states: States, steps: Steps, action_labels: Labels) -> str | None:
    """Return why a column with a usual name for the state is something else, if it is."""
    codes = states.codes[0]
    if all(normalize_name(label) in _STATUS_WORDS for label in states.labels):
        return "it holds a status"
    if np.not_equal(states.codes, codes).any():
        return "it differs between the players of a round"
    is_continued = steps.positions > 0
    is_last = ~np.roll(is_continued, -1)
    if is_determined_by(codes, is_last.astype(np.int8)):
        return "it only marks the last round"
    is_numeric = not np.isnan(Column.from_values(states.labels).to_numbers()).any()
    if not is_numeric and len(states.labels) > max(len(codes) // 2, _BINNED_STATES):
        return "it has a new text in most rounds"
    if len(states.labels) > 2 and (np.diff(codes)[is_continued[1:]] == 1).all():
        return "it counts the rounds"
    moves = np.array(steps.realized)
    is_complete = (moves != MISSING).all(axis=0)
    if is_complete.mean() < 1 - _MAX_BLANK_SHARE:  # with turns, the last move is part of the state
        return None
    # Moves that follow the state may reveal it too, but then one seat's moves do so alone.
    now = codes[is_complete]
    if is_determined_by(now, combine_keys(*moves[:, is_complete])) and not any(
        is_function_of(now, seat_moves) for seat_moves in moves[:, is_complete]
    ):
        return "it is a result of the same round's moves"
    previous = np.flatnonzero(is_complete[:-1] & is_continued[1:])
    if _recalls_moves(states, codes[previous + 1], moves[:, previous], action_labels):
        return "it repeats the previous round's moves"
    return None


def _recalls_moves(states: States, codes: Ints, moves: Ints, action_labels: Labels) -> bool:
    """Return whether `codes` only spell or number the previous `moves`, (n_seats, n_steps)."""
    joint_moves = combine_keys(*moves)
    if not is_determined_by(codes, joint_moves):
        return False
    if count_distinct(codes) == count_distinct(joint_moves) >= _MIN_RECALLED_OUTCOMES:
        return True
    letters = set(normalize_name("".join(action_labels)))
    is_spelled = all(
        set(normalize_name(states.labels[code])) <= letters for code in np.unique(codes)
    )
    return is_spelled and any(is_function_of(seat_moves, codes) for seat_moves in moves)


def _map_to_game(table: Table, states: States, game: BaseGame) -> States:
    mapping = match_by_spelling_or_value(states.labels, game.states)
    if unknown := [label for label in states.labels if label not in mapping]:
        raise InputError(
            f"{table.title}: {states.column} has the values {format_list(unknown)}, but the states "
            f"of {game.name} are {format_list(game.states)}. Rename them, or name another column "
            "with --state"
        )
    indices = {label: index for index, label in enumerate(game.states)}
    lookup = np.array([indices[mapping[label]] for label in states.labels], dtype=np.int32)
    return states._replace(codes=[lookup[codes] for codes in states.codes], labels=game.states)


def follow_game(steps: Steps, states: States, game: BaseGame) -> tuple[Steps, States]:
    """Return `steps` with the states and turns of `game`, which has several states.

    Raises:
        InputError: A seat moves out of turn, or no column gives states that are random.
    """
    if not steps.states:
        note = f"No column holds the state, so it is derived from the moves, by {game.name}."
        states = States(labels=game.states, notes=(*states.notes, note))
        steps = replace(steps, states=[_replay_states(steps, game)] * steps.n_seats)
    if not game.has_turns:
        return steps, states
    is_active = game.tables.active[steps.states[0]].T
    out_of_turn = np.argwhere((np.not_equal(steps.realized, MISSING) & ~is_active).T)
    if len(out_of_turn):
        step, seat = out_of_turn[0]
        match = np.searchsorted(steps.starts, step, side="right")
        raise InputError(
            f"in match {match}, seat {seat} moves in the state "
            f"{game.states[steps.states[0][step]]!r}, in which {game.name} gives it no turn. If a "
            "row holds several turns, use --sequential"
        )
    return replace(steps, is_active=list(is_active)), states


def _replay_states(steps: Steps, game: BaseGame) -> Ints:
    """Return the state of each step, starting each match in the likeliest first state."""
    tables = game.tables
    if (tables.chances.max(axis=-1) < 1).any():
        raise InputError(f"the states of {game.name} are random. Name their column with --state")
    successors = np.take_along_axis(tables.successors, tables.chances.argmax(-1)[..., None], -1)
    outcomes = tables.compute_outcomes(np.transpose(steps.realized)) % successors.shape[1]
    first_state = int(tables.initial.argmax())
    codes = []
    state = first_state
    for position, outcome in zip(steps.positions.tolist(), outcomes.tolist(), strict=True):
        state = state if position else first_state
        codes.append(state)
        state = successors.item(state, outcome, 0)
    return np.array(codes, dtype=np.int32)
