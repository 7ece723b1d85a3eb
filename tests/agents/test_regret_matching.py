import numpy as np

import counterplay as cp


def test_external_regret_is_of_order_sqrt_t_against_a_reactive_opponent():
    game = cp.game("rps")
    match = cp.play(cp.strategy("regret-matching"), cp.strategy("beat-last"), game, 40_000, seed=0)
    best_fixed_total = game.payoffs[0][:, match.moves[:, 1]].sum(axis=1).max()
    regret = best_fixed_total - match.payoffs[:, 0].sum()
    assert regret < 2 * np.sqrt(3 * len(match.moves))
