"""Matches. The two-player loop here is the fast path, and `group_loop` plays all other games.

It runs compiled for built-in players and interpreted for external ones.
"""

import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import combinations

import numpy as np

from counterplay._jit import jit_inline
from counterplay.core.games import BaseGame, require_game
from counterplay.core.group_player import GroupPlayer, start_group_player
from counterplay.core.log import Log
from counterplay.core.noise import draw_round_randomness, remove_noise
from counterplay.core.player import (
    Playable,
    Player,
    PlayerState,
    act,
    get_strategy_name,
    has_parameter,
    is_compiled,
    observe,
    start_player,
)
from counterplay.core.rng import (
    LENGTH_STREAM,
    derive_player_seed,
    draw_uniform,
    resolve_seed,
)
from counterplay.core.turns import build_match_log
from counterplay.utils import progress
from counterplay.utils.arrays import Floats, Ints
from counterplay.utils.errors import InputError, PlayerError
from counterplay.utils.validation import validate_float, validate_int

MAX_ROUNDS = 1_000_000_000
DEFAULT_ROUNDS = 200
# At this stopping probability, a match reaches MAX_ROUNDS with probability exp(-100).
MIN_UNCAPPED_STOP = 100 / MAX_ROUNDS
# Rounds per compiled call: few enough to fit the CPU cache and to handle Ctrl-C promptly.
BLOCK_ROUNDS = 4096

type RoundsCallback = Callable[..., object]


@dataclass(frozen=True, eq=False)
class Match:
    """A finished match.

    Attributes:
        game: The stage game.
        names: The players' names, by seat.
        moves: Action indices after noise, shape (n_rounds, n_seats). An inactive seat has -1.
        seed: The seed with which `play_match` repeats the match.
        players: The players in their final state, with whatever they learned.
        noise: The probability with which each intended move was replaced.
        state_path: `states`, or None in a matrix game.
    """

    game: BaseGame = field(repr=False)
    names: tuple[str, ...]
    moves: Ints = field(repr=False)
    seed: int
    players: tuple[Player | GroupPlayer, ...] = field(repr=False)
    noise: float = field(default=0.0, repr=False)
    state_path: Ints | None = field(default=None, repr=False)

    @property
    def states(self) -> Ints:
        """The index of the game's state in each round, shape (n_rounds,)."""
        return np.zeros(len(self.moves), np.int32) if self.state_path is None else self.state_path

    @cached_property
    def intended_moves(self) -> Ints:
        """The action indices that the players chose, before noise, with the shape of `moves`."""
        return remove_noise(self.moves, self.seed, self.noise, self.game.action_counts)

    @property
    def payoffs(self) -> Floats:
        """Each seat's payoff in each round, shape (n_rounds, n_seats)."""
        return self.game.tables.compute_payoffs(self.states, self.moves)

    @cached_property
    def mean_payoffs(self) -> Floats:
        """Each seat's mean payoff per round, shape (n_seats,)."""
        if not self.game.is_matrix_game:
            states = self.states
            starts = range(0, len(states), BLOCK_ROUNDS)
            blocks = (slice(start, start + BLOCK_ROUNDS) for start in starts)
            compute_payoffs = self.game.tables.compute_payoffs
            totals = [compute_payoffs(states[i], self.moves[i]).sum(axis=0) for i in blocks]
            return np.sum(totals, axis=0) / len(states)
        payoffs = self.game.payoffs
        joint_actions = self.moves[:, 0] * payoffs.shape[2] + self.moves[:, 1]
        counts = np.bincount(joint_actions, minlength=payoffs[0].size)
        means: Floats = payoffs.reshape(2, -1) @ counts / len(joint_actions)
        return means

    @cached_property
    def log(self) -> Log:
        """The match as a log with one trajectory per seat, as `fit` takes it."""
        if not self.game.is_matrix_game:
            return build_match_log(self.game, self.names, self.moves, self.states)
        own = self.moves.T.ravel()
        return Log(
            chosen=own,
            own=own,
            other=self.moves.T[::-1].ravel(),
            lengths=np.full(2, len(self.moves)),
            player=np.array(self.names, dtype=object),
            seat=np.arange(2),
            match=np.zeros(2, dtype=np.int64),
            actions=self.game.actions,
            game=self.game,
            named=self.game.named,
        )


@dataclass(frozen=True)
class MatchRules:
    """The validated arguments of `play` that many matches share."""

    game: BaseGame
    rounds: int | None
    noise: float
    stop: float
    tell_length: bool = False

    def __post_init__(self) -> None:
        require_game(self.game)
        object.__setattr__(self, "noise", validate_float("noise", self.noise))
        object.__setattr__(self, "stop", validate_float("stop", self.stop))
        if self.rounds is not None:
            object.__setattr__(self, "rounds", validate_int("rounds", self.rounds, 1, MAX_ROUNDS))
        elif self.stop:
            validate_float("stop, unless rounds caps the length,", self.stop, MIN_UNCAPPED_STOP)

    @property
    def max_rounds(self) -> int:
        return self.rounds or (MAX_ROUNDS if self.stop else DEFAULT_ROUNDS)

    @property
    def expected_rounds(self) -> float:
        """An upper bound on the mean length, exact unless both `rounds` and `stop` apply."""
        return min(self.max_rounds, 1 / self.stop) if self.stop else self.max_rounds

    @property
    def disclosed_horizon(self) -> tuple[int | None, float]:
        """The `rounds` and `stop` that players are told. A drawn length is never disclosed."""
        if not self.tell_length:
            return None, 0.0
        return (self.rounds if self.stop else self.max_rounds), self.stop

    def draw_length(self, seed: int) -> int:
        """Return the number of rounds of the match with this `seed`."""
        if self.stop:
            return draw_geometric_length(seed, self.stop, self.max_rounds)
        return self.max_rounds


def play(
    a: Playable,
    b: Playable,
    game: BaseGame,
    rounds: int | None = None,
    noise: float = 0.0,
    seed: int | None = None,
    *,
    stop: float = 0.0,
    tell_length: bool = False,
    on_rounds: RoundsCallback | None = None,
) -> Match:
    """Play one match between `a` in seat 0 and `b` in seat 1. See `play_match` for the rest."""
    return play_match(
        (a, b), game, rounds, noise, seed, stop=stop, tell_length=tell_length, on_rounds=on_rounds
    )


def play_match(
    strategies: Sequence[Playable],
    game: BaseGame,
    rounds: int | None = None,
    noise: float = 0.0,
    seed: int | None = None,
    *,
    stop: float = 0.0,
    tell_length: bool = False,
    on_rounds: RoundsCallback | None = None,
) -> Match:
    """Play one match of any game.

    Args:
        strategies: One for each seat: a built-in strategy, a model, an object with
            `start(game, seat, seed, **settings)`, or a function `f(own_moves, other_moves)`.
        game: The game.
        rounds: The length of the match, 200 by default. With `stop`, a cap on the length.
        noise: The probability that each move is replaced by a uniformly drawn other action.
            Players are told it, and observe the moves after noise.
        seed: Determines all randomness. None draws a seed, which `Match.seed` records.
        stop: The probability that the match ends after each round.
        tell_length: Whether players are told `rounds` and `stop`. The length drawn under `stop`
            is never disclosed.
        on_rounds: Called with each block of completed moves, shape (n_rounds, n_seats), in order.
            With an external player each round is its own block. The rounds completed before
            an exception have been delivered when it propagates. If it has a parameter named
            `states`, that receives the state of each of those rounds, shape (n_rounds,).

    Returns:
        The moves, payoffs and final players.

    Raises:
        InputError: If an argument is invalid.
        PlayerError: If a player raises an exception or plays an illegal move.
    """
    rules = MatchRules(game, rounds, noise, stop, tell_length)
    seed = resolve_seed(seed)
    is_list = isinstance(strategies, (list, tuple))
    if not is_list or len(strategies) != game.n_seats:
        raise InputError(
            f"{game.name} needs a list of {game.n_seats} strategies, one for each seat, not "
            f"{len(strategies) if is_list else repr(strategies)}"
        )
    if on_rounds is not None and not callable(on_rounds):
        raise InputError(f"on_rounds must be a function or None, not {on_rounds!r}")
    names = get_player_names(*strategies)
    if not game.is_matrix_game:
        return _play_group_match(strategies, names, rules, seed, on_rounds)
    a, b = strategies
    if on_rounds is not None and has_parameter(on_rounds, "states"):
        on_rounds = partial(_report_matrix_rounds, on_rounds)
    moves = np.empty((rules.draw_length(seed), 2), dtype=np.int16)
    with start_players(a, b, game, seed, rules.noise, *rules.disclosed_horizon) as players:
        run_rounds(*players, moves, rules.noise, seed, on_rounds=on_rounds)
    return Match(game, names, moves, seed, players, rules.noise)


def _report_matrix_rounds(on_rounds: RoundsCallback, moves: Ints) -> None:
    on_rounds(moves, states=np.zeros(len(moves), np.int32))


def _make_steps_callback(on_rounds: RoundsCallback) -> Callable[[Ints, Ints], object]:
    if has_parameter(on_rounds, "states"):
        return lambda moves, states: on_rounds(moves, states=states)
    return lambda moves, states: on_rounds(moves)


def _play_group_match(
    strategies: Sequence[Playable],
    names: tuple[str, ...],
    rules: MatchRules,
    seed: int,
    on_rounds: RoundsCallback | None,
) -> Match:
    from counterplay.core.group_loop import run_steps  # slow to import

    on_steps = None if on_rounds is None else _make_steps_callback(on_rounds)
    with start_group_players(strategies, rules, seed) as players:
        n_steps = rules.draw_length(seed)
        moves, states = run_steps(players, rules.game, n_steps, rules.noise, seed, on_steps)
    return Match(rules.game, names, moves, seed, tuple(players), rules.noise, states)


@contextmanager
def start_group_players(
    strategies: Sequence[Playable], rules: MatchRules, seed: int
) -> Iterator[list[GroupPlayer]]:
    """Yield the players of the general match with this `seed`, and close them on exit."""
    game = rules.game
    rounds, stop = rules.disclosed_horizon
    players = []
    with ExitStack() as stack:
        for seat, strategy in enumerate(strategies):
            player_seed = derive_player_seed(seed, seat)
            player = start_group_player(
                strategy, game, seat, player_seed, noise=rules.noise, rounds=rounds, stop=stop
            )
            players.append(stack.enter_context(_PlayerCloser(player)))
        yield players


def get_player_names(*strategies: Playable) -> tuple[str, ...]:
    """Return `Match.names`. Different strategies get different names, so no fit pools them."""
    names = list(map(get_strategy_name, strategies))
    if len(set(names)) == len(names):
        return tuple(names)
    ambiguous_names = {
        names[i]
        for i, j in combinations(range(len(names)), 2)
        if names[i] == names[j]
        and strategies[i] is not strategies[j]
        and strategies[i] != strategies[j]
    }
    return tuple(
        f"{name}-{seat}" if name in ambiguous_names else name for seat, name in enumerate(names)
    )


@contextmanager
def start_players(
    a: Playable,
    b: Playable,
    game: BaseGame,
    seed: int,
    noise: float,
    rounds: int | None,
    stop: float = 0.0,
) -> Iterator[tuple[Player, Player]]:
    """Yield the players of the match with this `seed`, and close them on exit.

    `noise`, `rounds` and `stop` are the settings that the players are told.
    """

    def start_seat(strategy: Playable, seat: int) -> _PlayerCloser[Player]:
        player_seed = derive_player_seed(seed, seat)
        return _PlayerCloser(
            start_player(strategy, game, seat, player_seed, noise=noise, rounds=rounds, stop=stop)
        )

    with start_seat(a, 0) as first, start_seat(b, 1) as second:
        yield first, second


@dataclass
class _PlayerCloser[P: (Player, GroupPlayer)]:
    """Closes `player` on exit, but never masks the exception that ended the match."""

    player: P

    def __enter__(self) -> P:
        return self.player

    def __exit__(self, exception_type: type[BaseException] | None, *_: object) -> None:
        try:
            self.player.close()
        except PlayerError:
            if exception_type is None:
                raise


@jit_inline
def draw_geometric_length(seed: int, stop: float, max_rounds: int) -> int:
    """Return a geometric length, by inverse transform sampling, capped at `max_rounds`."""
    continuations = math.log1p(-draw_uniform(seed, LENGTH_STREAM)) / math.log1p(-stop)
    return 1 + int(min(continuations, max_rounds - 1))


def run_rounds(
    first: Player,
    second: Player,
    moves: Ints,
    noise: float,
    seed: int,
    first_round: int = 0,
    *,
    on_rounds: RoundsCallback | None = None,
) -> None:
    """Fill `moves`, int16 of shape (n_rounds, 2), with a match's rounds from `first_round` on."""
    shape = first.view.shape
    draw_buffer = np.empty(2 * min(len(moves), BLOCK_ROUNDS))
    offset_buffer = np.zeros(draw_buffer.shape, dtype=np.int16)
    start = 0
    with progress.report_task("Playing", len(moves)) as advance:
        while start < len(moves):
            limit = min(
                BLOCK_ROUNDS, first.get_rounds_until_update(), second.get_rounds_until_update()
            )
            block = moves[start : start + limit]
            draws = draw_buffer[: block.size]
            noise_offsets = offset_buffer[: block.size]
            draw_round_randomness(seed, first_round + start, noise, shape, draws, noise_offsets)
            if is_compiled(first.state) and is_compiled(second.state):
                _run_compiled_block(first, second, shape, draws, noise_offsets, block, on_rounds)
            else:
                _run_interpreted_block(first, second, shape, draws, noise_offsets, block, on_rounds)
            first.update_from_block(block[:, 0], block[:, 1])
            second.update_from_block(block[:, 1], block[:, 0])
            start += len(block)
            advance(len(block))


def _run_compiled_block(
    first: Player,
    second: Player,
    shape: tuple[int, int],
    draws: Floats,
    noise_offsets: Ints,
    moves: Ints,
    on_rounds: RoundsCallback | None,
) -> None:
    # Ctrl-C is raised either before the kernel starts or after it has overwritten this sentinel.
    moves[-1, 0] = -1
    try:
        play_rounds(first.state, second.state, shape, draws, noise_offsets, moves)
    finally:
        if on_rounds is not None and moves[-1, 0] >= 0:
            on_rounds(moves.copy())


def _run_interpreted_block(
    first: Player,
    second: Player,
    shape: tuple[int, int],
    draws: Floats,
    noise_offsets: Ints,
    moves: Ints,
    on_rounds: RoundsCallback | None,
) -> None:
    first_state = first.get_interpreted_state()
    second_state = second.get_interpreted_state()
    if on_rounds is not None:
        first_state = _ReportingState(first_state, on_rounds)
    # Lists and memoryviews are several times faster to index from Python than arrays.
    _play_rounds_interpreted(
        first_state, second_state, shape, draws.tolist(), noise_offsets.tolist(), moves.data
    )


@dataclass(frozen=True)
class _ReportingState:
    """Seat 0's state, which reports each round before either player can fail to observe it."""

    inner: PlayerState
    on_rounds: RoundsCallback

    def act(self, u: float) -> int:
        return self.inner.act(u)

    def observe(self, own: int, other: int) -> None:
        self.on_rounds(np.array([[own, other]], dtype=np.int16))
        self.inner.observe(own, other)


@jit_inline
def play_rounds(
    first: PlayerState,
    second: PlayerState,
    shape: tuple[int, int],
    draws: Floats,
    noise_offsets: Ints,
    moves: Ints,
) -> None:
    """Fill `moves`, shape (n_rounds, 2). The buffers are indexed by 2 * round + seat."""
    for t in range(len(moves)):
        first_move = act(first, draws[2 * t])
        second_move = act(second, draws[2 * t + 1])
        if noise_offsets[2 * t] | noise_offsets[2 * t + 1]:
            first_move = (first_move + noise_offsets[2 * t]) % shape[0]
            second_move = (second_move + noise_offsets[2 * t + 1]) % shape[1]
        observe(first, first_move, second_move)
        observe(second, second_move, first_move)
        moves[t, 0] = first_move
        moves[t, 1] = second_move


_play_rounds_interpreted = inspect.unwrap(play_rounds)
