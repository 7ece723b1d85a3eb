"""Mescheder's Theorem 2."""

import pytest

import counterplay as cp
from counterplay.agents.adversary import Adversary

BOS = cp.game("bos")


def play_majority(own, other):
    return int(2 * sum(other) > len(other))


@pytest.mark.parametrize("learner", [play_majority, cp.strategy("win-stay-lose-shift")])
def test_deterministic_learner_earns_0_where_the_best_response_earns_2(learner):
    adversary = Adversary(learner)
    assert cp.play(learner, adversary, BOS, 100, seed=0).mean_payoffs[0] == 0

    simulated = adversary.start(BOS, seat=1, seed=0)

    def imitate_adversary(own, other):
        if own:
            simulated.observe(other[-1], own[-1])
        return simulated.act()

    assert cp.play(imitate_adversary, adversary, BOS, 100, seed=0).payoffs[:, 0].min() >= 2


def test_randomizing_learner_can_secure_less_than_2():
    assert cp.security(BOS).value == pytest.approx(6 / 5)
