"""The system under learning: a live player as a black box, and the trace of all its rounds."""

from contextlib import ExitStack, closing
from dataclasses import replace

import numpy as np

from counterplay.active_learning.trace_file import TraceFile
from counterplay.core.games import BaseGame
from counterplay.core.log import Log
from counterplay.core.noise import apply_noise
from counterplay.core.player import Playable, Player, start_player
from counterplay.core.rng import derive_player_seed, derive_seed
from counterplay.utils import progress
from counterplay.utils.arrays import Ints


class BudgetExhaustedError(Exception):
    """A step was requested after the last round of the budget."""


class SystemUnderLearning(ExitStack):
    """A context manager for matches with `strategy`. The first step after a reset starts one.

    Args:
        strategy: The strategy to probe.
        name: Its name in the log.
        game: The stage game.
        seat: The seat of `strategy`.
        budget: The maximum number of rounds, including those already in `trace_file`.
        noise: The probability that a move is replaced by a different one.
        seed: Determines the noise and the seed of each match.
        trace_file: Supplies the rounds of an earlier run, and receives each new one.
    """

    def __init__(
        self,
        strategy: Playable,
        name: str,
        game: BaseGame,
        seat: int,
        budget: int,
        noise: float,
        seed: int,
        trace_file: TraceFile | None,
    ) -> None:
        super().__init__()
        self.strategy = strategy
        self.name = name
        self.game = game
        self.seat = seat
        self.view = game.get_view(seat)
        self.budget = budget
        self.noise = noise
        self.seed = seed
        saved_steps = trace_file.saved_steps if trace_file else np.empty((0, 4), dtype=np.int64)
        saved_trace = saved_steps[:, [0, 2 + seat, 3 - seat]]
        self.round_count = len(saved_trace)
        self._trace_file = trace_file
        self._trace_buffer = np.zeros((self.round_count + budget, 3), dtype=np.int64)
        self._trace_buffer[: self.round_count] = saved_trace
        self._match_number = int(saved_trace[:, 0].sum())
        self._round_number = 0
        self._player: Player | None = None
        self._match_resources = self.enter_context(ExitStack())
        self._advance_progress = self.enter_context(
            progress.report_task("Probing", max(budget - self.round_count, 1))
        )

    @property
    def trace(self) -> Ints:
        """Shape (round_count, 3): whether a match starts, the output and the input, after noise."""
        return self._trace_buffer[: self.round_count]

    @property
    def log(self) -> Log:
        """The trace as a log of the probed player."""
        is_match_start, outputs, inputs = self.trace.T
        boundaries = np.flatnonzero(is_match_start)[1:]
        log = Log.from_moves(
            np.split(outputs, boundaries), np.split(inputs, boundaries), self.game, self.seat
        )
        names = np.full(len(boundaries) + 1, self.name, dtype=object)
        return replace(log, player=names)

    @property
    def is_reset(self) -> bool:
        """Whether the next step starts a match."""
        return self._player is None

    def reset(self) -> None:
        """End the current match and close its player."""
        self._player = None
        self._match_resources.close()

    def step(self, intended_input: int) -> tuple[int, int]:
        """Play one round. Return the output and the input, after noise."""
        if self.round_count >= self.budget:
            raise BudgetExhaustedError
        player = self._player or self._start_match()
        output_action, input_action = apply_noise(
            (player.act(), intended_input), self.seed, self.round_count, self.noise, self.view.shape
        )
        self._trace_buffer[self.round_count] = self._round_number == 0, output_action, input_action
        self.round_count += 1
        self._round_number += 1
        if self._trace_file:
            moves = (input_action, output_action) if self.seat else (output_action, input_action)
            self._trace_file.append_step(self._match_number, self._round_number, 0, moves)
        player.observe(output_action, input_action)
        self._advance_progress(1)
        return output_action, input_action

    def _start_match(self) -> Player:
        self._match_number += 1
        self._round_number = 0
        # Negative counters cannot collide with the noise stream of the same seed.
        seed = derive_player_seed(derive_seed(self.seed, -self._match_number), self.seat)
        player = start_player(
            self.strategy, self.game, self.seat, seed, noise=self.noise, rounds=None
        )
        self._player = self._match_resources.enter_context(closing(player))
        return player
