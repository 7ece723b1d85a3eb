import pytest
from support.axelrod_matches import (
    draw_moves,
    play_axelrod_match,
    replay_axelrod_player,
    replay_strategy,
)
from support.machines import PD

import counterplay as cp

pytestmark = [pytest.mark.peer, pytest.mark.xdist_group("axelrod")]


def test_all_18_fsm_players_round_trip(axl, adapter):
    classes = [cls for cls in axl.all_strategies if cls.__module__ == axl.FSMPlayer.__module__]
    assert len(classes) == 18
    moves = draw_moves(500)
    for cls in classes:
        player = cls()
        axl.Match((player, axl.Random()), 9, seed=0).play()  # Changes its current state.
        machine = adapter.machine(player)
        expected = replay_axelrod_player(axl, cls(), moves)
        assert replay_strategy(machine, moves) == expected
        assert replay_axelrod_player(axl, adapter.export(machine).clone(), moves) == expected


def test_converted_machines_are_minimal(axl, adapter):
    classes = axl.Fortress4, axl.EvolvedFSM4, axl.Predator, axl.EvolvedFSM16, axl.TF1
    assert [adapter.machine(cls()).n_states for cls in classes] == [4, 5, 12, 16, 22]


def test_a_subclass_that_ignores_its_table_is_rejected(axl, adapter):
    with pytest.raises(cp.InputError, match="does not play by the table"):
        adapter.machine(axl.SecondByMikkelson())


def test_the_initial_action_of_an_hmm_overrides_its_emission(axl, adapter):
    machine = adapter.machine(axl.HMMPlayer([[1]], [[1]], [0]))
    assert cp.play(machine, cp.strategy("random"), PD, 4).moves[:, 0].tolist() == [0, 1, 1, 1]


def test_hmm_conversion_preserves_the_action_distribution(axl, adapter):
    rows = [[1 / 3] * 3, [0, 0.2, 0.8]]
    mixed_opening = cp.Machine.stochastic(
        [[1, 0], [1, 0], [0.1, 0.9]], [rows, rows[::-1], [[0.9, 0, 0.1]] * 2], [0.3, 0.7, 0]
    )
    exported = adapter.export(mixed_opening)
    assert cp.compare(adapter.machine(exported), mixed_opening, PD, tolerance=1e-9).equivalent
    hmm = axl.EvolvedHMM5()
    for machine, player in ((adapter.machine(hmm), hmm), (mixed_opening, exported)):
        moves = play_axelrod_match(axl.Match((player, axl.Random()), 6000, seed=0))
        predicted = machine.predict(cp.Log.from_moves([moves[:, 0]], [moves[:, 1]], PD))[:, 1]
        for mask in (predicted < 0.5, predicted >= 0.5):
            assert moves[mask, 0].mean() == pytest.approx(predicted[mask].mean(), abs=0.03)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("win-stay-lose-shift", "its own move"), ("grim", "its own move"), ("random", "at random")],
)
def test_an_export_that_would_change_behavior_is_rejected(adapter, name, cause):
    with pytest.raises(cp.InputError, match=cause):
        adapter.export(cp.strategy(name))
