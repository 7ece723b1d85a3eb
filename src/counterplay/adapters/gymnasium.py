"""A Gymnasium environment whose agent plays a game against strategies."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from counterplay.adapters.episodes import EpisodeRunner, EpisodicPlayer, validate_render_mode
from counterplay.adapters.optional_imports import require_extra
from counterplay.core.games import BaseGame
from counterplay.core.match import MatchRules
from counterplay.core.player import Playable
from counterplay.utils.arrays import Ints
from counterplay.utils.errors import InputError
from counterplay.utils.validation import validate_int

with require_extra("gymnasium"):
    import gymnasium


class SparringEnv(gymnasium.Env):
    """An environment in which each episode is a match against new players of `opponent`.

    An observation has these entries for each of `memory` rounds, latest first: the agent's move
    after noise, the other seats' in order, and the resulting state if the game has several. A round
    that has not been played shows the number of actions, and an inactive seat one more. In a game
    with turns, `info["action_mask"]` allows an inactive agent only action 0, which has no effect.

    Args:
        opponent: Anything that `counterplay.play` accepts, for all other seats, or a list with
            one for each.
        game: Any game.
        rounds: The round at which an episode is truncated. By default 200, or none with `stop`.
        noise: The probability that a move is replaced by a different one.
        stop: The probability that an episode terminates after each round.
        seat: The agent's seat.
        memory: The number of rounds in an observation.
        render_mode: Must be None.
    """

    def __init__(
        self,
        opponent: Playable | Sequence[Playable],
        game: BaseGame,
        rounds: int | None = None,
        noise: float = 0.0,
        *,
        stop: float = 0.0,
        seat: int = 0,
        memory: int = 1,
        render_mode: str | None = None,
    ) -> None:
        validate_render_mode(render_mode)
        self._runner = EpisodeRunner(MatchRules(game, rounds, noise, stop), memory)
        self.seat = validate_int("seat", seat, maximum=game.n_seats - 1)
        other_seats = [index for index in range(game.n_seats) if index != self.seat]
        if isinstance(opponent, str):
            raise InputError(f"opponent must be a strategy, as in cp.strategy({opponent!r})")
        strategies = opponent if isinstance(opponent, Sequence) else [opponent] * len(other_seats)
        if len(strategies) != len(other_seats):
            raise InputError(
                f"In {game.name}, opponent must be one strategy or a list of {len(other_seats)}, "
                f"not of {len(strategies)}"
            )
        self.opponents = [
            EpisodicPlayer(strategy, game, other_seat, noise)
            for strategy, other_seat in zip(strategies, other_seats, strict=True)
        ]
        self.action_space = gymnasium.spaces.Discrete(len(game.actions[seat]))
        self.observation_space = gymnasium.spaces.MultiDiscrete(
            self._runner.get_observation_sizes(seat)
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Ints, dict[str, Any]]:
        """Start an episode.

        Args:
            seed: The seed of the match. By default it is derived from the previous episode's.
            options: Ignored.

        Returns:
            The first observation and the info dictionary.
        """
        super().reset(seed=seed)
        self._runner.reset(seed)
        for opponent in self.opponents:
            opponent.start_episode(self._runner.seed)
        return self._runner.get_observation(self.seat), self._runner.get_info(self.seat)

    def step(self, action: int) -> tuple[Ints, float, bool, bool, dict[str, Any]]:
        """Play one round.

        Args:
            action: The index of the agent's action.

        Returns:
            The observation, the agent's payoff, `terminated`, `truncated` and the info
            dictionary.
        """
        runner = self._runner
        seat = self.seat
        own_action = runner.validate_action(seat, action)
        actions = [opponent.select_action(runner.stepper.state) for opponent in self.opponents]
        actions.insert(seat, own_action)
        runner.step(actions)
        for opponent in self.opponents:
            opponent.observe_moves(runner.moves)
        return (
            runner.get_observation(seat),
            runner.rewards[seat],
            runner.terminated,
            runner.truncated,
            runner.get_info(seat),
        )

    def close(self) -> None:
        """Close the opponents' players."""
        with ExitStack() as stack:
            for opponent in self.opponents:
                stack.callback(opponent.close)
