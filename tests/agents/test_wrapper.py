import pytest
from support.machines import PD

import counterplay as cp
from counterplay.agents.adversary import Adversary

pytestmark = pytest.mark.parametrize("wrapper", [cp.Guarded, Adversary])


class RecordingInnerStrategy:
    """Records its settings and whether it was closed. It is its own player."""

    is_closed = False

    def start(self, game, seat, seed, **settings):
        self.seed = seed
        self.settings = settings
        return self

    def act(self):
        return 0

    def observe(self, own, other):
        pass

    def close(self):
        self.is_closed = True


def test_inner_player_is_closed_after_the_match(wrapper):
    inner = RecordingInnerStrategy()
    cp.play(wrapper(inner), cp.strategy("random"), PD, 5)
    assert inner.is_closed


def test_inner_strategy_receives_the_disclosed_settings(wrapper):
    inner = RecordingInnerStrategy()
    cp.play(wrapper(inner), cp.strategy("random"), PD, 500, noise=0.1, stop=0.2, tell_length=True)
    assert inner.settings == {"noise": 0.1, "rounds": 500, "stop": 0.2}


def test_inner_seed_depends_on_the_seat(wrapper):
    strategies = RecordingInnerStrategy(), RecordingInnerStrategy()
    for seat, inner in enumerate(strategies):
        wrapper(inner).start(PD, seat, seed=7)
    assert strategies[0].seed != strategies[1].seed
