import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.machines import PD, make_random_stochastic

import counterplay as cp
from counterplay.core.player import is_compiled


@given(
    seed=st.integers(0, 10**6),
    shape=st.tuples(st.integers(1, 4), st.integers(1, 4)),
    seat=st.integers(0, 1),
    margin=st.sampled_from([0, 0.05, 0.3]),
    slack=st.sampled_from([0, 0.5, 5]),
    adversarial_rate=st.sampled_from([0, 0.7, 1]),
)
def test_lower_bound_holds_in_every_round(seed, shape, seat, margin, slack, adversarial_rate):
    """The adversary sees the move before choosing its own. The total is computed independently."""
    rng = np.random.default_rng(seed)
    game = cp.Game(rng.normal(3, 10, size=(2, *shape)))
    payoffs = game.get_payoffs(seat)
    maximin = cp.security(game, seat)
    payoff_range = np.ptp(payoffs) or 1.0
    intended_moves = []

    def play_randomly(own, other):
        intended_moves.append(int(rng.integers(len(payoffs))))
        return intended_moves[-1]

    player = cp.Guarded(play_randomly, margin, slack).start(game, seat, seed)
    total = 0.0
    for t in range(1, 150):
        lower_bound = (maximin.value - margin * payoff_range) * t - slack * payoff_range
        is_overridden = player.surplus < player.wrapper_state.required_payoff
        own = player.act()
        mix = maximin.mix if is_overridden else np.eye(len(payoffs))[intended_moves[-1]]
        assert mix[own] > 0
        if is_overridden:  # only if the worst payoff would violate the bound
            assert total + payoffs.min() < lower_bound + 1e-6
        expected = mix @ payoffs
        is_adversarial = rng.random() < adversarial_rate
        other = expected.argmin() if is_adversarial else rng.integers(len(expected))
        player.observe(own, other)
        total += expected[other]
        assert total >= lower_bound - 1e-6


def test_compiled_and_interpreted_guards_play_the_same_moves():
    opponent = make_random_stochastic(np.random.default_rng(0), 3)
    compiled, interpreted = (
        cp.play(cp.Guarded(inner, slack=2), opponent, PD, 2000, noise=0.02, seed=3)
        for inner in (cp.strategy("always-c"), lambda own, other: 0)
    )
    assert is_compiled(compiled.players[0].state)
    assert not is_compiled(interpreted.players[0].state)
    assert (compiled.moves == interpreted.moves).all()


@pytest.mark.parametrize("noise", [0, 0.2])
def test_realized_mean_payoff_is_near_the_lower_bound(noise):
    """With noise, the security value of the prisoner's dilemma is 1 - noise."""
    guarded = cp.strategy("guarded:always-c", slack=1)
    match = cp.play(guarded, cp.strategy("always-d"), PD, 50_000, noise=noise, seed=0)
    assert match.mean_payoffs[0] > (1 - noise) - 0.05 * 5 - 0.02
    if not noise:
        assert match.mean_payoffs[0] == pytest.approx(0.75, abs=0.001)


def test_strategy_above_the_bound_is_never_overridden():
    inner = cp.strategy("tit-for-tat")
    unguarded, guarded = (
        cp.play(strategy, cp.strategy("random"), PD, 5000, seed=1).moves
        for strategy in (inner, cp.Guarded(inner))
    )
    assert (unguarded == guarded).all()


@pytest.mark.parametrize(
    ("diagonal", "value", "first_probability"),
    [((1, 1), 1 / 2, 1 / 2), ((1, 0.6), 3 / 8, 3 / 8), ((3, 2), 6 / 5, 2 / 5)],
)
def test_security_values_of_coordination_games(diagonal, value, first_probability):
    maximin = cp.security(cp.Game([np.diag(diagonal)] * 2))
    assert maximin.value == pytest.approx(value)
    assert maximin.mix == pytest.approx([first_probability, 1 - first_probability])
