import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from support.machines import make_random_stochastic
from support.rule_players import PD

import counterplay as cp
from counterplay.core.log import MISSING


@given(st.integers(0, 10**6), st.sampled_from([1, 2, 3, 5]), st.sampled_from([0, 0.2, 0.9]))
def test_intervals_contain_their_estimates_on_any_small_log(seed, n_actions, missing_rate):
    rng = np.random.default_rng(seed)
    game = PD if n_actions == 2 else cp.Game(rng.integers(5, size=(2, n_actions, n_actions)))
    lengths = rng.integers(1, rng.choice([2, 8, 60]), size=rng.integers(1, 12))

    def draw_actions(length):
        is_missing = rng.random(length) < missing_rate
        return np.where(is_missing, MISSING, rng.integers(n_actions, size=length))

    own = [draw_actions(length) for length in lengths]
    other = [draw_actions(length) for length in lengths]
    model = make_random_stochastic(rng, 1, (n_actions, n_actions))
    for trait in cp.traits(cp.Log.from_moves(own, other, game), model).values():
        assert "nan" not in str(trait)
        if trait.estimate:
            assert trait.estimate.low - 1e-9 <= trait.estimate.value <= trait.estimate.high + 1e-9
