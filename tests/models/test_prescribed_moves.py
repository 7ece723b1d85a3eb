"""Strategies that track their prescribed move, against a replay of the original table."""

import pickle

import numpy as np
import pytest
from support.machines import PD

import counterplay as cp


def replay_prescriptions(machine, other_moves):
    state = 0
    actions = []
    for other in other_moves:
        actions.append(machine.outputs[state].argmax())
        state = machine.table[state, actions[-1], other]
    return actions


@pytest.mark.parametrize("seed", range(5))
def test_any_deterministic_machine_ignores_its_realized_moves(seed):
    rng = np.random.default_rng(seed)
    machine = cp.Machine.deterministic(rng.integers(3, size=6), rng.integers(6, size=(6, 3, 3)))
    own, other = rng.integers(3, size=(2, 60))
    predictions = cp.track_prescribed_moves(machine).predict(cp.Log.from_moves([own], [other]))
    assert predictions.argmax(axis=1).tolist() == replay_prescriptions(machine, other)


@pytest.mark.parametrize("name", ["GRIM", "WSLS", "T2", "stratest:PT2FT"])
def test_named_strategy_follows_the_cooperative_action_of_each_game(name):
    own, other = np.random.default_rng(0).choice(2, size=(2, 40, 6), p=[0.8, 0.2])
    expected = np.ravel([replay_prescriptions(cp.strategy(name), moves) for moves in other])
    strategy = cp.strategy(f"Prescribed:{name}")
    assert (strategy.predict(cp.Log.from_moves(own, other, PD))[:, 1] == expected).all()
    mirrored = cp.Game(PD.payoffs[:, ::-1, ::-1], ["grab", "share"])
    assert (
        strategy.predict(cp.Log.from_moves(1 - own, 1 - other, mirrored))[:, 0] == expected
    ).all()


def test_grim_is_not_triggered_by_its_own_tremble_in_play(run):
    match = cp.play(cp.strategy("prescribed:GRIM"), cp.strategy("ALLC"), PD, 50, 0.05, seed=3)
    first_trembles = match.moves.argmax(axis=0)
    assert first_trembles[0] + 1 < first_trembles[1]
    assert match.intended_moves[:, 0].tolist() == [int(t > first_trembles[1]) for t in range(50)]
    assert "prescribed:grim" in run("play", "prescribed:GRIM", "ALLC", "--game", "pd").lower()


@pytest.mark.parametrize("true_name", ["WSLS", "prescribed:WSLS"])
def test_shares_distinguishes_the_two_readings(true_name):
    players = cp.strategy(true_name), cp.strategy("RAND")
    moves = np.array([cp.play(*players, PD, 30, 0.1, seed=seed).moves for seed in range(30)])
    log = cp.Log.from_moves(moves[..., 0], moves[..., 1], PD)
    (group,) = cp.shares(log, "WSLS,prescribed:WSLS").groups
    assert group.shares[true_name] > 0.95
    assert group.tremble == pytest.approx(0.1, abs=0.03)


def test_command_line_converts_a_model_file_and_protects_it_as_an_input(run, tmp_path):
    path = tmp_path / "mine.json"
    cp.strategy("WSLS").to_fixed().save(path)
    command = "play", f"prescribed:{path}", "RAND", "--game=pd", "--noise=0.2", "--log"
    run(*command, tmp_path / "log.csv")
    log = cp.read_log(tmp_path / "log.csv").select(seat=0)
    assert cp.shares(log, "WSLS,prescribed:WSLS").groups[0].shares["prescribed:WSLS"] > 0.99
    assert "is an input" in run(*command, path, "--force", status=2)


def test_fitted_slip_is_not_a_mixed_action():
    table = cp.strategy("WSLS").table
    machine = cp.Machine.from_table([[0.9, 0.1], [0.1, 0.9]], table)
    with pytest.raises(cp.InputError, match="state 0 draws its move at random"):
        cp.track_prescribed_moves(machine)
    result = cp.track_prescribed_moves(machine.with_metadata(slip=0.1))
    assert (result.table == cp.strategy("prescribed:WSLS").table).all()
    assert (result.outputs == machine.outputs).all()


def test_name_survives_saving_and_pickling(tmp_path):
    strategy = cp.strategy("prescribed:prescribed:GTFT", forgiveness=0.25)
    strategy.save(tmp_path / "strategy.json")
    for copy in cp.load(tmp_path / "strategy.json"), pickle.loads(pickle.dumps(strategy)):
        assert copy.name == "prescribed:generous-tit-for-tat"
        assert copy.outputs[1, 0] == 0.25
    assert cp.strategy("prescribed:always-rock").outputs.tolist() == [[1]]


@pytest.mark.parametrize(
    ("name", "message"),
    [("SGRIM", "at random"), ("q-learning", "not a machine"), ("GRIMM", "Did you mean")],
)
def test_strategy_without_a_prescribed_move_is_rejected(name, message):
    with pytest.raises(cp.InputError, match=message):
        cp.strategy(f"prescribed:{name}")
