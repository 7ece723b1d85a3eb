import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.machines import PD, make_random_stochastic, play_against_random

import counterplay as cp

LOG = play_against_random(cp.strategy("tit-for-2-tat"), 300, noise=0.05)


@pytest.fixture(scope="module")
def fitted_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "fitted.json"
    cp.fit(LOG).save(path)
    return path


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def test_round_trip_preserves_predictions_and_metadata(fitted_path):
    model = cp.fit(LOG)
    loaded = cp.load(fitted_path)
    assert np.array_equal(loaded.predict(LOG), model.predict(LOG))
    assert np.array_equal(loaded.usage, model.usage)
    for attribute in ("name", "aliases", "slip", "held_out", "seat"):
        assert getattr(loaded, attribute) == getattr(model, attribute)
    assert np.array_equal(loaded.game.payoffs, PD.payoffs)


def test_round_trip_preserves_random_transitions_exactly(path):
    machine = make_random_stochastic(np.random.default_rng(0), 5, joint=True)
    machine.save(path)
    assert np.array_equal(cp.load(path).transitions, machine.transitions)


def test_loaded_classic_is_still_portable(path):
    cp.strategy("tit-for-tat").save(path)
    match = cp.play(cp.load(path), cp.strategy("always-scissors"), cp.game("rps"), 3)
    assert match.moves[:, 0].tolist() == [0, 2, 2]


def test_round_trip_preserves_the_machine_of_each_seat(path):
    match = cp.play(cp.strategy("always-opera"), cp.strategy("always-football"), cp.game("bos"), 50)
    cp.fit(match.log, method="context").save(path)
    assert cp.load(path).score(match.log).accuracy == 1


def test_failed_save_leaves_the_existing_file_unchanged(path, monkeypatch):
    def write_to_full_disk(target, data):
        target.write_text("partial")
        raise OSError(28, "No space left on device")

    path.write_text("old")
    monkeypatch.setattr(Path, "write_bytes", write_to_full_disk)
    with pytest.raises(cp.InputError, match="No space left"):
        cp.strategy("grim").save(path)
    assert list(path.parent.iterdir()) == [path]
    assert path.read_text() == "old"


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("opening", [0.5, 0.2, 0.2], "opening must be probabilities"),
        ("successors", [[[[7], [0]]]] * 3, r"successors\[0\]\[0\]\[0\]\[0\]"),
        ("outputs", [[1, 0]], "do not fit together"),
        ("slip", "high", r"\$.model.slip"),
        ("kind", "pickle", "pickle"),
        ("unknown", 1, "unknown field"),
    ],
)
def test_invalid_value_is_rejected_with_the_file_name(fitted_path, path, key, value, message):
    document = json.loads(fitted_path.read_text())
    document["model"][key] = value
    path.write_text(json.dumps(document))
    with pytest.raises(cp.InputError, match=f"model.json is not a usable model file: .*{message}"):
        cp.load(path)


def test_later_format_version_asks_for_an_upgrade(path):
    path.write_text('{"format": "counterplay", "version": 99, "new": 1}')
    with pytest.raises(cp.InputError, match="Upgrade"):
        cp.load(path)


@given(st.floats(0, 1), st.integers(0, 12), st.text('0123456789-.,[]{}"e', max_size=3))
def test_corrupted_file_is_rejected_or_plays_legal_moves(fitted_path, position, length, insertion):
    text = fitted_path.read_text()
    start = int(position * len(text))
    corrupted_path = fitted_path.with_name("corrupted.json")
    corrupted_path.write_text(text[:start] + insertion + text[start + length :])
    try:
        moves = cp.play(cp.load(corrupted_path), cp.strategy("random"), PD, 50).moves
    except cp.InputError:
        return
    assert np.isin(moves, [0, 1]).all()
