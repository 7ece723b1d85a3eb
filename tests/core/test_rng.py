import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from counterplay.core.rng import (
    compute_cdf,
    derive_player_seed,
    derive_seed,
    derive_uniform,
    draw_uniform,
    resolve_player_seed,
    sample_categorical,
)


def test_seed_zero_gives_the_reference_sequence_of_splitmix64():
    reference = [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]
    assert [derive_seed(0, counter) for counter in range(3)] == [bits >> 11 for bits in reference]


def test_streams_are_uniform_and_uncorrelated():
    draws = [[draw_uniform(seed, counter) for counter in range(10_000)] for seed in (1, 2)]
    draws.append([derive_uniform(u) for u in draws[0]])
    assert all(stats.kstest(stream, "uniform").pvalue > 0.01 for stream in draws)
    assert np.corrcoef(draws) == pytest.approx(np.eye(3), abs=0.04)


@given(st.integers(0, 2**63 - 1), st.sampled_from([0, 1]))
def test_player_seed_depends_on_the_seat_and_is_resolved_only_once(seed, seat):
    player_seed = resolve_player_seed(seed, seat)
    assert player_seed != resolve_player_seed(seed, 1 - seat)
    assert resolve_player_seed(player_seed, seat) == player_seed
    assert resolve_player_seed(pickle.loads(pickle.dumps(player_seed)), seat) == player_seed
    seed_in_match = derive_player_seed(seed, seat)
    assert resolve_player_seed(seed_in_match, seat) == seed_in_match


@pytest.mark.parametrize(("u", "expected"), [(0.0, 1), (np.nextafter(1.0, 0.0), 10)])
def test_outcome_of_probability_zero_is_never_sampled(u, expected):
    probabilities = np.array([0, *[0.1] * 10, 0])  # the floating-point sum is below 1
    assert sample_categorical(compute_cdf(probabilities), u) == expected
