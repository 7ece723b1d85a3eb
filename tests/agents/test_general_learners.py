"""Q-learning and fictitious play in general games."""

import numpy as np
import pytest
from support.general_games import make_random_markov_game

import counterplay as cp

RANDOM = cp.strategy("random")
FICTITIOUS_PLAY = cp.strategy("fictitious-play")


@pytest.mark.parametrize("memory", [0, 2])
def test_a_markov_game_with_one_state_repeats_the_matrix_game(memory):
    matrix = cp.Game(np.random.default_rng(0).random((2, 2, 3)))
    general = cp.MarkovGame(matrix.payoffs[None], [[1]])
    players = FICTITIOUS_PLAY, cp.strategy("q-learning", memory=memory)
    expected, actual = (cp.play(*players, game, 2000, 0.1, seed=0) for game in (matrix, general))
    assert np.array_equal(actual.moves, expected.moves)


@pytest.mark.parametrize("seed", range(4))
def test_q_values_follow_the_update_rule_from_turn_to_turn(seed):
    game = make_random_markov_game(np.random.default_rng(seed), 3, 3, has_turns=True)
    match = cp.play_match([RANDOM, cp.strategy("q-learning"), RANDOM], game, 500, 0.1, seed)
    q = np.zeros((3, 2, 2, 2, 2))  # by the state, its own latest move, the others', and the action
    latest = np.zeros(3, dtype=int)
    entry = None
    reward = 0.0
    for state, moves, payoffs in zip(match.states, match.moves, match.payoffs, strict=True):
        if moves[1] >= 0:
            row = (state, *latest[[1, 0, 2]]) if entry else (state, 0, 0, 0)
            if entry:
                q[entry] += 0.1 * (reward + 0.9 * q[row].max() - q[entry])
            entry = (*row, moves[1])
            reward = 0.0
        reward += payoffs[1]
        latest = np.where(moves >= 0, moves, latest)
    assert match.players[1].state.q == pytest.approx(q.reshape(-1, 2))


def test_q_learning_sees_the_aggregate_and_learns_to_sustain_cooperation():
    game = cp.game("public-goods:players=10,multiplier=4")
    learner = cp.strategy("q-learning", initial=100.0, epsilon=0.02)
    follower = cp.Machine.from_rule(lambda move: move, game, [cp.Statistic("other", 0)])
    match = cp.play_match([learner, *[follower] * 9], game, 20_000, seed=0)
    assert match.players[0].state.q.shape == (2 * 10, 2)
    assert match.moves[-2000:, 0].mean() > 0.9


def test_a_q_table_that_is_too_large_is_refused_with_its_size():
    with pytest.raises(cp.InputError, match="11,390,625 states"):
        cp.strategy("q-learning", memory=2).start(cp.game("logit-pricing:firms=3"))


@pytest.mark.parametrize(
    "game",
    [
        make_random_markov_game(np.random.default_rng(0), 3, 3, 3),
        cp.game("minimum-effort:players=3"),
    ],
)
def test_fictitious_play_is_a_best_response_to_the_joint_frequencies_in_each_state(game):
    match = cp.play_match([RANDOM, RANDOM, FICTITIOUS_PLAY], game, seed=0)
    payoffs = game.payoffs.reshape(game.n_states, 3, *game.action_counts)[:, 2]
    totals = np.zeros((game.n_states, game.action_counts[2]))
    for state, (first, second, own) in zip(match.states, match.moves, strict=True):
        assert totals[state, own] == totals[state].max()
        totals[state] += payoffs[state, first, second]


def test_fictitious_play_learns_the_lowest_offer_that_is_accepted():
    game = cp.game("ultimatum")
    inputs = [cp.Statistic("other", 0)]
    responder = cp.Machine.from_rule(lambda offer: int(offer < 4), game, inputs, seat=1)
    match = cp.play(FICTITIOUS_PLAY, responder, game, seed=0)
    assert (match.moves[20::2, 0] == 4).all()
