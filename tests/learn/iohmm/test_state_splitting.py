import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.machines import PD, play_against_random

import counterplay as cp
from counterplay.learn.iohmm.em import HMMParameters
from counterplay.learn.iohmm.state_splitting import split_into_windows, split_states
from counterplay.learn.iohmm.stepwise_em import compute_posteriors

LOG = cp.Log.from_moves([[1, 0, 1, 0]], [[0, 1, 0, 0]])


def measure_errors(truth, n_runs, game=PD, **options):
    """Return each run's mean absolute error in the probabilities on a new match."""
    errors = np.empty(n_runs)
    for seed in range(n_runs):
        train_log = play_against_random(truth, 2000, seed=seed, game=game)
        test_log = play_against_random(truth, 500, seed=seed + 1000, game=game)
        model = cp.fit(train_log, seed=seed, method="state-splitting", **options)
        errors[seed] = abs(model.predict(test_log) - truth.predict(test_log)).mean()
    return errors


@given(st.integers(0, 10**6), st.integers(3, 9))
def test_a_split_preserves_the_likelihood(seed, max_states):
    rng = np.random.default_rng(seed)
    model = HMMParameters.from_random(rng, 3, 2, 2)
    larger = split_states(model, rng.integers(3, size=(2, 3, 3)), max_states)
    assert larger.n_states <= max_states
    assert compute_posteriors(LOG, larger)[1] == pytest.approx(compute_posteriors(LOG, model)[1])


def test_windows_cross_matches_and_the_last_is_full():
    log = cp.Log.from_moves([[0, 1, 2], [3, 4], [5, 6]], [[0, 0, 0], [0, 0], [0, 0]])
    windows = list(split_into_windows(log, 4))
    assert [window.own.tolist() for window in windows] == [[0, 1, 2, 3], [3, 4, 5, 6]]
    assert [window.lengths.tolist() for window in windows] == [[3, 1], [2, 2]]


@pytest.mark.parametrize("n", [1, 2, 3])
def test_the_repaired_test_learns_tit_for_n_tat(n):
    assert np.count_nonzero(measure_errors(cp.strategy(f"tit-for-{n}-tat"), 20) < 0.01) >= 19


def test_the_return_test_learns_tit_for_3_tat_and_the_printed_test_does_not():
    truth = cp.strategy("tit-for-3-tat")
    assert np.median(measure_errors(truth, 7, test="printed")) > 0.05
    assert measure_errors(truth, 7, test="return").max() < 0.01


@pytest.mark.parametrize(
    ("test", "max_error"), [("repaired", 0.01), ("return", 0.01), ("printed", 0.3)]
)
def test_splitting_learns_a_player_with_three_actions(test, max_error):
    """Uniform predictions would have an error of 4/9."""
    errors = measure_errors(cp.strategy("beat-last"), 5, cp.game("rps"), test=test)
    assert np.median(errors) < max_error


def test_the_return_test_requires_payoffs():
    with pytest.raises(cp.InputError, match="needs the payoffs"):
        cp.fit(LOG, method="state-splitting", test="return")
