"""Rollouts: matches that collect training data on an opponent that has no model."""

from dataclasses import dataclass, field, replace

import numpy as np

from counterplay.core.games import BaseGame, SeatView
from counterplay.core.log import Log
from counterplay.core.match import play
from counterplay.core.player import Playable
from counterplay.models.machine import Machine
from counterplay.utils.arrays import Ints

_N_PROBES = 40
_PROBE_ROUNDS = 200, 60, 60, 60, 60
"""The lengths of the matches, in rotation. Short ones sample more opening phases."""
_OPENING_RUN_PROBABILITY = 0.9
"""A probe's opening run continues with this probability, so it lasts about 10 rounds."""
_POLICY_CONCENTRATION = 0.5
"""Of the Dirichlet prior on a probe's responses. Below 1, it favors nearly pure ones."""


@dataclass(frozen=True)
class RolloutBuffer:
    """The moves of all the matches that `opponent` has played in `seat`."""

    opponent: Playable
    game: BaseGame
    seat: int
    moves: list[Ints] = field(default_factory=list)
    """For each match, shape (n_rounds, 2), indexed by seat."""
    intended_moves: list[Ints] = field(default_factory=list)
    """The opponent's moves before noise. A type fitted to these is valid at every noise level."""

    def add_match(self, strategy: Playable, rounds: int, noise: float, seed: int) -> None:
        """Play `strategy` against the opponent, and record the moves."""
        first, second = (strategy, self.opponent) if self.seat else (self.opponent, strategy)
        match = play(first, second, self.game, rounds, noise, seed)
        self.moves.append(match.moves)
        self.intended_moves.append(match.intended_moves[:, self.seat])

    def to_log(self) -> Log:
        """Return one trajectory of the opponent for each match."""
        own = [moves[:, self.seat] for moves in self.moves]
        other = [moves[:, 1 - self.seat] for moves in self.moves]
        log = Log.from_moves(own, other, self.game, self.seat)
        return replace(log, chosen=np.concatenate(self.intended_moves))


def draw_probes(view: SeatView, rng: np.random.Generator) -> list[tuple[Playable, int]]:
    """Return random memory-one strategies for `view`, each with the length of its match.

    Half of them open with a run of one action, which is cooperation if the game has it.
    """
    return [
        (_draw_probe(view, rng, has_opening_run=i % 4 < 2), _PROBE_ROUNDS[i % len(_PROBE_ROUNDS)])
        for i in range(_N_PROBES)
    ]


def _draw_probe(view: SeatView, rng: np.random.Generator, *, has_opening_run: bool) -> Machine:
    """State 0 plays the opening run, and state 1 + j follows the joint action j."""
    n_own, n_other = view.shape
    n_outcomes = n_own * n_other
    opening_action = view.cooperation[0] if view.cooperation else int(rng.integers(n_own))
    responses = rng.dirichlet(np.full(n_own, _POLICY_CONCENTRATION), n_outcomes)
    outputs = np.vstack([np.eye(n_own)[opening_action], responses])
    # Branch 0 leads to the state of the joint action, and branch 1 to state 0.
    successors = np.zeros((1 + n_outcomes, n_own, n_other, 2), dtype=int)
    successors[..., 0] = 1 + np.arange(n_outcomes).reshape(n_own, n_other)
    probabilities = np.zeros(successors.shape)
    probabilities[0] = 1 - _OPENING_RUN_PROBABILITY, _OPENING_RUN_PROBABILITY
    probabilities[1:, ..., 0] = 1
    opening = np.eye(1 + n_outcomes)[0 if has_opening_run else 1]
    return Machine(opening, outputs, successors, probabilities, view)
