"""Files of models that have a projection."""

import json

import numpy as np
import pytest
from support.general_games import make_projected_machine, make_random_markov_game

import counterplay as cp
from counterplay.models.per_seat import PerSeatModel

PROJECTION = cp.Projection(
    signal=(cp.Statistic("other", 0), cp.Statistic("max", cuts=(0.5,))),
    context=(cp.Statistic("state"), cp.Statistic("min")),
)
GAMES = {
    "named": cp.game("public-goods:players=10,levels=21"),
    "aggregative": cp.game('{seats=3,aggregate="max",payoffs=[[1,2],[0,3]]}'),
    "dense": cp.Game(np.random.default_rng(0).random((3, 2, 2, 2)), name="public-goods"),
    "markov": make_random_markov_game(np.random.default_rng(0), 4, 3, has_turns=True),
}


def make_machine(game, seat=0, seed=0):
    return make_projected_machine(np.random.default_rng(seed), game, seat, PROJECTION, n_states=3)


@pytest.mark.parametrize("game", GAMES.values(), ids=GAMES)
def test_a_model_for_each_seat_keeps_its_game_and_its_moves(game, tmp_path):
    seats = [make_machine(game, seat, seed=seat) for seat in range(game.n_seats)]
    seats[1] = cp.Population((seats[1], make_machine(game, 1, seed=99)), [0.4, 0.6])
    model = PerSeatModel(tuple(seats))
    model.save(tmp_path / "model.json")
    loaded = cp.load(tmp_path / "model.json")
    assert loaded.game == game
    assert loaded.seats[-1].view == seats[-1].view
    expected, actual = (
        cp.play_match([item] * game.n_seats, game, noise=0.1, seed=0) for item in (model, loaded)
    )
    assert np.array_equal(actual.moves, expected.moves)


def test_a_named_game_is_stored_by_name(tmp_path):
    make_machine(cp.game("logit-pricing:firms=3")).save(tmp_path / "model.json")
    record = json.loads((tmp_path / "model.json").read_text())
    assert record["model"]["side"]["game"] == "logit-pricing:firms=3"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"game": "game.toml"}, "no game 'game.toml'"),
        ({"game": "logit-pricing:firms=10"}, "limit is 50,000,000"),
        ({"game": "minimum-effort"}, "not those of minimum-effort"),
        ({"game": {"payoffs": [[[1, "2"]]]}}, "only numbers"),
        ({"seat": 5}, "seat must be"),
        ({"seat": 10, "game": None}, "seat"),
        ({"contexts": []}, "contexts must be given"),
        ({"contexts": ["one"], "game": None}, "outputs must have 1 contexts"),
        ({"other": ["one"], "game": None}, "do not fit"),
        ({"cooperation": "share"}, "own action"),
        ({"payoffs": [[[1.0]]]}, "belong in game"),
        ({"projection": None}, "need a projection"),
        ({"projection": {"context": [{"kind": "median"}]}}, "median"),
        ({"projection": {"context": [{"kind": "other", "argument": -1}]}}, "index"),
        ({"projection": {"context": [{"kind": "min", "cuts": [2, 1]}]}}, "ascend"),
        ({"projection": {"context": [{"kind": "count", "argument": "1"}] * 16}}, "symbols"),
    ],
)
def test_an_inconsistent_view_is_rejected(changes, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "game.toml").write_text("payoffs = [[1, 0], [0, 1]]")
    path = tmp_path / "model.json"
    make_machine(cp.game("public-goods")).save(path)
    record = json.loads(path.read_text())
    record["model"]["side"] |= changes
    path.write_text(json.dumps(record))
    with pytest.raises(cp.InputError, match=f"not a usable model file.*{message}"):
        cp.load(path)


def test_a_file_cannot_name_many_games(tmp_path):
    games = [cp.game(f"public-goods:multiplier={index}") for index in range(11)]
    cp.Population(tuple(map(make_machine, games)), np.full(11, 1 / 11)).save(tmp_path / "m.json")
    with pytest.raises(cp.InputError, match="names 11 games"):
        cp.load(tmp_path / "m.json")
