import pickle
from importlib import import_module

import pytest
from support.axelrod_matches import (
    draw_moves,
    replay_axelrod_player,
    replay_player,
    replay_strategy,
)
from support.machines import PD

import counterplay as cp

pytestmark = [pytest.mark.peer, pytest.mark.xdist_group("axelrod")]


def test_list_history_equals_axelrods_history(axl):
    player = import_module("counterplay.adapters.axelrod.history").ListHistoryPlayer()
    reference = axl.Player()
    for pair in draw_moves(20).tolist():
        player.update_history(*map(axl.Action, pair))
        reference.update_history(*map(axl.Action, pair))
        for attribute in ("cooperations", "defections", "state_distribution"):
            assert getattr(player, attribute) == getattr(reference, attribute)
    assert player.history == reference.history
    assert player.history.copy() == reference.history
    assert player.history.flip_plays() == reference.history.flip_plays()
    assert str(player.history) == str(reference.history)
    player.reset()
    assert (player.history, player.defections) == ([], 0)


def test_a_transformer_that_replaces_the_history_plays_as_in_axelrod(axl, adapter):
    dual_class = axl.strategy_transformers.DualTransformer()(axl.WinStayLoseShift)
    moves = draw_moves(50)
    expected = replay_axelrod_player(axl, dual_class(), moves)
    assert replay_strategy(adapter.strategy(dual_class()), moves) == expected


@pytest.mark.parametrize("name", ["GoByMajority", "BackStabber", "ThueMorse", "GTFT"])
def test_a_player_pickled_during_a_match_continues_identically(name):
    moves = draw_moves(40)
    player = cp.strategy(f"axelrod:{name}").start(PD, 0, 0)
    replay_player(player, moves[:7])
    restored = pickle.loads(pickle.dumps(player))
    assert replay_player(restored, moves[7:]) == replay_player(player, moves[7:])
