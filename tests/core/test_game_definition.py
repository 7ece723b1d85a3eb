"""General games as values: TOML, pickling and equality."""

import pickle

import numpy as np
import pytest
from support.general_games import make_random_markov_game

import counterplay as cp
from counterplay.core.named_games import format_game_spec

RNG = np.random.default_rng(0)
GAMES = {
    "matrix": cp.Game(RNG.random((2, 2, 3)), [["a", '"b"'], ["é", "y", "z"]]),
    "dense": cp.Game(RNG.random((3, 2, 3, 1)), name="public-goods"),
    "aggregative": cp.game('{seats=10,aggregate="min",payoffs=[[1,2],[0,3e-20]]}'),
    "markov": make_random_markov_game(RNG, 4, 3, has_turns=True),
    "named": cp.game("sequential-pricing:prices=3"),
}


@pytest.mark.parametrize("game", GAMES.values(), ids=GAMES)
def test_a_spec_and_a_pickle_give_an_equal_game(game):
    for copy in (cp.game(format_game_spec(game)), pickle.loads(pickle.dumps(game, protocol=4))):
        assert copy == game
        assert hash(copy) == hash(game)
        assert not any(table.flags.writeable for table in copy.tables[1:])
    assert [other for other in GAMES.values() if other == game] == [game]


def test_equality_depends_on_the_payoffs_and_not_on_their_storage():
    game = cp.game("public-goods")
    assert game == cp.Game(game.payoffs, game.actions)
    assert cp.Game(game.payoffs, game.actions) == game
    assert game != cp.game("public-goods:multiplier=2")


def test_a_toml_file_defines_turns(tmp_path):
    path = tmp_path / "trust.toml"
    path.write_text("""
        actions = [["keep", "send"], ["keep", "return"]]
        states = ["investor", "trustee"]
        active = [[true, false], [false, true]]
        payoffs = [[[[1, 1], [0, 0]], [[0, 0], [0, 0]]], [[[0, 2], [0, 0]], [[3, 1], [0, 0]]]]
        transitions = [[[[1, 0], [1, 0]], [[0, 1], [0, 1]]], [[[1, 0], [1, 0]], [[1, 0], [1, 0]]]]
    """)
    match = cp.play(cp.strategy("always-send"), cp.strategy("always-return"), cp.game(path), 4)
    assert match.moves.tolist() == [[1, -1], [-1, 1]] * 2
    assert match.mean_payoffs.tolist() == [1, 0.5]


ONE_STATE = "payoffs=[[[[1]],[[1]]]]"


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("payoffs=[[1,0],[0,true]]", "only numbers"),
        ("payoffs=[[1,0],2]", "square"),
        ("payoffs=[]", "dimensional"),
        ("payoffs=[[1,0],[0,1]],active=[[1,1]]", "needs transitions"),
        ("payoffs=[[1,0],[0,1]],seats=3", "both seats and aggregate"),
        ('payoffs=[[1,0],[0,1]],seats=3,aggregate="sum"', "from 0 to 3, not 2"),
        ('payoffs=[[1,0],[0,1]],seats=11,aggregate="min"', "seats must be"),
        (f"{ONE_STATE},transitions=[[0.5]]", "sum to 1"),
        (f"{ONE_STATE},transitions=[[1,0]]", "must have shape"),
        (f"{ONE_STATE},transitions=[[1]],active=[[1,0]]", "seat 1 is not"),
        (f'{ONE_STATE},transitions=[[1]],states=[""]', "non-empty"),
    ],
)
def test_an_invalid_definition_is_rejected(table, message):
    with pytest.raises(cp.InputError, match=message):
        cp.game(f"{{{table}}}")
