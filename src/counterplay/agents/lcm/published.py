"""LCM as published: frozen counts, Model-Select, and plans that count down to each block's end.

With restarts, run i has horizon 2^i, and epsilon and delta divided by 2^i. It ends once the
selected size k has been stable for B(k) rounds. If the mean payoff is then below the security
value minus epsilon, the maximin strategy plays until it no longer is.
"""

import math
import sys
import warnings
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from counterplay.agents.lcm.bounds import (
    THRESHOLD_RULES,
    SampleComplexity,
    compute_exploration_period,
)
from counterplay.agents.lcm.control_loop import (
    MAX_HORIZON,
    LCMPlayer,
    LCMState,
    make_lcm_state,
    resolve_features,
)
from counterplay.agents.lcm.nested_models import NestedModels, make_nested_models
from counterplay.agents.lcm.rmax import LCMConfig
from counterplay.agents.lcm.team import TeamPlayer, TeamProblem
from counterplay.core.games import BaseGame, Game, require_game, require_matrix_game
from counterplay.core.rng import derive_seed, resolve_player_seed
from counterplay.models.feature_space import FeatureSpace, build_feature_space
from counterplay.models.features import Features, Seating
from counterplay.models.machine import Machine
from counterplay.plan.security import security
from counterplay.utils.arrays import Ints
from counterplay.utils.errors import InputError
from counterplay.utils.validation import (
    make_unknown_name_error,
    validate_bool,
    validate_float,
    validate_int,
)


@dataclass(frozen=True)
class PublishedLCM:
    """The strategy `lcm-published`.

    Args:
        memory: Use the last `memory` joint actions as features. The default is 3, or fewer in a
            large game.
        features: The ordered candidate features, in place of `memory`.
        epsilon: The accuracy of the guarantee, below 1/3.
        delta: The failure probability of the guarantee.
        horizon: The number of rounds in a block. Ignored with `restarts`.
        threshold: The visits after which a cell is known: a number, "order" or "explicit".
            None means "explicit", with a warning that shows its cost.
        explore: Whether some blocks explore features that the selected model lacks.
        restarts: Whether to restart with a doubled horizon once the selection is stable. It
            needs a two-player matrix game.
        stability: The constant factor of B(k), the number of rounds that counts as stable.
    """

    memory: int | None = None
    features: Features | None = None
    epsilon: float = 0.1
    delta: float = 0.1
    horizon: int = 10
    threshold: int | str | None = None
    explore: bool = True
    restarts: bool = False
    stability: float = 1.0
    name: ClassVar[str] = "lcm-published"

    def __post_init__(self) -> None:
        resolve_features(self.memory, self.features)
        if validate_float("epsilon", self.epsilon, 1e-6) >= 1 / 3:
            raise InputError(
                f"epsilon must be below 1/3, not {self.epsilon}, or no block would be exploratory"
            )
        validate_float("delta", self.delta, 1e-12, 0.5)
        validate_int("horizon", self.horizon, 1, MAX_HORIZON)
        validate_float("stability", self.stability, 0, 1e12)
        if isinstance(self.threshold, str) and self.threshold not in THRESHOLD_RULES:
            choices = [*THRESHOLD_RULES, "a number of visits"]
            raise make_unknown_name_error("threshold", self.threshold, choices)
        if not isinstance(self.threshold, str | None):
            validate_int("threshold", self.threshold, 1)
        for option in ("explore", "restarts"):
            validate_bool(option, getattr(self, option))

    def cost(self, game: BaseGame, seat: int = 0, run: int = 1) -> SampleComplexity:
        """Return the visits and rounds that the guarantees need. Print it before a long match.

        Args:
            game: The game to play.
            seat: This player's seat.
            run: The number of the run, from 1. It matters only with `restarts`.

        Returns:
            The thresholds and bounds for each number of features.
        """
        scale = 2 ** validate_int("run", run, 1, 64) if self.restarts else 1
        space = _build_space(self, game, seat)
        return SampleComplexity(
            sizes=space.sizes,
            n_actions=space.successors.shape[1] // game.action_counts[seat],
            epsilon=self.epsilon / scale,
            delta=self.delta / scale,
            horizon=scale if self.restarts else self.horizon,
            threshold=self.threshold or "explicit",
        )

    def start(
        self, game: BaseGame, seat: int = 0, seed: int | None = None, **_: Any
    ) -> LCMPlayer | TeamPlayer:
        """Return a new player, which has `selected` and `model()`. See `Strategy.start`."""
        if self.restarts:
            require_matrix_game(game, "lcm-published with restarts")
        if self.threshold is None:
            cost = self.cost(game, seat)
            warnings.warn(
                f"lcm-published plays at random for {cost.rounds[0]:,} rounds or more. Use lcm, "
                f"or choose a threshold: a number of visits, order or explicit.\n{cost}",
                stacklevel=2,
            )
        seat = validate_int("seat", seat, maximum=require_game(game).n_seats - 1)
        seed = resolve_player_seed(seed, seat)
        if game.is_matrix_game:
            return PublishedLCMPlayer(self, game, seat, seed)
        problem = TeamProblem.from_game(game, seat, self.memory, self.features)
        models, config = _configure_run(self, problem.space, self.cost(game, seat))
        learner = problem.make_learner(models, config, seed)
        return TeamPlayer(learner, learner, problem, game, seed)


def _configure_run(
    strategy: PublishedLCM, space: FeatureSpace, cost: SampleComplexity
) -> tuple[NestedModels, LCMConfig]:
    models = make_nested_models(
        space, cost.n_actions, cost.thresholds, freezes_known_cells=True, delta=cost.delta
    )
    period = compute_exploration_period(cost.epsilon) if strategy.explore else 0
    return models, LCMConfig(int(cost.horizon), period)


def _build_space(strategy: PublishedLCM, game: BaseGame, seat: int) -> FeatureSpace:
    if not require_game(game).is_matrix_game:
        return TeamProblem.from_game(game, seat, strategy.memory, strategy.features).space
    shape = game.get_view(seat).shape
    features = resolve_features(strategy.memory, strategy.features, shape)
    return build_feature_space(features, shape, Seating.from_game(game, seat)).space


class PublishedLCMPlayer(LCMPlayer):
    """Alternates runs of the control loop with safety phases of the maximin strategy."""

    def __init__(self, strategy: PublishedLCM, game: BaseGame, seat: int, seed: int) -> None:
        self.seed = seed
        self.run = 1
        self._strategy = strategy
        self._game = game
        self._seat = seat
        self._payoffs = game.get_unit_payoffs(seat)
        self._space = _build_space(strategy, game, seat)
        self._node = self._space.initial_node
        self._round_count = 0
        self._total_payoff = 0.0
        self._target_payoff: float | None = None
        """The mean payoff that ends the safety phase, or None outside that phase."""
        learner = self._start_run()
        super().__init__(learner, learner, game, seat, seed)

    def get_rounds_until_update(self) -> int:
        if not self._strategy.restarts:
            return sys.maxsize
        if self._target_payoff is not None:  # a round reduces the deficit by at most 1
            return max(1, math.floor(self._target_payoff * self._round_count - self._total_payoff))
        # The selection may change in the meantime, but no size ends a run sooner than size 0.
        return max(1, math.ceil(min(self._get_rounds_left_in_run(), self._stable_rounds[0])))

    def update_from_block(self, own: Ints | list[int], other: Ints | list[int]) -> None:
        if not self._strategy.restarts:
            return
        self._round_count += len(own)
        self._total_payoff += float(self._payoffs[own, other].sum())
        if self._target_payoff is not None:  # the next run needs the features' current values
            for joint_action in np.multiply(own, self._payoffs.shape[1]) + other:
                self._node = self._space.successors[self._node, joint_action]
        elif self._get_rounds_left_in_run() <= 0:
            self._start_safety_phase()
        target = self._target_payoff
        if target is not None and self._total_payoff >= target * self._round_count:
            self._target_payoff = None
            self.run += 1
            self.learner = self._start_run()
            self.state = self.learner

    def _start_run(self) -> LCMState:
        cost = self._strategy.cost(self._game, self._seat, self.run)
        self._cost = cost
        self._stable_rounds = [self._strategy.stability * bound for bound in cost.bounds]
        models, config = _configure_run(self._strategy, self._space, cost)
        run_seed = derive_seed(int(self.seed), self.run)
        return make_lcm_state(self._space, models, self._payoffs, config, run_seed, self._node)

    def _start_safety_phase(self) -> None:
        maximin = security(Game([self._payoffs, self._payoffs]))
        self._node = self.learner.status["node"][0]
        self._target_payoff = maximin.value - self._cost.epsilon
        machine = Machine.from_table([maximin.mix], [[0]], view=self.view)
        self.state = machine.create_player(self.seed).state

    def _get_rounds_left_in_run(self) -> float:
        """Assume that the selection does not change. A run lasts at least one block."""
        status = self.learner.status[0]
        end_round = status["selection_round"] + self._stable_rounds[self.selected]
        return max(end_round, self._cost.horizon) - status["round_index"]
