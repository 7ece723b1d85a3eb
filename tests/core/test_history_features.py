from dataclasses import replace

import counterplay as cp
from counterplay.core.history_features import has_occurred, lag_moves, order_by_subject

MOVES = [[0, 1, 0], [1], [0, 0]]
LOG = cp.Log.from_moves(MOVES, MOVES)


def test_lag_does_not_cross_a_match_boundary():
    assert lag_moves(LOG, LOG.own).tolist() == [-1, 0, 1, -1, -1, 0]
    assert lag_moves(LOG, LOG.own, lag=2).tolist() == [-1, -1, 0, -1, -1, -1]


def test_event_counts_only_in_later_rounds_of_its_match():
    assert has_occurred(LOG, LOG.own == 1).nonzero()[0].tolist() == [2]


def test_second_seat_in_self_play_is_a_separate_subject():
    log = replace(LOG, match=[0, 0, 1], seat=[0, 1, 0])
    order, is_first_move = order_by_subject(log)
    assert order.tolist() == [0, 2, 1]
    assert is_first_move.nonzero()[0].tolist() == [0, 5]
