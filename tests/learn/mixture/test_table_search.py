import numpy as np
import pytest
from support.machines import PD, play_against_random

import counterplay as cp
from counterplay.learn.description_length import compute_description_length
from counterplay.learn.marginal_likelihood import compute_dirichlet_evidence
from counterplay.learn.mixture.table_search import (
    WeightedMoves,
    compute_penalized_score,
    optimize_table,
    restart_search,
)

ONE_STATE = np.zeros((1, 2, 2), dtype=int)


def get_table(name):
    return cp.strategy(name).to_machine(PD.get_view(0)).table


@pytest.mark.parametrize("shape", [(1, 1), (1, 2), (3, 1), (3, 2)])
def test_a_penalty_of_one_gives_the_log_evidence_under_the_shared_prior(shape):
    rng = np.random.default_rng(0)
    table = np.broadcast_to(rng.integers(4, size=(4, *shape)), (4, 3, 2))
    counts = rng.uniform(1, 20, size=(4, 3))
    length = compute_description_length(cp.Machine.from_table(np.full((4, 3), 1 / 3), table))
    expected = compute_dirichlet_evidence(counts, 1 / 3).sum() - length
    assert compute_penalized_score(table, counts, 1.0) == pytest.approx(expected)


def test_a_missing_input_holds_the_state_and_a_new_match_resets_it():
    moves = WeightedMoves.from_log(cp.Log.from_moves([[0, 1, 1], [1]], [[1, -1, 1], [0]]))
    counts = moves.count_actions(get_table("tit-for-tat"), np.array([0, 0, 0, 1]))
    assert counts.tolist() == [[[1, 0], [0, 2]], [[0, 1], [0, 0]]]


@pytest.mark.parametrize("selected", [0, 1])
def test_the_weights_select_the_strategy_that_is_recovered(selected):
    names = "tit-for-tat", "tit-for-2-tat"
    logs = [play_against_random(cp.strategy(name), 500, 0.02) for name in names]
    log = cp.Log.from_moves([log.own for log in logs], [log.other for log in logs])
    weights = np.where(log.trajectory_indices == selected, 1.0, 0.001)
    moves = WeightedMoves.from_log(log).with_weights(weights, min_weight=0.0)
    table = restart_search(optimize_table(ONE_STATE, moves, 1.0), moves, np.random.default_rng(0))
    assert table.tolist() == get_table(names[selected]).tolist()


def test_a_high_penalty_removes_states():
    moves = WeightedMoves.from_log(play_against_random(cp.strategy("tit-for-tat"), 100))
    assert len(optimize_table(get_table("tit-for-tat"), moves, 1.0)) == 2
    assert len(optimize_table(get_table("tit-for-tat"), moves, 100.0)) == 1
