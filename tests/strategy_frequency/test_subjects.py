from dataclasses import replace

import numpy as np
import pytest
from support.experiments import (
    PLANTED_STRATEGIES,
    anonymize_log,
    erase_trajectories,
    simulate_planted_shares,
)

import counterplay as cp


def test_a_single_player_name_makes_each_match_a_subject():
    result = cp.shares(anonymize_log(simulate_planted_shares(6, 20)), PLANTED_STRATEGIES)
    assert result.groups[0].subjects == 60
    assert "each match" in result.notes[0]


@pytest.mark.parametrize(
    ("options", "n_excluded"),
    [
        ({}, 10),
        ({"bootstrap": 20}, 10),
        ({"select": "bic"}, 10),
        ({"covariates": "age"}, 10),
        ({"strategies": None}, 10),
        ({"per": "match"}, 30),
    ],
)
def test_subjects_without_observed_moves_change_no_estimate(options, n_excluded):
    # As in an unused participant slot, the covariate is blank too.
    ages = ["" if subject % 4 == 0 else 20 + subject % 7 for subject in range(40)]
    log = simulate_planted_shares(1, 40, age=ages)
    is_unused = log.column("age") == ""
    options = {"strategies": PLANTED_STRATEGIES} | options
    expected = cp.shares(log.take_trajectories(~is_unused), **options)
    actual = cp.shares(erase_trajectories(log, is_unused), **options)
    assert actual.to_csv() == expected.to_csv()
    assert actual.posteriors_to_csv() == expected.posteriors_to_csv()
    assert actual.bic == expected.bic
    assert f"Excluded {n_excluded} subjects whose moves are all missing." in actual.notes


@pytest.mark.parametrize("tremble", ["group", "shared"])
def test_a_group_without_observed_moves_is_excluded(tremble):
    log = simulate_planted_shares(2, 60, arm=["a", "b", "c"] * 20)
    is_unused = log.column("arm") == "b"
    options = {"strategies": PLANTED_STRATEGIES, "by": "arm", "tremble": tremble}
    expected = cp.shares(log.take_trajectories(~is_unused), **options)
    actual = cp.shares(erase_trajectories(log, is_unused), **options)
    assert [group.group for group in actual.groups] == ["a", "c"]
    assert actual.test() == expected.test()
    assert "Excluded 1 group with no observed move: 'b'." in actual.notes


def test_a_subject_with_one_missing_match_is_kept():
    log = simulate_planted_shares(3, 20)
    result = cp.shares(erase_trajectories(log, log.match == 0), PLANTED_STRATEGIES)
    assert result.groups[0].subjects == 20
    assert result.notes == ()


def test_an_unobserved_player_does_not_count_as_a_second_name():
    log = simulate_planted_shares(3, 20)
    is_unused = log.match < 3
    log = replace(log, player=np.where(is_unused, "unused", "player"))
    result = cp.shares(erase_trajectories(log, is_unused), PLANTED_STRATEGIES)
    assert result.groups[0].subjects == 57


def test_a_log_without_observed_moves_raises_input_error():
    log = simulate_planted_shares(3, 2)
    with pytest.raises(cp.InputError, match="Every move is missing"):
        cp.shares(erase_trajectories(log, log.match >= 0), PLANTED_STRATEGIES)
