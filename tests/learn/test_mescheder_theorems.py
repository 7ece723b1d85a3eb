"""The theorems and known answers of Mescheder (2011) that concern strategies and models."""

from itertools import product

import numpy as np
import pytest
from support.machines import PD, make_random_deterministic, play_against_random

import counterplay as cp
from counterplay.learn.iohmm.em import HMMParameters
from counterplay.learn.iohmm.stepwise_em import compute_posteriors
from counterplay.models.machine import Inputs

TFT = cp.strategy("tit-for-tat")
C, D = range(2)


@pytest.mark.parametrize("y", [0, 0.2, 1 / 3, 0.9, 1])
def test_theorem_1_defection_is_best_against_a_stationary_opponent(y):
    response = cp.best_response(cp.strategy("random", p=y), PD, discount=0.9)
    assert response.description == "always defect"
    assert response.value == pytest.approx((1 + 4 * y) / (1 - 0.9))
    for x in (0, 0.3, 1):
        assert [x, 1 - x] @ PD.payoffs[0] @ [y, 1 - y] == pytest.approx(-x * y + 4 * y - x + 1)


@pytest.mark.parametrize("gamma", [0.5, 0.66, 2 / 3, 0.67, 0.95])
def test_theorem_3_tit_for_tat_best_responds_to_itself_from_two_thirds(gamma):
    best = cp.best_response(TFT, PD, discount=gamma).value
    assert (best == pytest.approx(3 / (1 - gamma))) == (gamma >= 2 / 3)


def test_tit_for_tat_is_never_subgame_perfect():
    def compute_value(own, other, gamma):  # two players who copy each other alternate for ever
        return (PD.payoffs[0, own, other] + gamma * PD.payoffs[0, other, own]) / (1 - gamma**2)

    for gamma in np.linspace(0, 0.999, 101):
        assert any(
            compute_value(1 - a, b, gamma) > compute_value(a, b, gamma)
            for a, b in product((C, D), repeat=2)
        )


def test_a_best_response_need_not_be_one_in_the_limit():
    response = cp.best_response(TFT, PD, discount=0.2)
    assert response.description == "always defect"
    assert response.mean_payoff < cp.best_response(TFT, PD, discount=1).mean_payoff


def test_theorem_4_the_chain_fits_m_moves_with_m_states():
    log = play_against_random(cp.strategy("random"), 50, game=cp.game("rps"))
    model = cp.fit(log, method="chain")
    assert (model.n_states, model.score(log).log_loss) == (50, 0)
    is_self_loop = model.table[:, 0] == np.arange(50)[:, None]
    assert is_self_loop.sum(axis=1).tolist() == [2] * 49 + [3]


@pytest.mark.parametrize("seed", range(5))
def test_theorem_5_a_moore_machine_is_a_hidden_state_model(seed):
    machine = make_random_deterministic(np.random.default_rng(seed), 5)
    model = HMMParameters.from_machine(machine, Inputs.OTHER)
    _, log_likelihood = compute_posteriors(play_against_random(machine, 200), model)
    assert log_likelihood == 0


def test_theorem_6_any_strategy_is_a_hidden_state_model():
    """States are (history, move), here up to four rounds, for an arbitrary strategy."""
    rng = np.random.default_rng(0)
    joint_actions = list(product((C, D), repeat=2))
    policy = {h: rng.dirichlet([1, 1]) for n in range(4) for h in product(joint_actions, repeat=n)}
    states = {pair: s for s, pair in enumerate(product(policy, (C, D)))}
    opening = np.zeros(len(states))
    transitions = np.zeros((len(states), 2, len(states)))
    opening[:2] = policy[()]
    for ((history, y), s), x in product(states.items(), (C, D)):
        next_history = (*history, (x, y))[-3:]
        transitions[s, x, [states[next_history, C], states[next_history, D]]] = policy[next_history]
    model = cp.Machine.stochastic(np.eye(2)[[y for _, y in states]], transitions, opening)
    for history in product(joint_actions, repeat=4):
        other, own = np.transpose(history)
        predicted = model.predict(cp.Log.from_moves([own], [other]))
        assert predicted == pytest.approx(np.array([policy[history[:t]] for t in range(4)]))


@pytest.mark.parametrize("n", [1, 2, 3])
def test_always_cooperating_agrees_with_tit_for_n_tat(n):
    log = play_against_random(cp.strategy(f"tit-for-{n}-tat"), 100_000)
    assert cp.strategy("always-c").score(log).accuracy == pytest.approx(1 - 2.0**-n, abs=0.01)


def test_noisy_win_stay_lose_shift_is_exact_with_its_own_move_as_the_state():
    same = [0.95, 0.05]
    different = [0.05, 0.95]
    model = cp.Machine.stochastic(np.eye(2), [[same, different], [different, same]], same)
    truth = cp.Machine.from_table([same, different], [[[0, 1], [1, 0]]] * 2)
    log = play_against_random(truth, 1000)
    assert model.predict(log) == pytest.approx(truth.predict(log))
