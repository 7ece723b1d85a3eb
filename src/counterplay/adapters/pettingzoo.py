"""Games as PettingZoo environments, and strategies as policies."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from counterplay.adapters.episodes import (
    EpisodeRunner,
    EpisodicPlayer,
    ObservationCodec,
    derive_next_seed,
    validate_render_mode,
)
from counterplay.adapters.optional_imports import require_extra
from counterplay.core.games import MAX_ACTIONS, BaseGame, Game
from counterplay.core.group_player import GroupPlayer
from counterplay.core.match import MatchRules
from counterplay.core.player import Playable, Player
from counterplay.core.rng import resolve_seed
from counterplay.utils.errors import InputError
from counterplay.utils.validation import validate_int

with require_extra("pettingzoo"):
    import pettingzoo
    from gymnasium import spaces

_RPS_LABELS = ("rock", "paper", "scissors", "spock", "lizard")
"""The order in PettingZoo's code. Its documentation swaps the last two."""

type AgentDict = dict[str, Any]


class RepeatedGame(pettingzoo.ParallelEnv):
    """A parallel environment in which each episode is a match of "player_0", "player_1", ...

    An observation has these entries for each of `memory` rounds, latest first: the agent's own move
    after noise, the other seats' in order, and the resulting state if the game has several. A round
    that has not been played shows the number of actions, and an inactive seat one more. In a game
    with turns, `info["action_mask"]` allows an inactive agent only action 0, which has no effect.

    Args:
        game: Any game.
        rounds: The round at which an episode is truncated. By default 200, or none with `stop`.
        noise: The probability that a move is replaced by a different one.
        stop: The probability that an episode terminates after each round.
        memory: The number of rounds in an observation.
        render_mode: Must be None.
    """

    metadata: ClassVar[dict[str, Any]] = {"name": "repeated_game_v0", "render_modes": []}
    render_mode = None

    def __init__(
        self,
        game: BaseGame,
        rounds: int | None = None,
        noise: float = 0.0,
        *,
        stop: float = 0.0,
        memory: int = 1,
        render_mode: str | None = None,
    ) -> None:
        validate_render_mode(render_mode)
        self._runner = EpisodeRunner(MatchRules(game, rounds, noise, stop), memory)
        self.possible_agents = [f"player_{seat}" for seat in range(game.n_seats)]
        self.agents: list[str] = []
        self.action_spaces = self._map_seats(lambda seat: spaces.Discrete(len(game.actions[seat])))
        self.observation_spaces = self._map_seats(
            lambda seat: spaces.MultiDiscrete(self._runner.get_observation_sizes(seat))
        )

    def action_space(self, agent: str) -> Any:
        """Return the Discrete space of the actions of `agent`."""
        return self.action_spaces[agent]

    def observation_space(self, agent: str) -> Any:
        """Return the MultiDiscrete space of the observations of `agent`."""
        return self.observation_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[AgentDict, AgentDict]:
        """Start an episode.

        Args:
            seed: The seed of the match. By default it is derived from the previous episode's.
            options: Ignored.

        Returns:
            The first observations and info dictionaries, by agent.
        """
        self._runner.reset(seed)
        self.agents = list(self.possible_agents)
        return self._map_seats(self._runner.get_observation), self._map_seats(self._runner.get_info)

    def step(self, actions: AgentDict) -> tuple[AgentDict, ...]:
        """Play one round.

        Args:
            actions: The index of each agent's action. An inactive agent may be omitted.

        Returns:
            The observations, payoffs, terminations, truncations and info dictionaries.
        """
        runner = self._runner
        agents = self.possible_agents
        runner.step(
            [runner.validate_action(seat, actions.get(agent)) for seat, agent in enumerate(agents)]
        )
        if runner.terminated or runner.truncated:
            self.agents = []
        return (
            self._map_seats(runner.get_observation),
            dict(zip(agents, runner.rewards, strict=True)),
            dict.fromkeys(agents, runner.terminated),
            dict.fromkeys(agents, runner.truncated),
            self._map_seats(runner.get_info),
        )

    def _map_seats(self, function: Callable[[int], Any]) -> AgentDict:
        return {agent: function(seat) for seat, agent in enumerate(self.possible_agents)}


def rps(actions: int = 3) -> BaseGame:
    """Build the game of PettingZoo's rock-paper-scissors environment, by stepping it.

    Args:
        actions: The number of actions, which is odd and at least 3.

    Returns:
        The game, with actions in the environment's order.
    """
    if validate_int("actions", actions, 3, MAX_ACTIONS) % 2 == 0:
        raise InputError(f"Rock-paper-scissors needs an odd number of actions, not {actions}")
    with require_extra("pettingzoo"):
        env = pettingzoo.make(
            "parallel", "classic/rps-v2", num_actions=actions, max_cycles=actions**2
        )
    env.reset()
    payoffs = np.empty((2, actions, actions))
    for joint_action in np.ndindex(actions, actions):
        _, rewards, *_ = env.step(dict(zip(env.possible_agents, joint_action, strict=True)))
        payoffs[:, *joint_action] = [rewards[agent] for agent in env.possible_agents]
    env.close()
    extra_labels = [f"action-{index + 1}" for index in range(len(_RPS_LABELS), actions)]
    return Game(payoffs, [*_RPS_LABELS[:actions], *extra_labels], "rps")


class Policy:
    """A strategy as a function of observations, for a `RepeatedGame` or PettingZoo's rps.

    Args:
        strategy: Anything that `counterplay.play` accepts.
        game: The game of the environment.
        seat: The index of the agent.
        seed: The seed of the first episode, from which those of later ones are derived.
        noise: The environment's noise, which `strategy` is told.

    Attributes:
        player: The strategy's player in the current episode.
    """

    player: Player | GroupPlayer

    def __init__(
        self,
        strategy: Playable,
        game: BaseGame,
        seat: int = 0,
        seed: int | None = None,
        noise: float = 0.0,
    ) -> None:
        self._episodic_player = EpisodicPlayer(strategy, game, seat, noise)
        self._next_seed = resolve_seed(seed)
        self._codec = ObservationCodec(game)
        self._last_action: int | None = None

    def __call__(self, observation: ArrayLike, done: bool = False) -> int | None:
        """Observe the latest round and choose an action. Call this once per round.

        Args:
            observation: The agent's observation. The first of an episode starts a new `player`.
            done: Whether the episode has ended.

        Returns:
            The index of the action, which is 0 for an inactive seat, or None if `done`.
        """
        episodic_player = self._episodic_player
        values = np.ravel(observation).tolist()
        if len(values) == 1:  # In rps the observation is only the other's move.
            values.insert(0, self._last_action)
        moves, state = self._codec.decode_observation(values, episodic_player.seat)
        if moves is None:
            self.player = episodic_player.start_episode(self._next_seed)
            self._next_seed = derive_next_seed(self._next_seed, episodic_player.game)
        elif self._last_action is None:
            raise InputError("A policy must see every observation of an episode, from the first")
        else:
            episodic_player.observe_moves(moves)
        self._last_action = None if done else episodic_player.select_action(state)
        return self._last_action
