import numpy as np
import pytest
from support.machines import PD

import counterplay as cp
from counterplay.models.teammates import HEADS, TAILS, TEAM_GAME

COORDINATION = cp.game("coordination")


def test_markov_teammate_is_the_minimal_machine_of_its_policy():
    teammate = cp.markov_teammate(["other-1", "other-2"], min, PD)
    assert teammate.n_states == 3
    assert cp.compare(teammate, cp.strategy("tit-for-2-tat"), PD).equivalent


@pytest.mark.parametrize(
    ("name", "game", "optimum"),
    [
        ("strong", TEAM_GAME, 0.9),
        ("weak", TEAM_GAME, 0.7),
        ("parity", COORDINATION, 1),
        ("noisy-parity", COORDINATION, 0.9),
        ("parity", cp.Game([np.diag([1, 0.2])] * 2), 0.5),
    ],
)
def test_best_response_attains_the_known_optimum(name, game, optimum):
    response = cp.best_response(cp.strategy(f"{name}-teammate"), game, seat=0, discount=1)
    assert response.mean_payoff == pytest.approx(optimum)


def test_parity_is_multichain_and_has_memory_1():
    teammate = cp.strategy("parity-teammate")

    def get_mean_payoff(policy):
        return cp.play(policy, teammate, COORDINATION, 100, seed=0).mean_payoffs[0]

    assert get_mean_payoff(lambda own, other: TAILS) == 0
    assert get_mean_payoff(lambda own, other: TAILS if own else HEADS) == 1
    moves = cp.play(cp.strategy("random"), teammate, COORDINATION, 5000, seed=0).moves
    assert ((moves[1:, 1] == HEADS) == (moves[:-1, 0] != moves[:-1, 1])).all()
