import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.machines import PD, make_random_deterministic, play_against_random

import counterplay as cp
from counterplay.learn.deterministic import us_lstar


def fit_counterexample(**options):
    """The source's symbols 1 and 2 are 0 and 1 here."""
    log = cp.Log.from_moves([[0, 1, 1, 0]], [[1, 0, 1, 0]])
    initial = cp.Machine.deterministic([0, 1, 1], [[0, 1], [2, 0], [0, 1]])
    return cp.fit(log, method="us-lstar", initial=initial, **options)


def test_theorem_7_gives_five_states_from_four_observations():
    model = fit_counterexample(order=[1, 0], revise=False)
    assert model.outputs.argmax(axis=1).tolist() == [0, 1, 1, 0, 1]
    assert model.table[:, 0].tolist() == [[0, 1], [2, 0], [0, 3], [4, 0], [0, 1]]


def test_theorem_7_depends_on_the_input_order_and_on_revision():
    assert fit_counterexample(order=[0, 1], revise=False).n_states == 4
    assert fit_counterexample(order=[1, 0]).n_states == 2


@given(
    st.integers(0, 10**6), st.integers(2, 3), st.booleans(), st.sampled_from(["chain", "us-lstar"])
)
def test_the_result_reproduces_every_match(seed, n_actions, revise, method):
    truth = make_random_deterministic(np.random.default_rng(seed), 3, n_actions)
    game = cp.Game(np.zeros((2, n_actions, n_actions)))
    log = play_against_random(truth, 6, seed=seed, game=game, matches=3)
    options = {"revise": revise} if method == "us-lstar" else {}
    assert cp.fit(log, method=method, **options).score(log).log_loss == 0


@pytest.mark.parametrize("n", [1, 2, 3])
def test_tit_for_n_tat_is_recovered(n):
    truth = cp.strategy(f"tit-for-{n}-tat")
    model = cp.fit(play_against_random(truth, 500, seed=n), method="us-lstar")
    assert cp.compare(model, truth, PD).equivalent
    assert model.held_out.accuracy > 0.95


def test_a_random_player_exceeds_the_step_budget(monkeypatch):
    monkeypatch.setattr(us_lstar, "BASE_STEPS", 10_000)
    with pytest.raises(cp.InputError, match="keeps adding states"):
        cp.fit(play_against_random(cp.strategy("random"), 200), method="us-lstar")


def test_a_missing_own_move_is_a_hole_and_a_missing_input_is_rejected():
    log = cp.Log.from_moves([[0, 1, -1, 1, 0, 0, 1]], [[1, 0, 1, 0, 0, 1, -1]])
    assert cp.fit(log, method="us-lstar").score(log).log_loss == 0
    with pytest.raises(cp.InputError, match="missing"):
        cp.fit(cp.Log.from_moves([[0, 1, 1]], [[1, -1, 0]]), method="us-lstar")
