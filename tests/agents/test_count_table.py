import numpy as np
import pytest

from counterplay.agents.count_table import count_action, make_count_table, predict_action


@pytest.mark.parametrize("decay", [1.0, 0.9])
def test_prediction_is_the_smoothed_frequency_decayed_per_visit(decay):
    table = make_count_table(n_contexts=4, n_actions=3)
    rng = np.random.default_rng(0)
    contexts = rng.integers(3, size=100)  # context 3 is never visited
    actions = rng.integers(3, size=100)
    for context, action in zip(contexts, actions, strict=True):
        count_action(table, context, action, decay)
    for context in range(4):
        newest_first = actions[contexts == context][::-1]
        counts = 0.5 + np.bincount(newest_first, decay ** np.arange(len(newest_first)), 3)
        actual = [predict_action(table, context, action, 0.5) for action in range(3)]
        assert actual == pytest.approx(counts / counts.sum())
