"""The named general games, against their definitions and published values."""

import numpy as np
import pytest

import counterplay as cp


@pytest.mark.parametrize("n_seats", [2, 3, 5])
def test_public_goods_and_minimum_effort_follow_their_formulas(n_seats):
    actions = np.indices((4,) * n_seats)
    gifts = actions / 3
    game = cp.game(f"public-goods:players={n_seats},multiplier=1.8,levels=4")
    assert np.allclose(game.payoffs, 1 - gifts + 1.8 * gifts.mean(axis=0))
    efforts = actions + 1
    game = cp.game(f"minimum-effort:players={n_seats},levels=4")
    assert np.allclose(game.payoffs, 0.6 + 0.2 * efforts.min(axis=0) - 0.1 * efforts)


@pytest.mark.parametrize(
    ("firms", "prices", "profits"),
    [
        (2, [1.47293, 1.92498], [0.222927, 0.337490]),
        (3, [1.37016, 2.0], [0.120163, 0.25]),
        (4, [1.33146, 2.05441], [0.081461, 0.201103]),
    ],
)
def test_logit_pricing_has_the_published_nash_and_monopoly_outcomes(firms, prices, profits):
    # With 13 prices, the second and the second last are exactly those two.
    game = cp.game(f"logit-pricing:firms={firms},prices=13")
    assert [float(game.actions[0][i]) for i in (1, 11)] == pytest.approx(prices, abs=5e-4)
    assert [game.payoffs[0, *[i] * firms] for i in (1, 11)] == pytest.approx(profits, abs=1e-6)
    assert game.payoffs[0, :, *[1] * (firms - 1)].argmax() == 1
    assert game.symmetric


def test_a_demand_shock_is_independent_and_lowers_profits_in_order():
    game = cp.game("logit-pricing:shock=0.25")
    assert np.array_equal(game.payoffs[1], cp.game("logit-pricing").payoffs)
    assert (np.diff(game.payoffs, axis=0) < 0).all()
    assert np.allclose([*game.transitions, game.initial], 1 / 3)


def test_every_number_of_levels_has_ascending_labels():
    specs = [f"logit-pricing:prices={count}" for count in range(2, 101)]
    specs += [f"public-goods:levels={count}" for count in range(2, 101)]
    specs += [f"sequential-pricing:prices={count}" for count in (2, 3, 30)]
    for spec in specs:
        assert (np.diff(np.array(cp.game(spec).actions[0], dtype=float)) > 0).all()


def test_a_sequential_price_stands_for_two_rounds():
    match = cp.play(*[cp.strategy("random")] * 2, cp.game("sequential-pricing"), seed=0)
    assert (match.moves[::2, 1] == -1).all()
    assert (match.moves[1::2, 0] == -1).all()
    prices = np.maximum(match.moves[1:], match.moves[:-1]) / 6
    shares = (np.sign(prices[:, ::-1] - prices) + 1) / 2
    assert np.allclose(match.payoffs[1:], shares * prices * (1 - prices))


def test_the_stochastic_dilemma_stays_rich_only_under_mutual_cooperation():
    match = cp.play(*[cp.strategy("random")] * 2, cp.game("stochastic-pd"), seed=0)
    assert match.states.tolist() == [0, *match.moves[:-1].max(axis=1)]
    gifts = 1 - match.moves
    benefits = np.where(match.states == 0, 2, 1.2)[:, None]
    assert np.allclose(match.payoffs, benefits * gifts[:, ::-1] - gifts)


def test_an_ultimatum_pays_only_if_accepted():
    match = cp.play(*[cp.strategy("random")] * 2, cp.game("ultimatum:total=6"), seed=0)
    offers = match.moves[::2, :1]
    is_accepted = match.moves[1::2, 1:] == 0
    assert not match.payoffs[::2].any()
    assert np.array_equal(match.payoffs[1::2], np.c_[6 - offers, offers] * is_accepted)


@pytest.mark.parametrize(
    ("spec", "label"),
    [
        ("public-goods", "1"),
        ("public-goods:multiplier=0.5", None),
        ("minimum-effort:levels=2", "2"),
        ("stochastic-pd", "C"),
        ("ultimatum:total=1", None),
    ],
)
def test_cooperation_is_identified_in_a_dilemma(spec, label):
    assert cp.game(spec).find_cooperative_label(1) == label


def test_a_table_that_is_too_large_is_refused_with_its_size():
    with pytest.raises(cp.InputError, match="68,343,750 payoffs"):
        cp.game("logit-pricing:firms=6")
    with pytest.raises(cp.InputError, match="514,596,726 payoffs"):
        _ = cp.game("public-goods:players=6,levels=21").payoffs
