import json
from dataclasses import replace

import numpy as np
import pytest
from support.machines import PD, play_against_random

import counterplay as cp

TFT = cp.strategy("tit-for-tat")


def save_model(log, path):
    cp.fit(log, method="context", depth=1).with_held_out(None).save(path)


def test_the_file_of_a_long_log_is_small_and_anonymous(tmp_path):
    log = play_against_random(TFT, 20_000, matches=5)
    log = replace(log, player=["Alice"] * 5, columns={"clinic": np.array(["North"] * 5)})
    save_model(log, tmp_path / "model.json")
    text = (tmp_path / "model.json").read_text()
    assert len(text) < 30_000
    assert not any(word in text for word in ("Alice", "clinic", "North"))
    assert not cp.load(tmp_path / "model.json").metadata.sample.is_complete


def test_intended_and_missing_moves_survive_a_round_trip(tmp_path):
    log = cp.Log.from_moves([[0, 1, -1], [1]], [[-1, 0, 1], [1]], PD)
    log = replace(log, chosen=np.array([0, 0, 1, -1]))
    save_model(log, tmp_path / "model.json")
    sample = cp.load(tmp_path / "model.json").metadata.sample
    assert sample.moves.tolist() == [[0, 0, 1, -1], [0, 1, -1, 1], [-1, 0, 1, 1]]
    assert sample.lengths.tolist() == [3, 1]


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("lengths", [2], "lengths sum to 2"),
        ("lengths", [0, 3], "lengths"),
        ("own", "AAAC", "outside the 2 by 2 actions"),
        ("other", "AAD+", "outside the 2 by 2 actions"),
        ("matches", 0, "matches"),
    ],
)
def test_an_invalid_sample_is_refused(key, value, message, tmp_path):
    path = tmp_path / "model.json"
    save_model(cp.Log.from_moves([[0, 1, 0]], [[1, 0, 0]], PD), path)
    content = json.loads(path.read_text())
    content["model"]["sample"][key] = value
    path.write_text(json.dumps(content))
    with pytest.raises(cp.InputError, match=message):
        cp.load(path)
