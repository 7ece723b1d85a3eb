from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.machines import make_random_stochastic, play_against_random

import counterplay as cp
from counterplay.learn.iohmm.em import Corpus, HMMParameters, run_em
from counterplay.models.machine import Inputs

seeds = st.integers(0, 10**6)


def run_one_iteration(log, initial, inputs=Inputs.OTHER):
    return run_em(Corpus.from_log(log, initial.n_states), inputs, initial, 1, tol=0, pseudo_count=0)


def sum_over_paths(model, own, other):
    """Return the likelihood of one match and its expected counts, by enumeration."""
    opening, transitions, outputs = model
    counts = HMMParameters(*map(np.zeros_like, model))
    likelihood = 0.0
    for path in map(np.array, product(range(model.n_states), repeat=len(own))):
        edges = other[:-1], path[:-1], path[1:]
        probability = opening[path[0]] * transitions[edges].prod() * outputs[path, own].prod()
        likelihood += probability
        for table, cells in zip(counts, (path[0], edges, (path, own)), strict=True):
            np.add.at(table, cells, probability)
    return likelihood, [table / likelihood for table in counts]


def test_one_iteration_gives_the_known_update():
    initial = HMMParameters(
        np.array([0.5, 0.5]),
        np.array([[[0.5, 0.5], [0.25, 0.75]], [[0.9, 0.1], [0.6, 0.4]]]),
        np.array([[0.2, 0.8], [0.7, 0.3]]),
    )
    result = run_one_iteration(cp.Log.from_moves([[1, 0, 1, 0]], [[0, 1, 0, 0]]), initial)
    assert np.exp(result.log_likelihood) == pytest.approx(25137 / 320000)
    opening, transitions, outputs = result.parameters
    actual = [opening[0], *transitions[..., 0].flat, *outputs[:, 0]]
    expected = [0.681704, 0.237284, 0.096371, 0.949451, 0.757895, 0.213354, 0.754271]
    assert actual == pytest.approx(expected, abs=1e-6)


@given(
    seeds,
    st.integers(1, 3),
    st.lists(st.integers(1, 5), min_size=1, max_size=3),
    st.sampled_from([1, 40]),
)
def test_the_e_step_agrees_with_enumeration(seed, n_states, lengths, n_copies):
    """With many copies of each match, pairs of symbols are merged."""
    rng = np.random.default_rng(seed)
    own = [rng.integers(3, size=length) for length in lengths]
    other = [rng.integers(2, size=length) for length in lengths]
    log = cp.Log.from_moves(own * n_copies, other * n_copies, cp.Game(np.zeros((2, 3, 2))))
    initial = HMMParameters.from_random(rng, n_states, 2, 3)
    result = run_one_iteration(log, initial)
    sums = [sum_over_paths(initial, *match) for match in zip(own, other, strict=True)]
    log_likelihood = n_copies * sum(np.log(likelihood) for likelihood, _ in sums)
    assert result.log_likelihood == pytest.approx(log_likelihood)
    score = initial.to_machine(log.view, Inputs.OTHER).score(log)
    assert score.log_loss == pytest.approx(-log_likelihood / log.n_moves)
    for i, counts in enumerate(result.counts):
        assert counts == pytest.approx(n_copies * sum(tables[i] for _, tables in sums), abs=1e-9)


@pytest.mark.parametrize("inputs", Inputs)
def test_missing_actions_are_marginalized(inputs):
    initial = HMMParameters.from_random(np.random.default_rng(0), 3, 2**inputs.count, 2)

    def compute_likelihood(a, b, x, y):
        log = cp.Log.from_moves([[1, a, 0, b, 1]], [[0, 1, x, y, 0]])
        return np.exp(run_one_iteration(log, initial, inputs).log_likelihood)

    # The model predicts its own two actions, and the other's two are uniform.
    expected = sum(compute_likelihood(*actions) for actions in product((0, 1), repeat=4)) / 4
    assert compute_likelihood(-1, -1, -1, -1) == pytest.approx(expected)


@given(seeds, st.integers(1, 11), st.sampled_from(Inputs), st.sampled_from([0, 0.001, 1.0]))
def test_the_objective_never_decreases(seed, n_states, inputs, pseudo_count):
    rng = np.random.default_rng(seed)
    own, other = rng.choice([-1, 0, 1], (2, 3, 150), p=[0.05, 0.7, 0.25])
    corpus = Corpus.from_log(cp.Log.from_moves(own, other), n_states)
    initial = HMMParameters.from_random(rng, n_states, 2**inputs.count, 2)
    objectives = run_em(corpus, inputs, initial, 25, 0, pseudo_count).objectives
    assert len(objectives) == 25
    assert np.diff(objectives).min() > -1e-8


@pytest.mark.parametrize("n_states", [2, 9, 20])
def test_compression_and_rescaling_preserve_the_likelihood_of_a_long_log(n_states):
    machine = make_random_stochastic(np.random.default_rng(n_states), n_states, joint=True)
    log = play_against_random(machine, 30_000)
    assert len(Corpus.from_log(log, n_states).sequence.tokens) < 15_000
    result = run_one_iteration(log, HMMParameters.from_machine(machine, Inputs.BOTH), Inputs.BOTH)
    assert result.log_likelihood == pytest.approx(-machine.score(log).log_loss * 30_000, rel=1e-10)
    assert result.counts.outputs.sum(axis=0) == pytest.approx(np.bincount(log.own))


@pytest.mark.peer
@pytest.mark.parametrize(
    ("n_states", "lengths"), [(2, [5000]), (5, [1, 7, 300, 2]), (12, [10] * 200)]
)
def test_em_without_inputs_matches_hmmlearn(n_states, lengths):
    from hmmlearn.hmm import CategoricalHMM

    rng = np.random.default_rng(n_states)
    own = [rng.integers(3, size=length) for length in lengths]
    initial = HMMParameters.from_random(rng, n_states, 1, 3)
    peer = CategoricalHMM(n_states, n_iter=5, tol=-np.inf, init_params="")
    peer.startprob_, (peer.transmat_,), peer.emissionprob_ = initial
    peer.fit(np.concatenate(own)[:, None], lengths)
    log = cp.Log.from_moves(own, [np.zeros_like(actions) for actions in own])
    result = run_em(Corpus.from_log(log, n_states), Inputs.NONE, initial, 5, 0, 0)
    assert result.objectives == pytest.approx(list(peer.monitor_.history))
    peer_parameters = peer.startprob_, peer.transmat_[None], peer.emissionprob_
    for actual, expected in zip(result.parameters, peer_parameters, strict=True):
        assert actual == pytest.approx(expected, abs=1e-10)
