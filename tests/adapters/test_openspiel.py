from importlib import import_module

import numpy as np
import pytest
from support.stepped import SteppedStrategy

import counterplay as cp

pytestmark = pytest.mark.peer


@pytest.fixture
def pyspiel():
    return import_module("pyspiel")


@pytest.fixture
def adapter():
    return import_module("counterplay.adapters.openspiel")


def test_matrix_games_keep_their_payoffs_and_labels(pyspiel, adapter):
    for name in (name for name in pyspiel.registered_names() if name.startswith("matrix_")):
        matrix_game = pyspiel.load_matrix_game(name)
        expected = [matrix_game.row_utilities(), matrix_game.col_utilities()]
        for source in (name, pyspiel.create_repeated_game(name, {"num_repetitions": 5})):
            assert np.array_equal(adapter.game(source).payoffs, expected)
    assert adapter.game("matrix_pd").payoffs[0].tolist() == [[5, 0], [10, 1]]
    assert adapter.game("matrix_rps").actions[1] == ("Rock", "Paper", "Scissors")


@pytest.mark.parametrize("name", ["chess", "goofspiel", "python_iterated_prisoners_dilemma", "x"])
def test_other_games_are_rejected(adapter, name):
    import_module("open_spiel.python.games.iterated_prisoners_dilemma")
    with pytest.raises(cp.InputError):
        adapter.game(name)


@pytest.mark.parametrize("name", ["beat-last", "q-learning", "lcm"])
def test_bots_reproduce_the_match_under_both_evaluators(pyspiel, adapter, name):
    python_evaluator = import_module("open_spiel.python.algorithms.evaluate_bots").evaluate_bots
    game = pyspiel.create_repeated_game("matrix_brps", {"num_repetitions": 60})
    pair = cp.strategy(name), cp.strategy("copycat")
    match = cp.play(*map(SteppedStrategy, pair), adapter.game(game), 60, seed=5)
    expected = match.moves.ravel().tolist()
    evaluators = (pyspiel.evaluate_bots, 0), (python_evaluator, np.random.default_rng(0))
    for evaluate_bots, rng in evaluators:
        bots = [adapter.Bot(strategy, game, seat, seed=5) for seat, strategy in enumerate(pair)]
        states = [game.new_initial_state() for _ in range(4)]
        for state in states:
            evaluate_bots(state, bots, rng)
        assert states[0].history() == expected
        assert any(state.history() != expected for state in states)  # Each has its own seed.


def test_bots_reproduce_a_match_of_three_players(pyspiel, adapter):
    repeated = pyspiel.create_repeated_game("matching_pennies_3p", {"num_repetitions": 40})
    game = adapter.game(repeated)
    strategies = [cp.strategy(name) for name in ("q-learning", "random", "fictitious-play")]
    match = cp.play_match(strategies, game, 40, seed=5)
    bots = [adapter.Bot(item, repeated, seat, seed=5) for seat, item in enumerate(strategies)]
    state = repeated.new_initial_state()
    assert pyspiel.evaluate_bots(state, bots, 0) == match.payoffs.sum(axis=0).tolist()
    assert state.history() == match.moves.ravel().tolist()
