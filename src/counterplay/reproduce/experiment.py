"""The inputs and outputs of an experiment, and the helpers that experiments have in common."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from counterplay.catalog import strategy
from counterplay.core import named_games
from counterplay.core.games import BaseGame
from counterplay.core.log import Log
from counterplay.core.match import play, run_rounds, start_players
from counterplay.core.player import Playable, Player
from counterplay.utils.arrays import Ints

PD = named_games.game("pd")


class ExperimentConfig(NamedTuple):
    """The number of random runs of each experiment, and the seed that selects them."""

    runs: int
    seed: int

    def get_seeds(self, per_run: int = 1) -> range:
        """Return `per_run` seeds for each run, disjoint from those of any other `seed`."""
        count = self.runs * per_run
        return range(self.seed * count, (self.seed + 1) * count)


class Claim(NamedTuple):
    """What the source paper says on a topic, and what was measured."""

    topic: str
    source: str
    measured: str


class SvgFigure(NamedTuple):
    """A figure's file name without the suffix, and its content."""

    name: str
    svg: str


type ExperimentOutputs = Iterator[Claim | SvgFigure]


def record_opponent(opponent: Playable, rounds: int, seed: int) -> Log:
    """Return the opponent's moves in a prisoner's dilemma against uniformly random play."""
    moves = play(strategy("random"), opponent, PD, rounds, seed=seed).moves
    return Log.from_moves([moves[:, 1]], [moves[:, 0]], PD, seat=1)


def record_tit_for_n_tat(n: int, rounds: int, seed: int) -> Log:
    """Return the moves of Tit-for-`n`-Tat against uniformly random play."""
    return record_opponent(strategy(f"tit-for-{n}-tat"), rounds, seed)


def play_in_segments(
    first: Playable, second: Playable, game: BaseGame, checkpoints: Sequence[int] | Ints, seed: int
) -> Iterator[tuple[Any, Player, Ints]]:
    """Play one match, pausing after each round count in `checkpoints`.

    Yields both players, and the moves since the previous pause, shape (n_rounds, 2).
    """
    with start_players(first, second, game, seed, 0.0, None) as players:
        for start, stop in pairwise([0, *map(int, checkpoints)]):
            moves = np.empty((stop - start, 2), dtype=np.int16)
            run_rounds(*players, moves, 0.0, seed, start)
            yield *players, moves


def compute_mean_payoff(game: BaseGame, moves: Ints) -> float:
    """Return seat 0's mean payoff over `moves`, of shape (n_rounds, 2)."""
    return float(game.payoffs[0, moves[:, 0], moves[:, 1]].mean())


def format_numbers(values: ArrayLike, decimals: int = 3) -> str:
    """Return text such as "0.750, 0.875"."""
    return ", ".join(f"{value:.{decimals}f}" for value in np.ravel(values))


def format_success_count(outcomes: ArrayLike) -> str:
    """Return the number of true `outcomes` and the total, as in "14/20"."""
    return f"{np.count_nonzero(outcomes)}/{np.size(outcomes)}"
