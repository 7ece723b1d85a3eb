import numpy as np
import pytest
from support.machines import PD, make_random_stochastic

import counterplay as cp


def compute_response(name, discount):
    return cp.best_response(cp.strategy(name), PD, discount=discount)


@pytest.mark.parametrize(
    ("name", "value", "mean_payoff", "text"),
    [
        ("tit-for-tat", 30, 3, "always cooperate: 3.0 a round"),
        ("tit-for-2-tat", 770 / 19, 4, "defect, then cooperate, repeat: 4.0 a round"),
        (
            "tit-for-3-tat",
            11930 / 271,
            13 / 3,
            "defect twice, then cooperate, repeat: 4.333 a round",
        ),
        ("random", 30, 3, "always defect: 3.0 a round"),
    ],
)
def test_values_match_closed_forms(name, value, mean_payoff, text):
    response = compute_response(name, 0.9)
    assert response.value == pytest.approx(value)
    assert response.mean_payoff == pytest.approx(mean_payoff)
    assert str(response) == text
    assert response.exact
    assert compute_response(name, 1).value == pytest.approx(mean_payoff)


def test_alternation_is_optimal_against_tit_for_tat_below_discount_two_thirds():
    assert compute_response("tit-for-tat", 0.6).value == pytest.approx(7.8125)
    assert compute_response("tit-for-tat", 0.66).mean_payoff == 2.5
    assert compute_response("tit-for-tat", 0.67).mean_payoff == 3


def test_mean_payoff_is_that_of_the_returned_strategy():
    assert compute_response("grim", 0.3).mean_payoff == 1
    assert compute_response("grim", 1).mean_payoff == 3


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("has_hidden_state", [False, True])
def test_mean_payoff_matches_simulation(has_hidden_state, noise):
    if has_hidden_state:
        machine = make_random_stochastic(np.random.default_rng(2), 4, joint=True)
        game = cp.game("pennies")
    else:
        machine = cp.strategy("tit-for-3-tat")
        game = PD
    response = cp.best_response(machine, game, seat=1, noise=noise)
    match = cp.play(machine, response.strategy, game, 500_000, noise, seed=0)
    assert response.exact != has_hidden_state
    assert match.mean_payoffs[1] == pytest.approx(response.mean_payoff, abs=0.01)


@pytest.mark.parametrize(("other", "expected"), [([0] * 50, True), ([0, 1] * 25, False)])
def test_reliance_on_unknown_transitions_is_reported(other, expected):
    model = cp.fit(cp.Log.from_moves([[0] * 50], [other], PD), method="context")
    assert cp.best_response(model).relies_on_unknown is expected


def test_default_seat_is_opposite_the_fitted_model():
    log = cp.Log.from_moves([[0] * 99], [[0, 1, 1] * 33], cp.game("bos"), seat=0)
    response = cp.best_response(cp.fit(log, method="context"))
    assert response.seat == 1
    assert response.mean_payoff == pytest.approx(2, abs=0.02)


def test_online_learner_is_rejected():
    with pytest.raises(cp.InputError, match="not a machine"):
        compute_response("q-learning", 0.9)
