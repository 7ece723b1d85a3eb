from itertools import product

import numpy as np
import pytest
from support.machines import play_against_random

import counterplay as cp
from counterplay.learn.iohmm.em import Corpus, HMMParameters, run_em
from counterplay.learn.iohmm.stepwise_em import (
    apply_printed_update,
    compute_posteriors,
    iterate_stepwise_updates,
)
from counterplay.models.machine import Inputs

MODEL = HMMParameters(
    np.array([0.5, 0.5]),
    np.array([[[0.5, 0.5], [0.25, 0.75]], [[0.9, 0.1], [0.6, 0.4]]]),
    np.array([[0.2, 0.8], [0.7, 0.3]]),
)
OWN = [1, 0, 1, 0]
OTHER = [0, 1, 0, 0]
LOG = cp.Log.from_moves([OWN], [OTHER])


def test_posteriors_match_a_sum_over_paths():
    opening, transitions, outputs = MODEL
    joint = np.zeros((4, 2, 2))
    for path in product(range(2), repeat=4):
        probability = outputs[path, OWN].prod() * transitions[OTHER[:3], path[:3], path[1:]].prod()
        joint[range(4), path, (*path[1:], path[3])] += opening[path[0]] * probability
    xi, log_likelihood = compute_posteriors(LOG, MODEL)
    assert np.exp(log_likelihood) == pytest.approx(25137 / 320000)
    assert xi == pytest.approx(joint / joint[0].sum())


def test_eq_13_gives_the_known_update():
    opening, transitions, outputs = apply_printed_update(LOG, MODEL)[0]
    actual = [opening[0], *transitions[..., 0].flat, *outputs[:, 0]]
    expected = [0.681704, 0.237284, 0.096371, 0.949451, 0.757895, 0.558192, 0.803600]
    assert actual == pytest.approx(expected, abs=1e-6)


def test_eq_13_can_lower_the_likelihood():
    rng = np.random.default_rng(0)
    log = cp.Log.from_moves([rng.integers(2, size=100)], [rng.random(100) < 0.1])
    model = HMMParameters.from_random(rng, 2, 2, 2)
    log_likelihoods = []
    for _ in range(50):
        model, log_likelihood = apply_printed_update(log, model)
        log_likelihoods.append(log_likelihood)
    assert np.diff(log_likelihoods).min() < -0.01


def test_stepwise_updates_are_em_on_each_prefix():
    own = [1, 0, -1, 1, 0, 0]
    other = [0, 1, 1, -1, 0, 1]
    updates = iterate_stepwise_updates(cp.Log.from_moves([own], [other]), MODEL, 0.01)
    expected = MODEL
    for n_moves, actual in zip(range(2, 7), updates, strict=True):
        corpus = Corpus.from_log(cp.Log.from_moves([own[:n_moves]], [other[:n_moves]]), 2)
        expected = run_em(corpus, Inputs.OTHER, expected, 1, 0.0, 0.01).parameters
        for actual_table, expected_table in zip(actual, expected, strict=True):
            assert actual_table == pytest.approx(expected_table)


def test_stepwise_learning_requires_a_pseudo_count():
    truth = cp.strategy("tit-for-2-tat")
    log = play_against_random(truth, 500)
    options = {"method": "baum-welch-stepwise", "states": 3}
    assert cp.fit(log, **options).score(play_against_random(truth, 3000, seed=1)).accuracy > 0.998
    with pytest.raises(cp.InputError, match="Raise pseudo_count"):
        cp.fit(log, pseudo_count=0, **options)
