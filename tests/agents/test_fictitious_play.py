import numpy as np

import counterplay as cp


def test_action_is_a_best_response_to_the_empirical_frequencies():
    game = cp.game("rps")
    opponent_moves = np.random.default_rng(0).integers(3, size=200)
    player = cp.strategy("fictitious-play").start(game, seat=1, seed=0)
    for t, other in enumerate(opponent_moves):
        values = game.get_payoffs(1) @ np.bincount(opponent_moves[:t], minlength=3)
        own = player.act()
        assert values[own] == values.max()
        player.observe(own, other)
