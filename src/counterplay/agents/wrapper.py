"""The base class of players that wrap another player.

A wrapper's state is a NamedTuple whose `act` and `observe` call those of its field `inner`.
Around a compiled state, both are inlined into the match loop. Around any other, the same two
methods run as Python.
"""

import inspect
from functools import partial
from types import SimpleNamespace
from typing import Any

from counterplay.core.games import SeatView
from counterplay.core.player import Player, is_compiled
from counterplay.utils.arrays import Ints


class WrapperPlayer(Player):
    """Plays `wrapper_state`, and keeps its field `inner` equal to the wrapped player's state."""

    def __init__(self, wrapper_state: Any, inner: Player, view: SeatView, seed: int) -> None:
        self.wrapper_state = wrapper_state
        self.inner = inner
        super().__init__(make_runnable(wrapper_state), view, seed)

    def get_rounds_until_update(self) -> int:
        return self.inner.get_rounds_until_update()

    def update_from_block(self, own: Ints | list[int], other: Ints | list[int]) -> None:
        self.inner.update_from_block(own, other)
        if self.inner.state is not self.wrapper_state.inner:
            self.wrapper_state = self.wrapper_state._replace(inner=self.inner.state)
            self.state = make_runnable(self.wrapper_state)

    def close(self) -> None:
        self.inner.close()


def make_runnable(wrapper_state: Any) -> Any:
    """Return `wrapper_state` if it can be compiled, and else its methods as Python functions."""
    if is_compiled(wrapper_state.inner):
        return wrapper_state
    cls = type(wrapper_state)
    names = ("act", "observe") if hasattr(cls, "act") else ("select_move", "observe_step")
    return SimpleNamespace(
        **{name: partial(inspect.unwrap(getattr(cls, name)), wrapper_state) for name in names}
    )
