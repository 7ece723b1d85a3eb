"""A name or a path that is passed in place of an object gives an error that names the remedy."""

import pytest
from support.machines import PD

import counterplay as cp

TFT = cp.strategy("tit-for-tat")


@pytest.mark.parametrize(
    "call",
    [
        lambda game: cp.play(TFT, TFT, game),
        lambda game: cp.best_response(TFT, game),
        lambda game: cp.compare(TFT, TFT, game),
        lambda game: cp.probe(TFT, game),
        lambda game: cp.tournament([TFT], game),
        lambda game: cp.Log.from_moves([[0]], [[0]], game),
        cp.security,
        TFT.start,
    ],
)
def test_a_name_is_not_a_game(call):
    with pytest.raises(cp.InputError, match=r"counterplay\.game"):
        call("pd")


@pytest.mark.parametrize(
    "call", [cp.fit, cp.shares, cp.summarize_log, cp.traits, TFT.predict, TFT.score]
)
def test_a_path_is_not_a_log(call):
    with pytest.raises(cp.InputError, match="read_log"):
        call("log.csv")


def test_a_name_is_not_a_model():
    with pytest.raises(cp.InputError, match=r"counterplay\.strategy\('grim'\)"):
        cp.best_response("grim", PD)


def test_payoffs_that_would_overflow_are_refused():
    with pytest.raises(cp.InputError, match="Rescale"):
        cp.Game(PD.payoffs * 1e307)
