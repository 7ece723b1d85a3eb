"""Axelrod players whose history is a plain list.

`axelrod.History` hashes six enums per round and is indexed through Python methods, which together
cost more than most strategies do. The classes here override only public members of `Player`.
"""

from collections import Counter
from collections.abc import Mapping
from functools import cache
from typing import Any, Self

import axelrod as axl

_DEFECT = axl.Action.D
_LIBRARY_CLASSES = frozenset(axl.all_strategies)


class ListHistory(list[Any]):
    """A player's moves, with the read interface of `axelrod.History`."""

    def __init__(self) -> None:
        self.coplays: list[Any] = []
        self.defections = 0
        self._state_counts: Counter[Any] = Counter()

    @property
    def cooperations(self) -> int:
        return len(self) - self.defections

    @property
    def state_distribution(self) -> Counter[Any]:
        """Counts of (play, coplay) pairs, updated on demand."""
        start = self._state_counts.total()
        self._state_counts.update(zip(self[start:], self.coplays[start:], strict=True))
        return self._state_counts

    def copy(self) -> Any:
        return axl.History(self, self.coplays)

    def flip_plays(self) -> Any:
        return self.copy().flip_plays()

    def __str__(self) -> str:
        return axl.action.actions_to_str(self)


class ListHistoryPlayer(axl.Player):
    """A player with a `ListHistory`. On its own, it represents the opponent of a strategy."""

    history: Any = None  # Shadows the read-only property.

    def __new__(cls, **options: Any) -> Self:
        # Not in __init__, which some strategies skip by calling Player.__init__ directly.
        player = super().__new__(cls, **options)
        player.history = ListHistory()
        return player

    @classmethod
    def init_params(cls, **options: Any) -> dict[str, Any]:
        """Skip the signature inspection: `options` is the `init_kwargs` of another instance."""
        return options

    def update_history(self, play: Any, coplay: Any) -> None:
        history = self.history
        history.append(play)
        history.coplays.append(coplay)
        if play is _DEFECT:
            history.defections += 1

    def reset(self) -> None:
        self.history = ListHistory()
        super().reset()

    @property
    def cooperations(self) -> int:
        return self.history.cooperations

    @property
    def defections(self) -> int:
        return self.history.defections

    @property
    def state_distribution(self) -> Counter[Any]:
        return self.history.state_distribution


def create_player(player_class: Any, options: Mapping[str, Any]) -> Any:
    """Return `player_class(**options)`, with a `ListHistory` if that is known to be safe.

    It is not safe for a user's class, because some of Axelrod's transformers replace the stored
    history, nor for a class that rebuilds its history when it is unpickled.
    """
    if player_class in _LIBRARY_CLASSES and not hasattr(player_class, "__setstate__"):
        player_class = _derive_list_history_class(player_class)
    return player_class(**options)


@cache
def _derive_list_history_class(player_class: Any) -> Any:
    class DerivedPlayer(player_class, ListHistoryPlayer):
        def __reduce__(self) -> tuple[Any, ...]:  # A local class cannot be pickled by name.
            return create_player, (player_class, self.init_kwargs), vars(self)

    return DerivedPlayer
