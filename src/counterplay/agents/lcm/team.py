"""LCM in general games, where the teammates act as one coalition.

The control loop is that of two players. Its teammate's actions are the coalition's columns, and
each node is paired with the game's state, whose transitions are known.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from counterplay._jit import jit_inline
from counterplay.agents.coalition import (
    CoalitionState,
    ColumnEncoding,
    RecordingGroupPlayer,
    build_unit_game,
)
from counterplay.agents.lcm.control_loop import (
    DEFAULT_MEMORY,
    LCMState,
    estimate_outputs,
    make_lcm_state,
    resolve_features,
)
from counterplay.agents.lcm.nested_models import NestedModels
from counterplay.agents.lcm.rmax import LCMConfig
from counterplay.core.games import BaseGame, Game
from counterplay.core.group_player import observe_step, select_move
from counterplay.core.markov_games import AggregativeGame
from counterplay.core.player import PlayerState
from counterplay.models.feature_space import (
    FeatureSpace,
    LabeledFeatureSpace,
    build_feature_space,
    pair_with_states,
)
from counterplay.models.features import (
    MAX_TRANSITIONS,
    AnyFeature,
    Features,
    GameState,
    Lag,
    Seating,
    Shape,
    count_states,
    validate_state_count,
)
from counterplay.models.model import Model
from counterplay.models.teammates import build_group_machine
from counterplay.plan.security import CoalitionGame
from counterplay.utils.arrays import Floats, Ints

_MAX_INDIVIDUAL_COLUMNS = 64
"""With more joint actions, the teammates of an aggregative game are modeled by their aggregate."""
_MAX_DEFAULT_TRANSITIONS = 200_000
"""The default features go back more than one round only within this, as plans would be slow."""


class TeamProblem(NamedTuple):
    """A general game and the features of one seat in it.

    Attributes:
        tables: The game against the coalition, with payoffs in [0, 1].
        labeled_space: The levels of `features`.
        space: The same, paired with the game's states.
        seating: The teammates, or None if a column is only their aggregate.
    """

    tables: CoalitionGame
    encoding: ColumnEncoding
    features: tuple[AnyFeature, ...]
    labeled_space: LabeledFeatureSpace
    space: FeatureSpace
    seating: Seating | None

    @staticmethod
    def from_game(
        game: BaseGame, seat: int, memory: int | None, features: Features | None
    ) -> TeamProblem:
        """Raises InputError if the features have too many transitions in `game`."""
        seating: Seating | None = Seating.from_game(game, seat)
        if isinstance(game, AggregativeGame):
            if math.prod(game.action_counts[1:]) <= _MAX_INDIVIDUAL_COLUMNS:
                game = Game(game.payoffs)
            else:
                seating = None
        encoding = ColumnEncoding.from_game(game, seat)
        shape = game.action_counts[seat], encoding.n_columns
        if memory is None and features is None:
            lags = _choose_default_lags(shape, game.n_states)
        else:
            lags = resolve_features(memory, features)
        has_default_state = features is None and game.n_states > 1
        candidates = (GameState(), *lags) if has_default_state else lags
        validate_state_count(candidates, shape, seating, game.n_states)
        tables = build_unit_game(game, seat)
        labeled_space = build_feature_space(candidates, shape, seating)
        state_level = [*candidates, GameState()].index(GameState()) + 1
        space = pair_with_states(labeled_space.space, shape, tables.active, state_level)
        return TeamProblem(tables, encoding, candidates, labeled_space, space, seating)

    def make_learner(self, models: NestedModels, config: LCMConfig, seed: int) -> LCMState:
        """Return the control loop's state before the first round."""
        payoffs = self.tables.payoffs
        markov_game = self.tables if len(payoffs) > 1 else None
        node = self.space.initial_node
        return make_lcm_state(self.space, models, payoffs[0], config, seed, node, markov_game)


def _choose_default_lags(shape: Shape, n_game_states: int) -> tuple[AnyFeature, ...]:
    """Return own-1, other-1, own-2 and so on, for as long as they fit the limits."""
    lags: tuple[AnyFeature, ...] = ()
    for rounds in range(1, DEFAULT_MEMORY + 1):
        limit = MAX_TRANSITIONS if rounds == 1 else _MAX_DEFAULT_TRANSITIONS
        for of in ("own", "other"):
            extended = (*lags, Lag(rounds, of))
            if count_states(extended, shape) * n_game_states * math.prod(shape) > limit:
                return lags
            lags = extended
    return lags


class TeamState(NamedTuple):
    inner: CoalitionState
    status: NDArray[Any]
    """That of the `LCMState` inside `inner`."""
    n_game_states: int

    @jit_inline
    def select_move(self, game_state: int, u: float) -> int:
        _set_game_state(self, game_state)
        return select_move(self.inner, game_state, u)

    @jit_inline
    def observe_step(self, game_state: int, moves: Ints, payoff: float) -> None:
        _set_game_state(self, game_state)
        observe_step(self.inner, game_state, moves, payoff)


@jit_inline
def _set_game_state(state: TeamState, game_state: int) -> None:
    status = state.status[0]
    status["node"] += game_state - status["node"] % state.n_game_states


class TeamPlayer(RecordingGroupPlayer):
    """A player of either LCM variant in a general game. `state` is or contains `learner`."""

    def __init__(
        self, state: PlayerState, learner: LCMState, problem: TeamProblem, game: BaseGame, seed: int
    ) -> None:
        team_state = TeamState(
            CoalitionState(state, problem.encoding), learner.status, game.n_states
        )
        super().__init__(team_state, game, problem.encoding.seat, seed)
        self.learner = learner
        self._seating = problem.seating

    @property
    def selected(self) -> int:
        """The number of features that the selected model uses."""
        return int(self.learner.status["selected_level"][0])

    def _build_model(self, seat: int) -> Model:
        """Return the selected model's marginal for `seat`, as a machine in that seat."""
        game = self.game
        # A machine advances once a turn and predicts one seat, so it cannot represent a model of
        # single steps or of an aggregate.
        if game.has_turns or self._seating is None:
            return super()._build_model(seat)
        successors, cells, start = self.learner.space.get_level(self.selected)
        other_counts = np.delete(game.action_counts, self.seat)
        outputs = self._estimate_teammate_outputs(seat - (seat > self.seat))
        outputs = outputs[cells - self.learner.space.cell_offsets[self.selected]]
        outputs = outputs.reshape(-1, game.n_states, game.action_counts[seat])
        table = successors[:: game.n_states] // game.n_states
        table = table.reshape(len(table), game.action_counts[self.seat], *other_counts)
        # The axes go from this player's order to seat order, and then to the order of `seat`.
        table = np.moveaxis(np.moveaxis(table, 1, 1 + self.seat), 1 + seat, 1)
        seating = Seating.from_game(game, seat)
        return build_group_machine(game, seating, outputs, table, start // game.n_states)

    def _estimate_teammate_outputs(self, index: int) -> Floats:
        """Return the mix of the teammate with this `index` in each cell of the selected level."""
        cells = slice(*self.learner.space.cell_offsets[self.selected : self.selected + 2])
        outputs = estimate_outputs(self.learner, self.selected)[cells]
        outputs = outputs.reshape(-1, *np.delete(self.game.action_counts, self.seat))
        return np.einsum(outputs, list(range(outputs.ndim)), [0, 1 + index])
