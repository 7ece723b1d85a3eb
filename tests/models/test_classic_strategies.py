import pickle
from dataclasses import replace

import pytest
from support.machines import PD, play_against_random

import counterplay as cp
from counterplay.models.classic_strategies import list_classics


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("tit-for-tat", "CCDCDDDCC"),
        ("Tit-For-2-Tat", "CCCCCDDCC"),
        ("tit-for-3-tat", "CCCCCCDCC"),
        ("two-tits-for-tat", "CCDDDDDDC"),
        ("suspicious-tit-for-tat", "DCDCDDDCC"),
        ("grudger", "CCDDDDDDD"),
        ("win-stay-lose-shift", "CCDDCDCCC"),
        ("always-D", "DDDDDDDDD"),
    ],
)
def test_moves_against_a_fixed_sequence(name, expected):
    sequence = ["CD".index(move) for move in "CDCDDDCCC"]
    match = cp.play(cp.strategy(name), lambda own, other: sequence[len(own)], PD, len(sequence))
    assert "".join("CD"[move] for move in match.moves[:, 0]) == expected


def test_cooperation_is_taken_from_the_payoffs():
    swapped = cp.Game(PD.payoffs[:, ::-1, ::-1], ["F", "J"])
    match = cp.play(cp.strategy("grim"), cp.strategy("always-cooperate"), swapped)
    assert (match.moves == 1).all()


def test_renamed_and_pickled_classic_is_portable_until_fixed():
    strategy = pickle.loads(pickle.dumps(replace(cp.strategy("tit-for-tat"), name="mystery")))
    view = cp.game("rps").get_view(0)
    assert strategy.name == "mystery"
    assert strategy.to_machine(view).n_states == 3
    with pytest.raises(cp.InputError, match="does not fit rock"):
        strategy.to_fixed().to_machine(view)


def test_rare_strategies_name_only_fits_of_their_own_size():
    assert "trigger-2" not in [machine.name for machine in list_classics(PD.get_view(0), 2)]
    assert cp.fit(play_against_random(cp.strategy("T2"), 1000, noise=0.05)).name == "trigger-2"
