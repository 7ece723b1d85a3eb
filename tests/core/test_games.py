import numpy as np
import pytest

import counterplay as cp


def test_cooperation_is_identified_by_payoffs_in_any_action_order():
    swapped = cp.Game(cp.game("pd").payoffs[:, ::-1, ::-1], ["F", "J"])
    assert swapped.get_view(0).cooperation == (1, 1)
    assert cp.game("bos").get_view(0).cooperation is None


@pytest.mark.parametrize("seat", [0, 1])
def test_view_reconstructs_an_equal_game(seat):
    game = cp.Game(np.arange(12).reshape(2, 2, 3), [["in", "out"], ["a", "b", "c"]])
    assert game.get_view(seat).game == game
    assert hash(game.get_view(seat).game) == hash(game)


@pytest.mark.parametrize(
    "payoffs",
    [[], [[1, 2], [3, 4]], [[[1], [2, 3]]] * 2, np.zeros((3, 2, 2)), np.zeros((2, 101, 2))],
)
def test_invalid_payoffs_are_rejected(payoffs):
    with pytest.raises(cp.InputError):
        cp.Game(payoffs)


@pytest.mark.parametrize("labels", [["C", "c"], ["C", ""], ["C"], ["C", "D", "E"]])
def test_invalid_labels_are_rejected(labels):
    with pytest.raises(cp.InputError, match="Expected 2 distinct action labels"):
        cp.Game(np.zeros((2, 2, 2)), labels)
