import pytest

import counterplay as cp
from counterplay.core.log import MISSING
from counterplay.learn.deterministic.prefix_tree import build_prefix_tree, find_modal_actions


def test_matches_share_the_nodes_of_their_common_prefix():
    log = cp.Log.from_moves([[0, 1, -1], [0, 0, 1], [0, 1]], [[1, 0, 0], [1, 1, -1], [1, 0]])
    tree = build_prefix_tree(log)
    assert tree.nodes.tolist() == [0, 1, 2, 0, 1, 3, 0, 1]
    assert tree.children.tolist() == [[0, 1], [2, 3], [0, 0], [0, 0]]
    assert tree.first_moves.tolist() == [0, 1, 2, 5]
    assert find_modal_actions(tree, log).tolist() == [0, 1, MISSING, 1]


def test_a_missing_input_is_rejected():
    with pytest.raises(cp.InputError, match="missing"):
        cp.fit(cp.Log.from_moves([[0, 1, 1]], [[1, -1, 0]]), method="chain")
