"""Division of a tournament's unplayed matches into tasks that any worker can run."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from time import monotonic

import numpy as np

from counterplay.core.group_loop import iter_step_blocks
from counterplay.core.match import (
    BLOCK_ROUNDS,
    MatchRules,
    run_rounds,
    start_group_players,
    start_players,
)
from counterplay.core.player import Playable
from counterplay.models.machine import Machine
from counterplay.models.model import Model
from counterplay.tournaments.batch_kernel import (
    PackedMachines,
    add_payoffs,
    count_joint_actions,
    flush_mean_payoffs,
    pack_machines,
    play_packed_batch,
)
from counterplay.tournaments.pickled_value import PickledValue
from counterplay.tournaments.schedule import (
    BatchResult,
    MatchBatch,
    MatchFailure,
    MatchHistory,
    TournamentSchedule,
)
from counterplay.utils.arrays import Bools, Floats, Ints
from counterplay.utils.errors import InputError, PlayerError

type BatchTask = Callable[[], BatchResult]
type _MatchResult = tuple[int, Floats, MatchHistory | None]
"""A match's length, its mean payoffs and, with `keep_moves`, its rounds."""

# A packed batch cannot be interrupted, so these keep it to about a tenth of a second.
_MAX_PACKED_ROUNDS = 2**24
_MAX_PACKED_MATCHES = 2**16
_MAX_SEQUENTIAL_MATCHES = 256  # enough to amortize the cost of sending a task
_BATCHES_PER_WORKER = 4  # balances the load when matches differ in cost
_BATCH_TIMEOUT_SECONDS = 1.0  # a batch then returns early, so each slow match is checkpointed
_CHUNK_ROUNDS = 16 * BLOCK_ROUNDS  # bounds the memory of a match whose moves are not kept


class BatchFactory:
    """Creates *packed* tasks for pairs of models, and *sequential* tasks for all other groups.

    A packed task runs in the batch kernel. A sequential one starts each match from Python, as
    every task does if `keep_moves` is set or the game is not a matrix game.
    """

    def __init__(
        self,
        strategies: Sequence[Playable],
        schedule: TournamentSchedule,
        rules: MatchRules,
        keep_moves: bool,
    ) -> None:
        self._schedule = schedule
        self._keep_moves = keep_moves
        self._rules = PickledValue(rules, "the game")
        self._strategies = list(map(PickledValue, strategies, schedule.roster, strict=True))
        can_pack = rules.game.is_matrix_game and not keep_moves
        models = {
            index: strategy
            for index, strategy in enumerate(strategies)
            if isinstance(strategy, Model) and can_pack
        }
        is_model = np.isin(np.arange(len(strategies)), list(models))
        self._is_packed = is_model[schedule.groups[:, 0]] & is_model[schedule.groups[:, 1]]
        self._packed_indices = np.zeros((2, len(strategies)), dtype=np.int32)
        machines = [self._pack_seat(models, seat) for seat in (0, 1) if self._is_packed.any()]
        self._machines = PickledValue(machines, "the machines")

    def _pack_seat(self, models: Mapping[int, Model], seat: int) -> PackedMachines:
        """Pack the models that play in `seat`, and record their indices in `_packed_indices`."""
        game = self._rules.value.game
        view = game.get_view(seat)
        # A machine is the same in both seats of a symmetric game, so it is converted only once.
        machine_view = game.get_view(0) if game.symmetric else view
        roster_indices = np.flatnonzero(np.bincount(self._schedule.groups[self._is_packed, seat]))
        self._packed_indices[seat, roster_indices] = np.arange(len(roster_indices))
        machines = []
        for index in roster_indices.tolist():
            model = models[index]
            machines.append(model.to_machine(machine_view if isinstance(model, Machine) else view))
        return pack_machines(machines)

    def pickle_strategies(self) -> list[bytes]:
        """Pickle the strategies of sequential tasks now, raising InputError if one cannot be."""
        roster_indices = np.unique(self._schedule.groups[~self._is_packed])
        return [self._strategies[index].payload for index in roster_indices]

    def iter_packed_tasks(self, rounds: Ints, n_workers: int) -> Iterator[BatchTask]:
        """Yield tasks for the packed matches whose `rounds`, shape (n_matches,), is 0."""
        expected_rounds = self._rules.value.expected_rounds
        max_size = min(_MAX_PACKED_MATCHES, math.ceil(_MAX_PACKED_ROUNDS / expected_rounds))
        for batch in self._iter_batches(self._is_packed, rounds, max_size, n_workers):
            columns = [self._packed_indices[seat][batch.groups[:, seat]] for seat in (0, 1)]
            packed_batch = batch._replace(groups=np.column_stack(columns))
            yield partial(_run_packed_task, self._machines, self._rules, packed_batch)

    def iter_sequential_tasks(self, rounds: Ints, n_workers: int) -> Iterator[BatchTask]:
        """Yield tasks for the other matches whose `rounds`, shape (n_matches,), is 0."""
        is_sequential = ~self._is_packed
        for batch in self._iter_batches(is_sequential, rounds, _MAX_SEQUENTIAL_MATCHES, n_workers):
            roster_indices = np.unique(batch.groups).tolist()
            strategies = {index: self._strategies[index] for index in roster_indices}
            yield partial(_run_sequential_task, strategies, self._rules, batch, self._keep_moves)

    def _iter_batches(
        self, group_mask: Bools, rounds: Ints, max_size: int, n_workers: int
    ) -> Iterator[MatchBatch]:
        is_selected = group_mask.repeat(self._schedule.matches_per_group)
        unplayed = np.flatnonzero(is_selected & (rounds == 0))
        size = min(max_size, len(unplayed) // (_BATCHES_PER_WORKER * n_workers) + 1)
        for start in range(0, len(unplayed), size):
            yield self._schedule.make_batch(unplayed[start : start + size])


def _run_packed_task(
    machines: PickledValue[list[PackedMachines]], rules: PickledValue[MatchRules], batch: MatchBatch
) -> BatchResult:
    return play_packed_batch(machines.value, rules.value, batch)


def _run_sequential_task(
    strategies: Mapping[int, PickledValue[Playable]],
    rules: PickledValue[MatchRules],
    batch: MatchBatch,
    keep_moves: bool,
) -> BatchResult:
    """Play the matches of `batch` in order, until one fails or the batch times out."""
    rounds = np.zeros(len(batch.seeds), np.int64)
    payoffs = np.empty(batch.groups.shape)
    histories = []
    failure = None
    deadline = monotonic() + _BATCH_TIMEOUT_SECONDS
    seeds = batch.seeds.tolist()
    play_match = _play_matrix_match if rules.value.game.is_matrix_game else _play_group_match
    for i, group in enumerate(batch.groups.tolist()):
        try:
            members = [strategies[index].value for index in group]
            rounds[i], payoffs[i], history = play_match(members, rules.value, seeds[i], keep_moves)
        except (InputError, PlayerError) as error:
            failure = MatchFailure(int(batch.match_indices[i]), error)
            break
        if history:
            histories.append(history)
        if monotonic() > deadline:
            break
    played = rounds > 0
    return BatchResult(
        batch.match_indices[played], rounds[played], payoffs[played], tuple(histories), failure
    )


def _play_matrix_match(
    strategies: Sequence[Playable], rules: MatchRules, seed: int, keep_moves: bool
) -> _MatchResult:
    a, b = strategies
    length = rules.draw_length(seed)
    counts = np.zeros(rules.game.payoffs.shape[1:], dtype=np.int64)
    chunks: list[Ints] = []
    with start_players(a, b, rules.game, seed, rules.noise, *rules.disclosed_horizon) as players:
        for start in range(0, length, _CHUNK_ROUNDS):
            moves = np.empty((min(_CHUNK_ROUNDS, length - start), 2), dtype=np.int16)
            run_rounds(*players, moves, rules.noise, seed, start)
            count_joint_actions(moves, counts)
            if keep_moves:
                chunks.append(moves)
    mean_payoffs = np.empty(2)
    flush_mean_payoffs(counts, np.array(rules.game.payoffs), length, mean_payoffs)
    return length, mean_payoffs, MatchHistory(np.concatenate(chunks), None) if chunks else None


def _play_group_match(
    strategies: Sequence[Playable], rules: MatchRules, seed: int, keep_moves: bool
) -> _MatchResult:
    game = rules.game
    length = rules.draw_length(seed)
    totals = np.zeros(game.n_seats)
    blocks = []
    with start_group_players(strategies, rules, seed) as players:
        for moves, states in iter_step_blocks(players, game, length, rules.noise, seed):
            add_payoffs(game.tables, states, moves, totals)
            if keep_moves:
                blocks.append((moves, states))
    history = MatchHistory(*map(np.concatenate, zip(*blocks, strict=True))) if blocks else None
    return length, totals / length, history
