"""From matches of cells to a `Log` of actions."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, zip_longest

import numpy as np

from counterplay.core.games import BaseGame, Labels
from counterplay.core.log import MISSING, Log
from counterplay.files.logs import game_mapping
from counterplay.files.logs.action_labels import LabeledMoves, SuspectMoveError, label_moves
from counterplay.files.logs.column import Column
from counterplay.files.logs.covariates import encode_covariates, list_covariate_candidates
from counterplay.files.logs.game_checks import (
    explain_varying_payoffs,
    find_payoff_contradiction,
    reject_mixed_games,
)
from counterplay.files.logs.general_payoffs import infer_general_game
from counterplay.files.logs.keys import count_codes
from counterplay.files.logs.match_segmentation import Matches
from counterplay.files.logs.options import ReadOptions
from counterplay.files.logs.payoff_inference import (
    InferredGame,
    JointMoves,
    PayoffColumns,
    assign_seat_actions,
    infer_game,
    make_unknown_game,
)
from counterplay.files.logs.rounds import Rounds
from counterplay.files.logs.schema import Schema
from counterplay.files.logs.skipped_rounds import ABSENT
from counterplay.files.logs.states import States, follow_game, read_states
from counterplay.files.logs.steps import Steps, TrajectoryLayout
from counterplay.files.logs.table import Table
from counterplay.files.logs.trajectories import Trajectories
from counterplay.files.logs.turn_taking import infer_turns, serialize_rounds
from counterplay.utils.arrays import Bools, Ints
from counterplay.utils.errors import InputError
from counterplay.utils.text_format import format_list

type _Actions = dict[tuple[int, str], Ints]
"""The action in each round, by index into `Rounds.seats` and by field in MOVE_FIELDS."""
type _Names = dict[str, str]
"""The final action for each label of one seat."""


def build_log(
    rounds: Rounds,
    matches: Matches,
    trajectories: Trajectories,
    schema: Schema,
    options: ReadOptions,
    game: BaseGame | None,
) -> Log:
    """Assemble the log, in the actions of `game` if it is given. Its `source` lacks the files."""
    table = matches.table
    if game and game.n_seats != len(rounds.seats):
        raise InputError(
            f"{table.title} has {len(rounds.seats)} seats, but {game.name} has {game.n_seats}"
        )
    is_match_swapped = np.zeros(len(matches.lengths), dtype=bool)
    if rounds.is_swapped is not None:
        is_match_swapped = rounds.is_swapped[matches.first_rounds]
    is_swapped = np.repeat(is_match_swapped, matches.lengths)
    covariate_names = list_covariate_candidates(table, schema, trajectories.columns)
    rows = _list_rows(rounds, matches, is_swapped) if schema.states or covariate_names else []
    steps, states, inferred, spellings = _read_play(
        rounds, matches, rows, is_swapped, schema, options, game
    )

    seats = trajectories.seat_indices ^ is_match_swapped[trajectories.match]
    order = np.lexsort((seats, trajectories.match))
    order = order[steps.count_turns()[seats[order], trajectories.match[order]] > 0]
    layout = TrajectoryLayout(steps, trajectories.match[order], seats[order])
    own = layout.gather_values(steps.realized)
    observations = layout.build_observations(states.labels, is_sequential=options.sequential)
    is_general = not steps.has_two_movers or steps.states or options.sequential
    log = Log(
        chosen=layout.gather_values(steps.intended) if steps.intended else own,
        own=own,
        other=observations.get_single_other(),
        lengths=layout.lengths,
        player=trajectories.player[order],
        seat=layout.seats,
        match=layout.match,
        actions=inferred.actions,
        game=inferred.game,
        named=not game or game.named,
        columns={name: values[order] for name, values in trajectories.columns.items()},
        spellings=spellings,
        source=schema.format_columns(inferred.payoff_columns, states.column),
        notes=(*table.notes, *trajectories.notes, *states.notes, *inferred.notes),
        observations=observations if is_general else None,
    )
    if not covariate_names:
        return log
    move_rows = layout.gather_values(steps.rows)
    return replace(log, covariates=encode_covariates(table, covariate_names, move_rows, log))


def _read_play(
    rounds: Rounds,
    matches: Matches,
    rows: list[Ints],
    is_swapped: Bools,
    schema: Schema,
    options: ReadOptions,
    game: BaseGame | None,
) -> tuple[Steps, States, InferredGame, dict[str, str]]:
    """Return the steps in their final actions, the states, the game, and `Log.spellings`."""
    table = matches.table
    labeled, actions = _label_rounds(rounds, matches, schema, options, game)
    steps = Steps(matches.lengths, *_arrange_moves(actions, is_swapped), rows)
    states = read_states(table, schema, steps, labeled.labels, options, game)
    steps = replace(steps, states=list(states.codes))
    if all("move" in seat.moves for seat in rounds.seats):
        steps = infer_turns(steps, game)
    if len(schema.seats) > 2 and not steps.is_active:
        _reject_empty_seats(rounds, matches, schema, steps)
    notes = filter(None, [labeled.bin_note, _format_missing_count(actions, rounds, steps)])

    candidates = _list_payoff_candidates(rounds, matches, is_swapped)
    inferred = _infer_payoffs(rounds, matches, labeled, steps, candidates, options, game)
    noun = table.get_role(schema.own.move or "").noun
    with _prefix_errors(table):
        inferred, names = _name_actions(inferred, noun, labeled.labels, steps, game, options)
        steps = _translate_moves(steps, labeled.labels, names, inferred.actions)
        if not game:
            inferred = _infer_general_payoffs(inferred, steps, states, candidates, options)
        if options.sequential and (steps.is_active or (game and game.has_turns)):
            steps = serialize_rounds(steps)
        if game and game.n_states > 1:
            steps, states = follow_game(steps, states, game)
    inferred = inferred._replace(notes=(*notes, *inferred.notes))
    return steps, states, inferred, _collect_spellings(labeled, names)


def _list_rows(rounds: Rounds, matches: Matches, is_swapped: Bools) -> list[Ints]:
    """Return the table's row for each of the game's seats in each round, or ABSENT."""
    rows = [np.append(seat.rows, np.int32(ABSENT))[matches.round_indices] for seat in rounds.seats]
    return _order_by_seat(rows, is_swapped)


def _reject_empty_seats(rounds: Rounds, matches: Matches, schema: Schema, steps: Steps) -> None:
    """In a row per round, a seat with no move in a whole match shows a smaller group."""
    for columns, moves in zip(schema.seats, steps.realized, strict=True):
        is_empty = (np.maximum.reduceat(moves, steps.starts) == MISSING) & (steps.lengths > 1)
        if is_empty.any():
            row = rounds.rows[matches.first_rounds[is_empty.argmax()]]
            raise InputError(
                f"{matches.table.format_location(row)}: this match has no move in {columns.move}, "
                "so the groups differ in size. Read one size at a time with --where"
            )


@contextmanager
def _prefix_errors(table: Table) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{table.title}: {error}") from None


def _take_rounds(column: Column, round_indices: Ints) -> Column:
    """Return the cells of `round_indices`, with an empty one for each ABSENT round."""
    return Column.from_parts([column, Column.from_constant("", 1)])[round_indices]


def _label_rounds(
    rounds: Rounds, matches: Matches, schema: Schema, options: ReadOptions, game: BaseGame | None
) -> tuple[LabeledMoves, _Actions]:
    table = rounds.table
    cells = {}
    for index, seat in enumerate(rounds.seats):
        for field, column in seat.moves.items():
            round_indices = matches.round_indices
            if field == "previous":  # a round is recorded in the next row, and the last in none
                round_indices = np.roll(round_indices, -1)
                round_indices[matches.lengths.cumsum() - 1] = ABSENT
            cells[index, field] = _take_rounds(column, round_indices)
    trusted = [label for labels in game.actions for label in labels] if game else []
    declared = [x for name in schema.move_columns for x in table.declared_levels.get(name, ())]
    try:
        with _prefix_errors(table):
            all_cells = Column.from_parts(list(cells.values()))
            labeled = label_moves(all_cells, options, trusted, declared)
    except SuspectMoveError as error:
        text, problem = error.args
        for name in schema.move_columns:
            table.reject_cells(table[name].is_equal(text), name, problem)
        raise InputError(f"{table.title}: a move is {text!r}, {problem}") from None
    return labeled, dict(zip(cells, np.split(labeled.actions, len(cells)), strict=True))


def _arrange_moves(actions: _Actions, is_swapped: Bools) -> tuple[list[Ints], list[Ints]]:
    """Return `Steps.realized` and `Steps.intended`."""
    seats = [_resolve_noise(actions, index) for index in sorted({index for index, _ in actions})]
    intended, realized = map(list, zip(*seats, strict=True))
    has_noise = any(first is not second for first, second in seats)
    realized = _order_by_seat(realized, is_swapped)
    return realized, _order_by_seat(intended, is_swapped) if has_noise else []


def _resolve_noise(actions: _Actions, index: int) -> tuple[Ints, Ints]:
    """Return the intended and realized moves. One that the next row recalls otherwise is noisy."""
    recorded = actions.get((index, "previous"))
    move = actions[index, "move"] if (index, "move") in actions else actions[index, "previous"]
    intended = actions.get((index, "intended"), move)
    if recorded is not None and ((recorded != move) & (recorded != MISSING)).any():
        return intended, recorded
    return intended, move


def _translate_moves(
    steps: Steps, labels: Labels, names: Sequence[_Names], actions: Sequence[Labels]
) -> Steps:
    """Convert the moves from indices into `labels` to indices into each seat's final `actions`."""
    lookups = []
    for seat in range(len(actions)):
        lookup = np.full(len(labels) + 1, MISSING, np.int16)  # MISSING indexes the last element
        for index, label in enumerate(labels):
            if label in names[seat]:
                lookup[index] = actions[seat].index(names[seat][label])
        lookups.append(lookup)
    realized, intended = (
        [lookups[seat][moves] for seat, moves in enumerate(stage)]
        for stage in (steps.realized, steps.intended)
    )
    return replace(steps, realized=realized, intended=intended)


def _collect_spellings(labeled: LabeledMoves, names: Sequence[_Names]) -> dict[str, str]:
    """Return the file's spelling of each action that has another name."""
    spellings = {
        name: labeled.spellings.get(label, label) for seat in names for label, name in seat.items()
    }
    return {name: text for name, text in spellings.items() if name != text}


def _order_by_seat(values: list[Ints], is_swapped: Bools) -> list[Ints]:
    if not is_swapped.any():
        return values
    first, second = values
    return [np.where(is_swapped, second, first), np.where(is_swapped, first, second)]


def _format_missing_count(actions: _Actions, rounds: Rounds, steps: Steps) -> str | None:
    # Under stranger matching, partners have matches of their own.
    indices = range(1 if rounds.follows_person else len(rounds.seats))
    missing = [actions[i, "move"] == MISSING for i in indices if (i, "move") in actions]
    if steps.is_active:
        missing = [np.equal(steps.realized, MISSING) & steps.is_active]
        missing.append(~np.any(steps.is_active, axis=0))  # whose turn it was is unknown
    count = sum(map(np.count_nonzero, missing))
    return f"Missing moves are treated as unknown: {count:,}." if count else None


def _list_used_labels(steps: Steps, labels: Labels, seat: int) -> Labels:
    stages = filter(None, (steps.realized, steps.intended))
    counts = sum(count_codes(stage[seat] + 1, len(labels) + 1)[1:] for stage in stages)
    return tuple(labels[action] for action in np.flatnonzero(counts))


def _infer_payoffs(
    rounds: Rounds,
    matches: Matches,
    labeled: LabeledMoves,
    steps: Steps,
    candidates: Sequence[PayoffColumns],
    options: ReadOptions,
    game: BaseGame | None,
) -> InferredGame:
    """Return the actions, and the one matrix game that the log's payoffs show, if they do."""
    table = matches.table
    if options.costs and not candidates:
        raise InputError(f"{table.title}: --costs needs columns of costs. Name them with --payoffs")
    if not steps.has_two_movers:
        used = [_list_used_labels(steps, labeled.labels, seat) for seat in range(steps.n_seats)]
        return InferredGame(assign_seat_actions(labeled.labels, used))
    rows = rounds.rows[matches.round_indices]
    joint_moves = JointMoves.from_moves(labeled.labels, steps.realized)
    if not steps.states:  # each state may have its own actions and payoffs
        reject_mixed_games(table, joint_moves, rows)
    with _prefix_errors(table):
        is_binned = labeled.bin_note is not None
        inferred = infer_game(joint_moves, candidates, is_binned=is_binned, are_costs=options.costs)
        if inferred.has_varying_payoffs and not (game or steps.states):
            note = explain_varying_payoffs(table, joint_moves, rows, candidates[0])
            return inferred._replace(notes=(note,)) if note else inferred
    return inferred


def _infer_general_payoffs(
    inferred: InferredGame,
    steps: Steps,
    states: States,
    candidates: Sequence[PayoffColumns],
    options: ReadOptions,
) -> InferredGame:
    """Return `inferred`, unless the payoffs need a general game. `steps` has the final actions."""
    if candidates and options.sequential:
        return make_unknown_game(inferred.actions, "a table cannot show the order of the moves")
    is_matrix = steps.has_two_movers and not (steps.states and inferred.has_varying_payoffs)
    if is_matrix or not candidates:
        return inferred
    inferred = infer_general_game(
        steps, inferred.actions, states.labels, candidates, are_costs=options.costs
    )
    if label := find_payoff_contradiction(inferred):
        raise _make_contradiction_error(inferred, label, options)
    return inferred


def _list_payoff_candidates(
    rounds: Rounds, matches: Matches, is_swapped: Bools
) -> list[PayoffColumns]:
    empty = Column.from_constant("", len(rounds))
    candidates = []
    for names in zip_longest(*(seat.payoffs for seat in rounds.seats)):
        cells = [
            _take_rounds(seat.payoffs[name] if name else empty, matches.round_indices)
            for seat, name in zip(rounds.seats, names, strict=True)
        ]
        if is_swapped.any():
            first, second = cells
            cells = [
                first.replace_where(is_swapped, second),
                second.replace_where(is_swapped, first),
            ]
        candidates.append(PayoffColumns(tuple(dict.fromkeys(filter(None, names))), cells))
    return candidates


def _name_actions(
    inferred: InferredGame,
    noun: str,
    labels: Labels,
    steps: Steps,
    game: BaseGame | None,
    options: ReadOptions,
) -> tuple[InferredGame, list[_Names]]:
    """Return the final actions, and for each seat the action that each label becomes."""
    all_labels = tuple(dict.fromkeys(chain.from_iterable(inferred.actions)))
    indicator_names = game_mapping.name_indicator_values(all_labels, noun)
    named = game_mapping.rename_actions(inferred, indicator_names) if indicator_names else inferred
    if label := find_payoff_contradiction(named):
        if not game:
            raise _make_contradiction_error(inferred, label, options)
        inferred = inferred._replace(game=None)
        named = named._replace(game=None)
    names = {label: label for label in all_labels}
    if indicator_names and not (inferred.game and inferred.cooperation):
        inferred = named
        names = indicator_names
    mappings = []
    if not game:
        inferred = game_mapping.order_actions(inferred)
        for actions in inferred.actions:
            mappings.append({label: name for label, name in names.items() if name in actions})
        return inferred, mappings
    for seat in range(game.n_seats):
        used = _list_used_labels(steps, labels, seat)
        used_names = tuple(names[label] for label in used)
        mapping = game_mapping.map_labels_to_game(inferred, game, seat, used_names)
        mappings.append({label: mapping[names[label]] for label in used})
    return InferredGame(game.actions, game, (), inferred.payoff_columns), mappings


def _make_contradiction_error(
    inferred: InferredGame, label: str, options: ReadOptions
) -> InputError:
    remedy = "leave out --costs" if options.costs else "add --costs"
    direction = "higher" if options.costs else "lower"
    return InputError(
        f"the payoffs in {format_list(inferred.payoff_columns)} make {label} cooperation, but the "
        f"labels say that it is defection. If {direction} is better, {remedy}. Otherwise correct "
        "--labels, or give the game with --game"
    )
