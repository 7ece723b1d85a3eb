from dataclasses import replace

import numpy as np
import pytest
from support.machines import PD

import counterplay as cp

LOG = replace(
    cp.Log.from_moves([[0, 1, -1], [1], [0, 0]], [[1, 1, 0], [0], [1, 0]], PD),
    player=["Ann", "Bob", "Ann"],
    seat=[0, 1, 1],
    columns={"Treatment": np.array(["x", "y", "z"])},
)


def test_per_move_indices_follow_the_lengths():
    assert LOG.offsets.tolist() == [0, 3, 4, 6]
    assert LOG.rounds.tolist() == [0, 1, 2, 0, 0, 1]
    assert LOG.trajectory_indices.tolist() == [0, 0, 0, 1, 2, 2]


def test_arrays_are_read_only_copies():
    moves = np.zeros(6, dtype=np.int16)
    log = replace(LOG, own=moves)
    moves[0] = 1
    assert log.own[0] == 0
    assert not log.own.flags.writeable


def test_select_filters_moves_and_columns():
    log = LOG.select("ann", seat=1)
    assert log.other.tolist() == [1, 0]
    assert log.column("treatment").tolist() == ["z"]


def test_select_prefers_the_exact_name_and_rejects_an_ambiguous_one():
    log = replace(LOG, player=["ann", "Ann", "Bob"])
    assert log.select("Ann").n_moves == 1
    with pytest.raises(cp.InputError, match="no player 'ANN'"):
        log.select("ANN")


def test_action_counts_omit_missing_moves_and_use_the_file_labels():
    assert replace(LOG, spellings={"C": "yes"}).action_counts() == {"yes": 3, "D": 2}


def test_view_requires_one_seat_in_an_asymmetric_game():
    game = cp.game("bos")
    log = replace(LOG, game=game, actions=game.actions)
    assert LOG.view.seat is None
    assert [part.view for part in log.split_by_view()] == [game.get_view(0), game.get_view(1)]
    with pytest.raises(cp.InputError, match="seats of this game differ"):
        log.action_counts()


def test_unlabeled_actions_are_counted_for_each_seat():
    log = cp.Log.from_moves([[0, 3]], [[0, 0]], seat=1)
    assert log.view.shape == (4, 2)
    assert [len(labels) for labels in log.actions] == [2, 4]


def test_sample_is_balanced_over_alternating_seats():
    moves = np.zeros((400, 10), dtype=int)
    log = replace(cp.Log.from_moves(moves, moves, PD), seat=np.arange(400) % 2)
    sample = log.sample_moves(1000)
    assert sample.n_moves == 1000
    assert sample.seat.mean() == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"own": [0, 0, 0, 0, 0, 2]}, "Match 3, round 2: 2 is not an action"),
        ({"other": [0, -2, 0, 0, 0, 0]}, "Match 1, round 2: -2 is not an action"),
        ({"chosen": [0, 0, 0, 2**16, 0, 0]}, "Match 2, round 1: 65536 is not an action"),
        ({"own": [0]}, "lengths sum to 6, but own has 1"),
        ({"lengths": [6, 0, 0]}, "at least one round"),
        ({"seat": [0, 1, 2]}, "from 0 to 1"),
        ({"player": ["Ann"]}, "the shape of lengths"),
        ({"game": cp.game("rps")}, "not those of its game"),
    ],
)
def test_inconsistent_fields_are_rejected(changes, message):
    with pytest.raises(cp.InputError, match=message):
        replace(LOG, **changes)


@pytest.mark.parametrize("own", [[], [0, 1], [[]], [[0.5, 1]], [[0]], 3])
def test_from_moves_rejects_malformed_matches(own):
    with pytest.raises(cp.InputError, match="own"):
        cp.Log.from_moves(own, [[0, 1]])
