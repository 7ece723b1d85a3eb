"""A compiled kernel that plays thousands of matches between machines in one call.

Starting a match from Python costs as much as thousands of rounds. The machines' tables are
therefore concatenated, and the kernel slices each pair's states from them and runs `play`'s loop.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from counterplay._jit import jit_inline
from counterplay.core.game_tables import GameTables
from counterplay.core.group_player import combine_codes, combine_other_moves, get_payoff
from counterplay.core.match import (
    BLOCK_ROUNDS,
    MatchRules,
    draw_geometric_length,
    play_rounds,
)
from counterplay.core.noise import draw_round_randomness
from counterplay.core.rng import compute_cdf, derive_seat_stream, draw_uniform, sample_categorical
from counterplay.models.machine import Machine
from counterplay.models.runtime import MachineState
from counterplay.tournaments.schedule import BatchResult, MatchBatch
from counterplay.utils.arrays import Bools, Floats, Ints


class PackedMachines(NamedTuple):
    """The tables of the `MachineState` of many machines, concatenated.

    Attributes:
        layout: For each machine, its first state, its first edge, its three strides and its
            number of branches, shape (n_machines + 1, 6). The last row holds the two totals.
        is_deterministic: Shape (n_machines,).
    """

    initial_cdfs: Floats
    deterministic_actions: Ints
    action_cdfs: Floats
    successors: NDArray[np.uint32]
    transition_cdfs: Floats
    layout: Ints
    is_deterministic: Bools


class _KernelBuffers(NamedTuple):
    draws: Floats
    noise_offsets: Ints
    moves: Ints
    counts: Ints
    current_states: NDArray[np.uint32]
    last_draws: Floats


def pack_machines(machines: Sequence[Machine]) -> PackedMachines:
    """Concatenate the tables of `machines`, which must all have the same actions."""
    states = [machine.player_state for machine in machines]
    sizes = [(len(state.fixed_actions), len(state.successors)) for state in states]
    layout = np.zeros((len(states) + 1, 6), dtype=np.int64)
    layout[1:, :2] = np.cumsum(sizes, axis=0)
    layout[:-1, 2:] = [(*state.strides, state.n_branches) for state in states]
    return PackedMachines(
        initial_cdfs=np.concatenate([compute_cdf(machine.opening) for machine in machines]),
        deterministic_actions=np.concatenate([state.fixed_actions for state in states]),
        action_cdfs=np.concatenate([state.outputs for state in states]),
        successors=np.concatenate([state.successors for state in states]),
        transition_cdfs=np.concatenate([state.chances for state in states]),
        layout=layout,
        is_deterministic=np.array([machine.is_deterministic for machine in machines]),
    )


def play_packed_batch(
    machines: Sequence[PackedMachines], rules: MatchRules, batch: MatchBatch
) -> BatchResult:
    """Play `batch`, whose `groups[:, seat]` are indices into `machines[seat]`."""
    rounds = np.empty(len(batch.seeds), np.int64)
    mean_payoffs = np.empty((len(batch.seeds), 2))
    buffers = _KernelBuffers(
        draws=np.zeros(2 * BLOCK_ROUNDS),
        noise_offsets=np.zeros(2 * BLOCK_ROUNDS, np.int16),
        moves=np.empty((BLOCK_ROUNDS, 2), np.int16),
        counts=np.zeros(rules.game.payoffs.shape[1:], np.int64),
        current_states=np.zeros(2, np.uint32),
        last_draws=np.zeros(2),
    )
    _play_matches(
        machines[0],
        machines[1],
        batch.groups,
        batch.seeds,
        np.array(rules.game.payoffs),  # a read-only array would be another specialization
        rules.max_rounds,
        rules.noise,
        rules.stop,
        buffers,
        rounds,
        mean_payoffs,
    )
    return BatchResult(batch.match_indices, rounds, mean_payoffs)


# Not jit_kernel, which would release the slices that `_start_machine` never reference-counted.
@jit_inline
def _play_matches(
    first_machines: PackedMachines,
    second_machines: PackedMachines,
    pairs: Ints,
    seeds: Ints,
    payoffs: Floats,
    max_rounds: int,
    noise: float,
    stop: float,
    buffers: _KernelBuffers,
    rounds: Ints,
    mean_payoffs: Floats,
) -> None:
    shape = payoffs.shape[1], payoffs.shape[2]
    draws, noise_offsets, moves, counts, current_states, last_draws = buffers
    for match in range(len(seeds)):
        i = pairs[match, 0]
        j = pairs[match, 1]
        seed = seeds[match]
        length = draw_geometric_length(seed, stop, max_rounds) if stop else max_rounds
        rounds[match] = length
        is_random = noise > 0 or not (
            first_machines.is_deterministic[i] and second_machines.is_deterministic[j]
        )
        is_repetition = match > 0 and i == pairs[match - 1, 0] and j == pairs[match - 1, 1]
        if is_repetition and not is_random and not stop:
            mean_payoffs[match, 0] = mean_payoffs[match - 1, 0]
            mean_payoffs[match, 1] = mean_payoffs[match - 1, 1]
            continue
        first = _start_machine(
            first_machines, i, derive_seat_stream(seed, 0), current_states[:1], last_draws[:1]
        )
        second = _start_machine(
            second_machines, j, derive_seat_stream(seed, 1), current_states[1:], last_draws[1:]
        )
        for start in range(0, length, BLOCK_ROUNDS):
            size = min(BLOCK_ROUNDS, length - start)
            if is_random:
                draw_round_randomness(
                    seed, start, noise, shape, draws[: 2 * size], noise_offsets[: 2 * size]
                )
            play_rounds(first, second, shape, draws, noise_offsets, moves[:size])
            count_joint_actions(moves[:size], counts)
        flush_mean_payoffs(counts, payoffs, length, mean_payoffs[match])


@jit_inline
def _start_machine(
    machines: PackedMachines,
    index: int,
    seed: int,
    current_state: NDArray[np.uint32],
    last_draw: Floats,
) -> MachineState:
    """Return the state of a new player of one machine, as `Machine.create_player` does."""
    layout = machines.layout[index]
    next_layout = machines.layout[index + 1]
    states = slice(layout[0], next_layout[0])
    edges = slice(layout[1], next_layout[1])
    current_state[0] = sample_categorical(machines.initial_cdfs[states], draw_uniform(seed, 0))
    return MachineState(
        machines.deterministic_actions[states],
        machines.action_cdfs[states],
        machines.successors[edges],
        machines.transition_cdfs[edges],
        (layout[2], layout[3], layout[4]),
        layout[5],
        current_state,
        last_draw,
    )


@jit_inline
def count_joint_actions(moves: Ints, counts: Ints) -> None:
    """Add `moves`, shape (n_rounds, 2), to `counts[seat 0's action, seat 1's action]`."""
    for t in range(len(moves)):
        counts[np.uint16(moves[t, 0]), np.uint16(moves[t, 1])] += 1


@jit_inline
def flush_mean_payoffs(counts: Ints, payoffs: Floats, length: int, mean_payoffs: Floats) -> None:
    """Convert a match's joint action `counts` to `mean_payoffs`, shape (2,), and zero them."""
    first_total = 0.0
    second_total = 0.0
    for i in range(counts.shape[0]):
        for j in range(counts.shape[1]):
            first_total += counts[i, j] * payoffs[0, i, j]
            second_total += counts[i, j] * payoffs[1, i, j]
            counts[i, j] = 0
    mean_payoffs[0] = first_total / length
    mean_payoffs[1] = second_total / length


@jit_inline
def add_payoffs(game: GameTables, states: Ints, moves: Ints, totals: Floats) -> None:
    """Add the payoffs of `moves`, shape (n_rounds, n_seats), in `states` to each seat's total."""
    for t in range(len(moves)):
        others = combine_other_moves(game.reduction, game.strides, moves[t], 0)
        outcome = combine_codes(game.reduction, max(moves[t, 0], 0) * game.strides[0], others)
        for seat in range(len(totals)):
            totals[seat] += get_payoff(game, states[t], seat, moves[t, seat], outcome)
