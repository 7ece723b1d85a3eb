"""The reference for adapters that call a player round by round."""

from types import SimpleNamespace

from counterplay.core.player import start_player


class SteppedStrategy:
    """Makes `play` call `act` and `observe`, so that `strategy` draws from its own seed."""

    def __init__(self, strategy):
        self.strategy = strategy

    def start(self, *arguments, **settings):
        player = start_player(self.strategy, *arguments, **settings)
        return SimpleNamespace(act=player.act, observe=player.observe)
