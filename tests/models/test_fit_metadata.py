import pickle
from dataclasses import replace
from unittest.mock import Mock

import pytest
from support.machines import PD, play_against_random

import counterplay as cp
from counterplay.models.log_sample import SAMPLE_MOVES
from counterplay.models.model import Score

SCORE = Score(log_loss=0.25, accuracy=0.9, moves=100)
MACHINE = cp.Machine.deterministic([0, 1], [[0, 1], [0, 1]])
MODELS = [MACHINE, cp.Population([MACHINE], [1.0])]


def test_held_out_is_computed_once_on_demand_for_all_copies():
    cross_validate = Mock(return_value=SCORE)
    model = MACHINE.with_held_out(cross_validate)
    copies = [replace(model, name="copy"), model.to_machine(PD.get_view(1))]
    cross_validate.assert_not_called()
    assert [machine.held_out for machine in (model, *copies)] == [SCORE] * 3
    cross_validate.assert_called_once()


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_pickling_keeps_held_out_once_it_is_computed(model):
    model = model.with_held_out(lambda: SCORE)
    assert pickle.loads(pickle.dumps(model)).held_out is None
    assert model.held_out == SCORE
    assert pickle.loads(pickle.dumps(model)).held_out == SCORE


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_pickling_keeps_held_out_from_a_file(model, tmp_path):
    model.with_held_out(SCORE).save(tmp_path / "model.json")
    assert pickle.loads(pickle.dumps(cp.load(tmp_path / "model.json"))).held_out == SCORE


def test_pickle_excludes_the_fitted_log():
    model = cp.fit(play_against_random(cp.strategy("tit-for-tat"), 20_000), method="context")
    data = pickle.dumps(model)
    assert len(data) < 5_000 + 3 * SAMPLE_MOVES  # a byte for each of three moves
    assert cp.compare(pickle.loads(data), model).equivalent


def test_with_metadata_changes_only_the_given_fields():
    model = MACHINE.with_metadata(name="first", slip=0.1).with_metadata(aliases=("second",))
    assert (model.name, model.slip, model.aliases) == ("first", 0.1, ("second",))
    assert MACHINE.slip is None
