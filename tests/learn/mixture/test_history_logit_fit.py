import pickle
from dataclasses import replace

import numpy as np
import pytest
from support.experiments import add_tremble
from support.machines import PD

import counterplay as cp

MOVE_FIELDS = "chosen", "own", "other"


@pytest.fixture(scope="module")
def model_and_test_log(logs):
    log = cp.read_log(logs / "df2011.csv")
    is_held_out = log.column("id").astype(int) % 5 == 0
    return cp.fit(log.take_trajectories(~is_held_out)), log.take_trajectories(is_held_out)


def test_type_belief_carries_over_only_to_later_matches_of_the_same_player():
    model = cp.Population([add_tremble("ALLC", 0.1), add_tremble("ALLD", 0.1)], [0.5, 0.5])
    log = replace(cp.Log.from_moves([[0], [1], [0]], [[0]] * 3, PD), player=np.array([*"aba"]))
    assert model.predict(log)[:, 0] == pytest.approx([0.5, 0.5, 0.82])
    assert replace(model, persistence=0.5).predict(log)[2, 0] == pytest.approx(0.66)
    seat_change_log = replace(log, seat=np.array([0, 0, 1]))
    assert model.predict(seat_change_log)[2, 0] == pytest.approx(0.82)
    self_play_log = replace(seat_change_log, match=np.array([0, 1, 0]))
    assert model.predict(self_play_log)[2, 0] == pytest.approx(0.5)


def test_habits_lower_the_held_out_log_loss(model_and_test_log):
    model, log = model_and_test_log
    assert model.score(log).log_loss < 0.23 < replace(model, habits=None).score(log).log_loss


def test_no_prediction_depends_on_a_later_move(model_and_test_log):
    model, log = model_and_test_log
    midpoint = log.n_moves // 2
    is_flipped = np.arange(log.n_moves) >= midpoint
    flipped_log = replace(log, **{name: getattr(log, name) ^ is_flipped for name in MOVE_FIELDS})
    original = model.predict(log)
    flipped = model.predict(flipped_log)
    assert original[: midpoint + 1] == pytest.approx(flipped[: midpoint + 1])
    assert original[midpoint + 1 :] != pytest.approx(flipped[midpoint + 1 :])


def test_saving_and_pickling_preserve_predictions(model_and_test_log, tmp_path):
    model, log = model_and_test_log
    model = model.with_held_out(None)
    path = tmp_path / "population.json"
    model.save(path)
    for copy in (cp.load(path), pickle.loads(pickle.dumps(model))):
        assert copy.predict(log) == pytest.approx(model.predict(log))


def test_log_loss_is_invariant_to_the_order_of_the_action_labels(model_and_test_log):
    model, log = model_and_test_log
    moves = {name: 1 - getattr(log, name) for name in MOVE_FIELDS}
    swapped_log = replace(log, **moves, actions=tuple(labels[::-1] for labels in log.actions))
    assert model.score(swapped_log).log_loss == pytest.approx(model.score(log).log_loss)


def test_habits_correct_the_small_types_of_a_single_treatment(logs):
    """With 38 people, a type may rest on two of them, and predicts others poorly on its own."""
    model = cp.fit(cp.read_log(logs / "df2011.csv", where="treatment=D75R40"))
    assert model.held_out.log_loss < 0.23
