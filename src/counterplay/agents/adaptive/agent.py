"""The strategy `adaptive`: selecting its prior, starting a match, and saving."""

from collections import deque
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

from counterplay.agents.adaptive import beam_search
from counterplay.agents.adaptive.agent_state import DisclosedRules, make_agent_state
from counterplay.agents.adaptive.default_prior import generate_population
from counterplay.agents.adaptive.game_summary import summarize_game
from counterplay.agents.adaptive.group_agent import AdaptiveGroupPlayer
from counterplay.agents.adaptive.markov_models import make_markov_models
from counterplay.agents.adaptive.packed_state import PackedAgentState
from counterplay.agents.adaptive.settings import Settings, validate_settings
from counterplay.agents.adaptive.type_belief import make_type_belief
from counterplay.agents.adaptive.type_prior import Prior, make_shaped_planner
from counterplay.agents.coalition import MAX_HISTORY_ROUNDS
from counterplay.agents.safety_wrapper import guard_player
from counterplay.core.games import BaseGame, require_game, require_matrix_game
from counterplay.core.group_player import GroupPlayer
from counterplay.core.log import Log
from counterplay.core.player import Player
from counterplay.models.model import Model
from counterplay.models.record_io import read_record, write_record
from counterplay.models.records import AgentRecord
from counterplay.plan.point_based_policy_iteration import PlanningBudget, improve_controller
from counterplay.utils.arrays import Ints
from counterplay.utils.atomic_write import PathLike
from counterplay.utils.errors import InputError
from counterplay.utils.validation import (
    make_unknown_name_error,
    validate_bool,
    validate_float,
    validate_int,
)

SHIPPED_PRIOR_PATH = Path(__file__).with_name("prisoners-dilemma.json")
_DEFAULT_NAME = "adaptive"
_DEFAULT_SETTINGS = Settings()
_GENERATED_PRIOR_BUDGET = PlanningBudget(
    n_beliefs=200, max_nodes=24, n_samples=2, max_sweeps=4, tolerance=1e-3
)
"""Small, because this planning delays the first move."""
_MAX_PLANNED_OUTCOMES = 36
"""In a game with more outcomes, a generated prior uses the constant controllers unimproved."""


@dataclass(frozen=True, repr=False)
class Adaptive:
    """The strategy `adaptive`: it models the opponent online, and plans against the models.

    Args:
        guard: Whether to play inside the safety guard; see `Guarded`.
        priors: The priors from `train`. If empty, the game's payoffs select or generate one.
        settings: The weights and rates of the agent's components.
        name: The name in matches and tournaments.
    """

    guard: bool = True
    priors: tuple[Prior, ...] = ()
    settings: Settings = _DEFAULT_SETTINGS
    name: str = _DEFAULT_NAME

    def __post_init__(self) -> None:
        validate_bool("guard", self.guard)
        validate_settings(self.settings)
        if not isinstance(self.priors, tuple) or not all(isinstance(p, Prior) for p in self.priors):
            raise InputError("priors must be the tuple of an agent from counterplay.train")

    def __repr__(self) -> str:
        n_states = sum(prior.types.n_states for prior in self.priors)
        return f"<Adaptive: trained, {n_states:,} states>" if n_states else "<Adaptive>"

    def start(
        self,
        game: BaseGame,
        seat: int = 0,
        seed: int | None = None,
        *,
        noise: float = 0.0,
        rounds: int | None = None,
        stop: float = 0.0,
    ) -> Player | GroupPlayer:
        """Start a player for one match.

        Args:
            game: The game to play.
            seat: The player's seat.
            seed: The seed of the player's random numbers, or None for a random seed.
            noise: The probability that a move is replaced by a different one.
            rounds: An upper bound on the length of the match, or None if it is unknown.
            stop: The probability that the match ends after each round.

        Returns:
            A player that also has `model()` and `confidence`.

        Raises:
            InputError: If the agent was trained for a game whose outcomes rank differently, or
                a general game is too large.
        """
        seat = validate_int("seat", seat, maximum=require_game(game).n_seats - 1)
        rules = DisclosedRules(
            noise=validate_float("noise", noise),
            stop=validate_float("stop", stop),
            max_rounds=0 if rounds is None else validate_int("rounds", rounds, 1),
        )
        start_player = (
            self._start_matrix_player if game.is_matrix_game else self._start_group_player
        )
        player = start_player(game, seat, seed, rules)
        return guard_player(player, game, seat, rules.noise) if self.guard else player

    def _start_group_player(
        self, game: BaseGame, seat: int, seed: int | None, rules: DisclosedRules
    ) -> AdaptiveGroupPlayer:
        if self.priors:
            require_matrix_game(game, "A trained agent")
        return AdaptiveGroupPlayer(game, seat, seed, rules, self.settings)

    def _start_matrix_player(
        self, game: BaseGame, seat: int, seed: int | None, rules: DisclosedRules
    ) -> AdaptivePlayer:
        template = _build_template(self.priors, game, seat, rules.noise, rules.stop)
        initial = template.agent_state
        settings = Settings._make(map(float, self.settings))  # an int would change the Numba type
        state = make_agent_state(
            initial.belief, initial.markov_models, initial.game, rules, settings
        )
        return AdaptivePlayer(template.with_agent_state(state), game, seat, seed)

    def save(self, path: PathLike) -> None:
        """Write the agent and all its options as JSON, which `counterplay.load` reads.

        Args:
            path: The file to write.
        """
        write_record(self.to_record(), path)

    def to_record(self) -> AgentRecord:
        """Return the agent as plain data, omitting a name or setting that has its default value."""
        settings = {
            name: float(value)
            for name, value in self.settings._asdict().items()
            if value != getattr(_DEFAULT_SETTINGS, name)
        }
        return AgentRecord(
            guard=bool(self.guard),
            priors=[prior.to_record() for prior in self.priors],
            settings=settings,
            name=None if self.name == _DEFAULT_NAME else str(self.name),
        )

    @staticmethod
    def from_record(record: AgentRecord) -> Adaptive:
        """Return the agent that `record` holds. Raise InputError if it is not valid."""
        for name in record.settings:
            if name not in Settings._fields:
                raise make_unknown_name_error("setting", name, Settings._fields)
        return Adaptive(
            guard=record.guard,
            priors=tuple(Prior.from_record(prior) for prior in record.priors),
            settings=Settings(**record.settings),
            name=_DEFAULT_NAME if record.name is None else record.name,
        )


class AdaptivePlayer(Player):
    """The adaptive agent in one match."""

    state: PackedAgentState

    def __init__(
        self, state: PackedAgentState, game: BaseGame, seat: int, seed: int | None
    ) -> None:
        super().__init__(state, game.get_view(seat), seed)
        self._game = game
        self._seat = seat
        self._own_moves: deque[int] = deque(maxlen=MAX_HISTORY_ROUNDS)
        self._other_moves: deque[int] = deque(maxlen=MAX_HISTORY_ROUNDS)

    def update_from_block(self, own: Ints | list[int], other: Ints | list[int]) -> None:
        self._own_moves.extend(own if isinstance(own, list) else own.tolist())
        self._other_moves.extend(other if isinstance(other, list) else other.tolist())

    def model(self) -> Model:
        """Return the machine that `fit` learns from the opponent's last 100,000 moves.

        Raises:
            InputError: If no round has been played.
        """
        from counterplay.learn.registry import fit

        if not self._own_moves:
            raise InputError("The agent has not seen a round yet, so it has no model")
        log = Log.from_moves([self._other_moves], [self._own_moves], self._game, 1 - self._seat)
        return fit(log, method="machine")

    @property
    def confidence(self) -> float:
        """The mean predicted probability of the opponent's last 20 or so moves."""
        return self.state.agent_state.confidence


@lru_cache(maxsize=32)  # planning takes longer than many matches
def _build_template(
    trained_priors: tuple[Prior, ...], game: BaseGame, seat: int, noise: float, stop: float
) -> PackedAgentState:
    """Return a state that is never played, and whose tables `start` reuses."""
    prior = _select_prior(trained_priors, game, 1 - seat)
    if prior:
        planner = make_shaped_planner(prior.types, game, seat, noise, stop)
        controller = prior.get_nearest_plan(noise)
    else:
        planner = make_shaped_planner(generate_population(game, 1 - seat), game, seat, noise, stop)
        budget = _GENERATED_PRIOR_BUDGET
        if game.payoffs[0].size > _MAX_PLANNED_OUTCOMES:
            budget = budget._replace(n_samples=0)
        controller = improve_controller(planner, budget)
    summary = summarize_game(game, seat)
    state = make_agent_state(
        make_type_belief(planner, controller),
        make_markov_models(summary.payoffs, beam_search.MAX_STATES + 1, stop),
        summary,
        DisclosedRules(noise, stop, max_rounds=0),
        _DEFAULT_SETTINGS,
    )
    return PackedAgentState.from_agent_state(state)


def _select_prior(trained_priors: tuple[Prior, ...], game: BaseGame, seat: int) -> Prior | None:
    """Return the trained or shipped prior for an opponent in `seat`, or None if there is none."""
    prior = _find_compatible_prior(trained_priors, game, seat)
    if prior:
        return prior
    if trained_priors and not _find_compatible_prior(trained_priors, game, 1 - seat):
        raise InputError(
            f"This agent was trained for a game whose outcomes rank differently from those of "
            f"{game.name}. Train it for this game, or use the untrained strategy adaptive"
        )
    # Reading the shipped prior is slow, so only a game that may be a prisoner's dilemma does.
    if game.get_view(seat).cooperation and summarize_game(game, seat).has_dominant_action:
        return _find_compatible_prior(_load_shipped_priors(), game, seat)
    return None


def _find_compatible_prior(priors: tuple[Prior, ...], game: BaseGame, seat: int) -> Prior | None:
    """Prefer a prior that fits without a permutation of the actions."""
    for permute in (False, True):
        for prior in priors:
            converted = prior.to_view(game.get_view(seat), permute=permute)
            if converted:
                return converted
    return None


@cache
def _load_shipped_priors() -> tuple[Prior, ...]:
    return Adaptive.from_record(read_record(SHIPPED_PRIOR_PATH, AgentRecord)).priors
