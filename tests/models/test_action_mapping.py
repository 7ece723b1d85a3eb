import pytest
from support.machines import PD, play_against_random

import counterplay as cp
from counterplay.core.games import SeatView
from counterplay.models.action_mapping import ABSENT, map_actions


@pytest.mark.parametrize(
    ("source", "target", "expected"),
    [
        (("rock", "Paper"), ("paper", "ROCK"), [1, 0]),
        (("1.66", "2", "3"), ("2.0", "1.660", "4"), [1, 0, ABSENT]),
        (("1.0", "1"), ("1", "1.0"), [1, 0]),
        (("1.0", "1", "1.00"), ("1", "2"), [ABSENT, 0, ABSENT]),
        (("1.0", "1.00"), ("1", "2"), [0, ABSENT]),
        (("1..3", "x"), ("2", "y"), [ABSENT, ABSENT]),
    ],
)
def test_labels_match_one_to_one_by_text_and_then_by_value(source, target, expected):
    own_map, other_map = map_actions(SeatView(source, source), SeatView(target, target))
    assert own_map.tolist() == other_map.tolist() == expected


def test_model_plays_a_game_that_formats_its_prices_differently():
    view = SeatView(("1.66", "2"), ("1.66", "2"))
    machine = cp.Machine.deterministic([0, 1], [[0, 1], [0, 1]], view=view)
    game = cp.Game([[[1, 0], [0, 1]]] * 2, ["2.0", "1.660"])
    assert cp.play(machine, lambda own, other: 0, game, 3).moves[:, 0].tolist() == [1, 0, 0]


def test_fitted_model_follows_its_labels_in_another_order():
    model = cp.fit(play_against_random(cp.strategy("tit-for-2-tat"), 500))
    swapped = cp.Game(PD.payoffs[:, ::-1, ::-1], ["D", "C"])
    assert cp.compare(model, cp.strategy("tit-for-2-tat"), swapped).equivalent


def test_model_from_another_game_is_rejected():
    model = cp.fit(play_against_random(cp.strategy("tit-for-tat"), 200), method="context")
    with pytest.raises(cp.InputError, match="does not fit rock"):
        cp.play(model, model, cp.game("rps"))
