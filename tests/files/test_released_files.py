"""Files from released versions. Every later version must open them. Never regenerate them."""

from pathlib import Path

import pytest
from support.machines import PD

import counterplay as cp

SAVED_DIRECTORY = Path(__file__).with_name("saved")


@pytest.mark.parametrize(
    "path",
    sorted(SAVED_DIRECTORY.glob("*/*.json")),
    ids=lambda path: f"{path.parent.name}-{path.stem}",
)
def test_round_trip_changes_only_the_version(path, tmp_path):
    cp.load(path).save(tmp_path / "copy.json")
    expected = path.read_bytes().replace(b'"version":1,', b'"version":2,', 1)
    assert (tmp_path / "copy.json").read_bytes() == expected


def test_loaded_models_behave_as_released():
    machine, classic, per_seat, population, agent = (
        cp.load(SAVED_DIRECTORY / f"1/{kind}.json")
        for kind in ("machine", "classic", "seated", "population", "adaptive")
    )
    assert cp.compare(machine, cp.strategy("tit-for-2-tat")).equivalent
    assert classic.outputs.tolist() == [[0.25, 0.75]]
    assert cp.best_response(per_seat, seat=0).description == "always play football"
    assert cp.best_response(per_seat, seat=1).description == "always play opera"
    opening = population.predict(cp.Log.from_moves([[0]], [[0]], PD))[0]
    assert opening == pytest.approx([0.75, 0.25], abs=0.01)
    assert cp.play(agent, cp.strategy("tit-for-2-tat"), PD, seed=0).mean_payoffs[0] > 3.8


@pytest.mark.parametrize("kind", ["machine", "seated"])
def test_a_fitted_model_of_version_1_has_no_evidence(kind):
    response = cp.best_response(cp.load(SAVED_DIRECTORY / f"1/{kind}.json"))
    assert not response.is_supported
    assert "fitted again" in response.reason
    assert response.best_supported is None


def test_a_model_of_version_2_keeps_its_evidence():
    response = cp.best_response(cp.load(SAVED_DIRECTORY / "2/machine.json"))
    assert response.reason == "the partner never defected twice in a row"
    assert cp.load(SAVED_DIRECTORY / "2/population.json").metadata.sample.n_players == 12
