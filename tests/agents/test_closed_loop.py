import pytest
from support.machines import PD

import counterplay as cp


@pytest.mark.parametrize("method", ["state-splitting", "us-lstar"])
@pytest.mark.parametrize(("n_defections", "optimum"), [(1, 3), (2, 4), (3, 13 / 3)])
def test_payoff_reaches_95_percent_of_the_best_response(method, n_defections, optimum):
    opponent = cp.strategy(f"tit-for-{n_defections}-tat")
    for seed in range(3):
        match = cp.play(cp.strategy("closed-loop", method=method), opponent, PD, 3000, seed=seed)
        assert match.payoffs[2000:, 0].mean() >= 0.95 * optimum
    assert cp.compare(match.players[0].model(), opponent, PD).equivalent


def test_model_is_refitted_when_guarded_and_stepped_in_seat_1():
    game = cp.game("rps")
    player = cp.strategy("guarded:closed-loop", window=100).start(game, seat=1, seed=0)
    opponent = cp.strategy("copycat").start(game, seat=0, seed=0)
    with pytest.raises(cp.InputError, match="before round 100"):
        player.model()
    payoffs = []
    for _ in range(1300):
        own = player.act()
        other = opponent.act()
        player.observe(own, other)
        opponent.observe(other, own)
        payoffs.append(game.payoffs[1, other, own])
    assert sum(payoffs[-300:]) > 270
    assert player.model().score(cp.Log.from_moves([[0, 2, 1]], [[2, 1, 0]], game)).accuracy > 0.6


def test_random_initial_model_depends_on_the_seat():
    first, second = (cp.strategy("closed-loop").start(PD, seat, seed=0) for seat in (0, 1))
    assert first.state.q != pytest.approx(second.state.q)
