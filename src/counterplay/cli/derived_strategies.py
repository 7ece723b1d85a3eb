"""The strategies `machine:...` and `respond:...`, which are built once the game is known."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from counterplay.core.games import BaseGame
from counterplay.core.player import Strategy
from counterplay.core.projection import ObservationSpace
from counterplay.models.machine import Machine
from counterplay.models.model import Model
from counterplay.utils.errors import InputError


@dataclass(frozen=True, eq=False)
class InlineMachine:
    """The arguments of `Machine.deterministic`. One number stands for a row of equal states."""

    outputs: list[int] = field(default_factory=list)
    transitions: list[int | list[int]] = field(default_factory=list)
    name: str = "machine"

    def __post_init__(self) -> None:
        tables = (self.outputs, self.transitions)
        if not all(isinstance(table, list) and table for table in tables):
            raise InputError(
                "A machine needs two lists, as in machine:outputs=[0,1],transitions=[[0,1],0]"
            )

    def start(self, game: BaseGame, seat: int, seed: int, **settings: Any) -> Any:
        if game.is_matrix_game:
            view = game.get_view(seat)
        else:
            space = ObservationSpace.from_game(game, seat)
            row_lengths = (len(row) for row in self.transitions if isinstance(row, list))
            view = space.build_view(space.choose_default_projection(next(row_lengths, None)))
        rows = [
            row if isinstance(row, list) else [row] * len(view.other) for row in self.transitions
        ]
        return Machine.deterministic(self.outputs, rows, view=view).start(game, seat, seed)


@dataclass(frozen=True, eq=False)
class Responder:
    """`best_response(model).agent`, for the game, seat and noise of each match."""

    model: Model
    name: str

    def start(
        self, game: BaseGame, seat: int, seed: int, *, noise: float = 0.0, **settings: Any
    ) -> Any:
        agent = _build_agent(self.model, game, seat, noise)
        return agent.start(game, seat, seed, noise=noise, **settings)


@lru_cache(maxsize=32)  # planning takes longer than a match
def _build_agent(model: Model, game: BaseGame, seat: int, noise: float) -> Strategy:
    from counterplay.responses.best_response import best_response

    return best_response(model, game, seat, noise=noise).agent
