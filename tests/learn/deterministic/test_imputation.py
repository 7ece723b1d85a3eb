import numpy as np

from counterplay.learn.deterministic.imputation import impute_transitions


def impute_masked(table, is_used):
    """Overwrite the unused targets of `table[state][own][other]`, and impute them."""
    masked = np.where(is_used, table, 0).reshape(len(table), -1).astype(np.int32)
    modal_actions = np.zeros(len(table), dtype=int)
    return impute_transitions(masked, is_used.astype(float), modal_actions)


def test_a_memory_one_table_is_restored_from_one_use_of_each_input():
    rng = np.random.default_rng(0)
    table = np.tile(rng.integers(6, size=(6, 6)), (6, 1, 1))
    is_used = np.arange(6)[:, None, None] == rng.integers(6, size=(6, 6))
    assert (impute_masked(table, is_used) == table).all()


def test_an_unseen_own_action_is_ignored_if_the_seen_ones_are():
    table = np.repeat(np.random.default_rng(0).integers(6, size=(6, 1, 4)), 3, axis=1)
    is_used = np.ones(table.shape, dtype=bool)
    is_used[:, 2] = False
    assert (impute_masked(table, is_used) == table).all()


def test_an_irregular_table_gets_self_loops():
    table = np.array([[[1, 2]], [[0, 2]], [[1, 0]]])
    is_used = np.ones(table.shape, dtype=bool)
    is_used[1, 0, 0] = False
    assert impute_masked(table, is_used)[1, 0, 0] == 1
