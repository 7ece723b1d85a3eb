import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.machines import PD, make_random_stochastic

import counterplay as cp
from counterplay.models.per_seat import PerSeatModel

TFT = cp.strategy("tit-for-tat")
ALLD = cp.strategy("always-D")
ALLC = cp.strategy("always-C")
RANDOM = cp.strategy("random")


@given(
    seed=st.integers(0, 2**63 - 1),
    shape=st.sampled_from([(2, 2), (3, 3)]),
    noise=st.sampled_from([0, 0.1]),
    horizon=st.sampled_from([(1, 0), (30, 0), (4200, 0), (None, 0.05), (10, 0.1)]),
    symmetric=st.booleans(),
)
def test_every_match_equals_play_with_its_seed(seed, shape, noise, horizon, symmetric):
    rng = np.random.default_rng(seed)
    rounds, stop = horizon
    payoffs = rng.normal(size=(2, *shape))
    game = cp.Game([payoffs[0], payoffs[0].T] if symmetric else payoffs)
    players = [
        cp.strategy("alternator"),
        make_random_stochastic(rng, 3, shape, joint=True),
        cp.Machine.deterministic(np.arange(4) % shape[0], rng.integers(4, size=(4, shape[1]))),
        cp.strategy("copycat") if rounds == 4200 else lambda own, other: sum(other) % shape[0],
    ]
    result = cp.tournament(players, game, rounds, 2, noise, seed, stop=stop)
    _, pairs, seeds = result.schedule.make_batch(np.arange(result.n_matches))
    assert len(set(seeds)) == len(seeds) == (20 if symmetric else 32)
    for index, (i, j) in enumerate(pairs):
        match = cp.play(players[i], players[j], game, rounds, noise, seeds[index], stop=stop)
        assert result.rounds[index] == len(match.moves)
        assert result.payoffs[index] == pytest.approx(match.mean_payoffs, abs=1e-12)


def test_per_seat_model_plays_the_machine_of_each_seat():
    result = cp.tournament([PerSeatModel((ALLD, ALLC))], PD, repetitions=1)
    assert result.payoffs.tolist() == [[5, 0]]


def test_memory_does_not_grow_with_the_rounds():
    def measure_peak_memory(rounds):
        tracemalloc.start()
        cp.tournament([cp.strategy("q-learning"), RANDOM], PD, rounds, 1)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    cp.tournament([cp.strategy("q-learning"), RANDOM], PD, 1, 1)
    assert measure_peak_memory(2_000_000) < 2 * measure_peak_memory(200_000)


@pytest.mark.parametrize(("rounds", "stop"), [(7, 0.0), (None, 0.2), (7, 0.2)])
def test_players_are_told_the_horizon_but_not_the_drawn_length(rounds, stop):
    horizons = set()

    class Recorder:
        def start(self, game, seat, seed, *, noise, rounds, stop=0.0):
            horizons.add((rounds, stop))
            return TFT.start(game, seat, seed)

    cp.tournament([Recorder()], PD, rounds, stop=stop, tell_length=True)
    assert horizons == {(rounds, stop)}
