from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.machines import play_against_random

import counterplay as cp
from counterplay.learn.context_tree import grow_tree
from counterplay.learn.encoding import encode_log
from counterplay.learn.marginal_likelihood import compute_dirichlet_evidence
from counterplay.models.machine import Inputs


@given(st.integers(0, 10**6), st.sampled_from([0, 1, 3]))
def test_the_tree_has_the_highest_evidence_of_all_trees(seed, max_depth):
    rng = np.random.default_rng(seed)
    other = rng.integers(2, size=80)
    own = rng.random(80) < rng.random((2, 2))[np.roll(other, 1), np.roll(other, 2)] ** 2

    def score_leaf(rounds):
        return compute_dirichlet_evidence(np.bincount(own[rounds], minlength=2), 0.5)

    def score_all_subtrees(rounds, depth):
        yield score_leaf(rounds)
        if depth < max_depth:
            later_rounds = rounds[rounds > depth]
            branches = [later_rounds[other[later_rounds - depth - 1] == x] for x in (0, 1)]
            children = [score_all_subtrees(branch, depth + 1) for branch in branches if len(branch)]
            for child_scores in product(*children):
                yield score_leaf(rounds[rounds == depth]) + sum(child_scores) - len(children)

    encoded = encode_log(cp.Log.from_moves([own], [other]), Inputs.OTHER)
    expected = max(score_all_subtrees(np.arange(80), 0)) - 1
    assert grow_tree(encoded, Inputs.OTHER, max_depth).log_evidence == pytest.approx(expected)


def test_the_context_method_predicts_a_player_whose_memory_is_within_its_depth():
    log = play_against_random(cp.strategy("tit-for-3-tat"), 2_000)
    assert cp.fit(log, method="context").score(log).accuracy == 1
    assert cp.fit(log, method="context", depth=1).score(log).accuracy < 0.95
