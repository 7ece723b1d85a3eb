import numpy as np
import pytest
from support.machines import play_against_random

import counterplay as cp


def test_restarts_recover_tit_for_2_tat_reproducibly():
    truth = cp.strategy("tit-for-2-tat")
    log = play_against_random(truth, 500)
    first, second = (cp.fit(log, method="baum-welch", states=3, seed=4) for _ in range(2))
    assert first.score(play_against_random(truth, 500, seed=1)).accuracy == 1
    assert np.array_equal(first.transitions, second.transitions)


def test_one_round_matches_give_the_opening_frequencies():
    log = cp.Log.from_moves([[0]] * 30 + [[1]] * 10, [[0]] * 40)
    model = cp.fit(log, method="baum-welch", states=2)
    assert model.predict(log)[0] == pytest.approx([0.75, 0.25], abs=1e-3)


@pytest.mark.parametrize(
    "options", [{}, {"states": 0}, {"states": 10**6}, {"states": 2, "restart": 1}]
)
def test_invalid_options_are_rejected(options):
    with pytest.raises(cp.InputError, match=r"states|restarts"):
        cp.fit(play_against_random(cp.strategy("grim"), 10), method="baum-welch", **options)
