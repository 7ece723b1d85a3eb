"""The system under learning in a general game: a live player among fixed other seats."""

from collections.abc import Mapping
from contextlib import ExitStack, closing

import numpy as np

from counterplay.active_learning.experiment import ExperimentResult, count_experiment_rounds
from counterplay.active_learning.system_under_learning import BudgetExhaustedError
from counterplay.active_learning.trace_file import TraceFile
from counterplay.adapters.episodes import EpisodicPlayer
from counterplay.core.game_tables import INACTIVE
from counterplay.core.games import BaseGame
from counterplay.core.group_loop import MatchStepper
from counterplay.core.log import Log
from counterplay.core.player import Playable
from counterplay.core.rng import derive_seed
from counterplay.core.turns import build_seat_log
from counterplay.utils import progress
from counterplay.utils.arrays import Ints


class GroupSystem(ExitStack):
    """A context manager for matches in which the caller chooses the moves of `prober_seat`.

    Args:
        strategies: The strategy of every other seat, by seat.
        name: The probed player's name in the log.
        game: The game.
        seat: The probed player's seat.
        budget: The maximum number of steps, including those already in `trace_file`.
        noise: The probability that a move is replaced by a different one.
        seed: Determines the seed of each match.
        trace_file: Supplies the steps of an earlier run, and receives each new one.

    Attributes:
        steps: For each step, whether it starts a match, the state, and each seat's move.
    """

    def __init__(
        self,
        strategies: Mapping[int, Playable],
        name: str,
        game: BaseGame,
        seat: int,
        budget: int,
        noise: float,
        seed: int,
        trace_file: TraceFile | None,
    ) -> None:
        super().__init__()
        self.name = name
        self.game = game
        self.seat = seat
        (self.prober_seat,) = set(range(game.n_seats)) - set(strategies)
        self.budget = budget
        self.noise = noise
        self.seed = seed
        self.steps: list[list[int]] = trace_file.saved_steps.tolist() if trace_file else []
        self._trace_file = trace_file
        self._match_number = sum(step[0] for step in self.steps)
        self._stepper: MatchStepper | None = None
        self._strategies = strategies
        self._players: dict[int, EpisodicPlayer] = {}
        self._match_resources = self.enter_context(ExitStack())
        self._advance_progress = self.enter_context(
            progress.report_task("Probing", max(budget - len(self.steps), 1))
        )

    @property
    def log(self) -> Log | None:
        """The steps as a log of the probed player, or None if it has not had a turn."""
        steps = np.array(self.steps, dtype=np.int64).reshape(-1, 2 + self.game.n_seats)
        matches: list[tuple[Ints, Ints]] = [
            (match[:, 2:], match[:, 1])
            for match in np.split(steps, np.flatnonzero(steps[:, 0])[1:])
            if (match[:, 2 + self.seat] != INACTIVE).any()
        ]
        return build_seat_log(self.game, self.seat, self.name, matches) if matches else None

    @property
    def match_length(self) -> int:
        """The number of steps in the current match."""
        return self._stepper.step_count if self._stepper else 0

    def get_state(self) -> int:
        """Return the state of the next step. Start a match if none is in progress."""
        return self._get_stepper().state

    def end_match(self) -> None:
        """End the current match and close its players."""
        self._stepper = None
        self._match_resources.close()

    def play_step(self, intended_move: int) -> tuple[list[int], float]:
        """Play one step. Return all moves after noise, and the prober's payoff."""
        stepper = self._get_stepper()
        state = stepper.state
        intended_moves = [
            self._players[seat].select_action(state) if seat in self._players else intended_move
            for seat in range(self.game.n_seats)
        ]
        moves, payoffs = stepper.step(intended_moves)
        self.steps.append([int(stepper.step_count == 1), state, *moves])
        if self._trace_file:
            self._trace_file.append_step(self._match_number, stepper.step_count, state, moves)
        for player in self._players.values():
            player.observe_moves(moves)
        self._advance_progress(1)
        return moves, payoffs[self.prober_seat]

    def run_experiment(self, strategy: Playable) -> ExperimentResult | None:
        """Play `strategy` for at most half the remaining budget. Return None if none remains."""
        rounds = count_experiment_rounds(self.budget - len(self.steps))
        if rounds <= 0:
            return None
        total_payoff = 0.0
        with closing(EpisodicPlayer(strategy, self.game, self.prober_seat, self.noise)) as player:
            player.start_episode(self.seed)
            for _ in range(rounds):
                moves, payoff = self.play_step(player.select_action(self.get_state()))
                player.observe_moves(moves)
                total_payoff += payoff
        return ExperimentResult(rounds, total_payoff / rounds)

    def _get_stepper(self) -> MatchStepper:
        if len(self.steps) >= self.budget:
            raise BudgetExhaustedError
        if self._stepper is None:
            self._match_number += 1
            match_seed = derive_seed(self.seed, -self._match_number)
            for seat, strategy in self._strategies.items():
                player = EpisodicPlayer(strategy, self.game, seat, self.noise)
                self._players[seat] = self._match_resources.enter_context(closing(player))
                player.start_episode(match_seed)
            self._stepper = MatchStepper(self.game, self.noise, match_seed)
        return self._stepper
