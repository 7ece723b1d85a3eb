"""Practical LCM: no frozen counts, selection by evidence, a receding horizon and no restarts.

Exploration decays and the horizon grows with the round t, so neither has a fixed cost per round.

The *shortfall* is the sum over rounds of the payoff that the selected model predicted minus the
payoff earned. Against a Markov teammate it is a martingale, of order sqrt(t). While it is larger,
regret matching plays instead. So against any opponent, LCM either earns what its model predicts
or has external regret of order sqrt(t). The safety guard overrides both.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from counterplay._jit import jit_inline
from counterplay.agents.action_selection import find_max
from counterplay.agents.lcm.control_loop import (
    MAX_HORIZON,
    LCMPlayer,
    LCMState,
    make_lcm_state,
    resolve_features,
)
from counterplay.agents.lcm.factored import FactoredTeamPlayer
from counterplay.agents.lcm.nested_models import (
    NestedModels,
    make_nested_models,
)
from counterplay.agents.lcm.rmax import LCMConfig
from counterplay.agents.lcm.team import TeamPlayer, TeamProblem
from counterplay.agents.regret_matching import RegretMatchingState
from counterplay.agents.safety_wrapper import guard_player
from counterplay.core.games import BaseGame, require_game
from counterplay.core.group_player import GroupPlayer
from counterplay.core.player import Player, PlayerState, act, observe
from counterplay.core.rng import resolve_player_seed
from counterplay.models.feature_space import FeatureSpace, build_feature_space
from counterplay.models.features import Features, Seating
from counterplay.utils.arrays import Floats
from counterplay.utils.validation import (
    make_unknown_name_error,
    validate_bool,
    validate_float,
    validate_int,
)

SELECTION_RULES = "evidence", "model-select"
_DEFAULT_CONFIG = LCMConfig(
    horizon=10,
    exploration_period=7,  # the paper's, for epsilon = 0.1
    exploration_decay_start=500.0,
    horizon_growth=0.3,
    damping=0.25,
)
_MODEL_SELECT_DELTA = 0.1
_TEAM_PLAN_LIFETIME = 0.01
"""A team's models are large, and some cell would invalidate the plan in nearly every block."""
_MAX_SHORTFALL = 3.0
"""In units of sqrt(t). That is over four standard deviations against a Markov teammate."""


@dataclass(frozen=True)
class LCM:
    """The strategy `lcm`.

    Args:
        memory: Use the last `memory` joint actions as features. The default is 3, or fewer in a
            large game. A game's state comes first, and in a general game the default lists each
            round's own move and the others' moves separately.
        features: The ordered candidate features, in place of `memory`.
        horizon: A fixed block length and planning horizon. By default, blocks last 10 rounds and
            the horizon in round t is 10 + 0.3 sqrt(t).
        optimism: The exploration bonus of a known cell is optimism / sqrt(visits).
        known: The number of visits after which a cell is known.
        select: The model selection rule: "evidence" or "model-select". In a general game,
            evidence selects a subset of the features for each teammate.
        explore: Whether some blocks explore features that the selected model lacks.
        fallback: Whether regret matching plays while the model overestimates the payoffs. It has
            no effect in a game with several states, where regret says nothing of the long run.
        guard: Whether to play inside the safety guard; see `Guarded`.
    """

    memory: int | None = None
    features: Features | None = None
    horizon: int | None = None
    optimism: float = 1.0
    known: int = 10
    select: str = "evidence"
    explore: bool = True
    fallback: bool = True
    guard: bool = True
    name: ClassVar[str] = "lcm"

    def __post_init__(self) -> None:
        resolve_features(self.memory, self.features)
        if self.horizon is not None:
            validate_int("horizon", self.horizon, 1, MAX_HORIZON)
        validate_float("optimism", self.optimism, maximum=100)
        validate_int("known", self.known, 1)
        if self.select not in SELECTION_RULES:
            raise make_unknown_name_error("select rule", str(self.select), SELECTION_RULES)
        for option in ("explore", "fallback", "guard"):
            validate_bool(option, getattr(self, option))

    def start(
        self,
        game: BaseGame,
        seat: int = 0,
        seed: int | None = None,
        *,
        noise: float = 0.0,
        **_: Any,
    ) -> Player | GroupPlayer:
        """Return a new player, which has `selected` and `model()`. See `Strategy.start`."""
        seat = validate_int("seat", seat, maximum=require_game(game).n_seats - 1)
        seed = resolve_player_seed(seed, seat)
        start_player = self._start_matrix_player if game.is_matrix_game else self._start_team_player
        player = start_player(game, seat, seed)
        return guard_player(player, game, seat, noise) if self.guard else player

    def _start_matrix_player(self, game: BaseGame, seat: int, seed: int) -> LCMPlayer:
        shape = game.get_view(seat).shape
        features = resolve_features(self.memory, self.features, shape)
        space = build_feature_space(features, shape, Seating.from_game(game, seat)).space
        models = self._make_models(space, shape[1])
        payoffs = game.get_unit_payoffs(seat)
        learner = make_lcm_state(
            space, models, payoffs, self._build_config(), seed, space.initial_node
        )
        return LCMPlayer(self._add_fallback(learner), learner, game, seat, seed)

    def _start_team_player(self, game: BaseGame, seat: int, seed: int) -> TeamPlayer:
        problem = TeamProblem.from_game(game, seat, self.memory, self.features)
        models = self._make_models(problem.space, problem.encoding.n_columns)
        config = self._build_config()._replace(
            selects_by_evidence=False,
            is_factored=self.select == "evidence",
            plan_lifetime=_TEAM_PLAN_LIFETIME,
        )
        learner = problem.make_learner(models, config, seed)
        player_type = FactoredTeamPlayer if config.is_factored else TeamPlayer
        return player_type(self._add_fallback(learner), learner, problem, game, seed)

    def _make_models(self, space: FeatureSpace, n_actions: int) -> NestedModels:
        thresholds = [self.known] * len(space.sizes)
        return make_nested_models(
            space, n_actions, thresholds, freezes_known_cells=False, delta=_MODEL_SELECT_DELTA
        )

    def _add_fallback(self, learner: LCMState) -> PlayerState:
        if not self.fallback or learner.markov_game is not None:
            return learner
        regret_matcher = RegretMatchingState(learner.payoffs, np.zeros(len(learner.payoffs)))
        return FallbackState(learner, regret_matcher, shortfall=np.zeros(1))

    def _build_config(self) -> LCMConfig:
        config = _DEFAULT_CONFIG._replace(
            optimism=float(self.optimism), selects_by_evidence=self.select == "evidence"
        )
        if self.horizon is not None:
            config = config._replace(horizon=int(self.horizon), horizon_growth=0.0, damping=0.0)
        return config if self.explore else config._replace(exploration_period=0)


class FallbackState(NamedTuple):
    learner: LCMState
    regret_matcher: RegretMatchingState
    shortfall: Floats
    """Shape (1,)."""

    @jit_inline
    def act(self, u: float) -> int:
        return act(self.learner, u) if _should_follow_model(self) else act(self.regret_matcher, u)

    @jit_inline
    def observe(self, own: int, other: int) -> None:
        learner = self.learner
        counts, visits = learner.selected_model
        status = learner.status[0]
        level = status["selected_level"]
        cell = learner.space.node_cells[learner.space.ancestors[status["node"], level]]
        # The shortfall is constant during a fallback, so the growing bound ends a false alarm.
        if _should_follow_model(self) and visits[cell] >= learner.models.thresholds[level]:
            total_payoff = 0.0
            for action in range(counts.shape[1]):
                total_payoff += counts[cell, action] * learner.payoffs[own, action]
            self.shortfall[0] += total_payoff / visits[cell] - learner.payoffs[own, other]
        observe(learner, own, other)
        observe(self.regret_matcher, own, other)


@jit_inline
def _should_follow_model(state: FallbackState) -> bool:
    """Return whether the shortfall is within its bound, or no action has positive regret."""
    shortfall = max(state.shortfall[0], 0.0)
    t = state.learner.status[0]["round_index"]
    is_within_bound = shortfall * shortfall <= _MAX_SHORTFALL * _MAX_SHORTFALL * t
    return is_within_bound or find_max(state.regret_matcher.regrets) <= 0
