import numpy as np
import pytest

from counterplay.agents.bellman import EmpiricalMDP, backup_action_value
from counterplay.agents.count_table import CountTable


@pytest.mark.parametrize("pseudo_count", [0.0, 0.3])
def test_backup_is_the_expected_discounted_return_plus_the_bonus(pseudo_count):
    rng = np.random.default_rng(0)
    counts = 10 * rng.random((4, 3))
    successors = rng.integers(5, size=(5, 2, 3))
    payoffs = rng.random((2, 3))
    values = rng.random(5)
    table = CountTable(counts, counts.sum(axis=1))
    mdp = EmpiricalMDP(table, pseudo_count, successors.reshape(5, -1), payoffs, discount=0.9)
    for state, context, action in np.ndindex(5, 4, 2):
        returns = payoffs[action] + 0.9 * values[successors[state, action]]
        expected = 0.25 + np.average(returns, weights=counts[context] + pseudo_count)
        actual = backup_action_value(mdp, values, state, context, action, 0.25)
        assert actual == pytest.approx(expected)
