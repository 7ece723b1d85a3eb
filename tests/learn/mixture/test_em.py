import numpy as np
import pytest
from scipy.special import logsumexp, softmax

from counterplay.learn.mixture.em import (
    MIN_PROBABILITY,
    EMSettings,
    MixtureData,
    compute_responsibilities,
    normalize_log_weights,
    run_mixture_em,
)
from counterplay.utils.arrays import normalize_rows

INITIAL_SHARES = np.array([[0.5, 0.5]])
INITIAL_THETA = np.array([[0.5, 0.3, 0.2, 0.2, 0.3, 0.5]])


def build_data(counts):
    """Return a mixture of two multinomials over the three columns of `counts`."""
    n_subjects = len(counts)
    return MixtureData(
        counts=np.tile(counts, 2).astype(float),
        offsets=np.zeros((n_subjects, 2)),
        group=np.zeros(n_subjects, dtype=np.int64),
        block=np.zeros(n_subjects, dtype=np.int64),
        column_bounds=np.array([0, 3, 6]),
        column_cell=np.arange(6),
        cell_distribution=np.repeat([0, 1], 3),
        theta_bounds=np.tile([MIN_PROBABILITY, 1.0], (6, 1)),
    )


@pytest.fixture
def counts():
    probabilities = np.repeat([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]], [25, 15], axis=0)
    return np.random.default_rng(0).multinomial(8, probabilities)


def test_log_weights_are_normalized_as_in_scipy():
    log_weights = np.array([[0.0, 1.0, -np.inf], [-2000.0, -2001.0, -3000.0]])
    probabilities, log_totals = normalize_log_weights(log_weights)
    assert probabilities == pytest.approx(softmax(log_weights, axis=1))
    assert log_totals == pytest.approx(logsumexp(log_weights, axis=1))


def test_responsibilities_follow_bayes_rule(counts):
    priors = np.array([0.8, 0.2])
    joint = priors * (INITIAL_THETA.reshape(2, 3) ** counts[:, None]).prod(axis=2)
    responsibilities, marginals = compute_responsibilities(
        build_data(counts), priors, INITIAL_THETA
    )
    assert responsibilities == pytest.approx(normalize_rows(joint))
    assert marginals == pytest.approx(np.log(joint.sum(axis=1)))


@pytest.mark.parametrize(("share_pseudo_count", "theta_pseudo_count"), [(0.0, 0.0), (3.0, 0.5)])
def test_result_is_a_fixed_point_of_the_m_step(counts, share_pseudo_count, theta_pseudo_count):
    data = build_data(counts)
    settings = EMSettings(1e-9, 1000, share_pseudo_count, theta_pseudo_count)
    weights = np.ones((1, len(counts)))
    (shares,), (theta,) = run_mixture_em(data, weights, INITIAL_SHARES, INITIAL_THETA, settings)
    responsibilities, _ = compute_responsibilities(data, shares, theta)
    expected_shares = normalize_rows(responsibilities.sum(axis=0) + share_pseudo_count)
    expected_theta = normalize_rows(responsibilities.T @ counts + theta_pseudo_count)
    assert shares.ravel() == pytest.approx(expected_shares)
    assert theta.reshape(2, 3) == pytest.approx(expected_theta)
    assert theta.reshape(2, 3).argmax(axis=1).tolist() == [0, 2]


def test_integer_weights_equal_repeated_subjects(counts):
    multiplicities = np.arange(len(counts)) % 3
    repeated = np.repeat(counts, multiplicities, axis=0)
    arguments = INITIAL_SHARES, INITIAL_THETA, EMSettings(1e-9, 1000)
    actual = run_mixture_em(build_data(counts), multiplicities[None].astype(float), *arguments)
    expected = run_mixture_em(build_data(repeated), np.ones((1, len(repeated))), *arguments)
    assert np.dstack(actual) == pytest.approx(np.dstack(expected))
