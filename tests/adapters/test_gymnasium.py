from importlib import import_module

import numpy as np
import pytest
from support.general_games import make_random_markov_game
from support.machines import PD
from support.stepped import SteppedStrategy

import counterplay as cp

pytestmark = [pytest.mark.peer, pytest.mark.filterwarnings("error::UserWarning")]
NON_SQUARE_GAME = cp.Game(np.arange(12).reshape(2, 2, 3))
RANDOM = cp.strategy("random")
GENERAL_GAMES = [
    cp.game("public-goods"),
    cp.game("logit-pricing:prices=3,shock=0.1"),
    cp.game("ultimatum"),
    make_random_markov_game(np.random.default_rng(0), 6, 3, n_actions=3, has_turns=True),
]


@pytest.fixture
def env_class():
    return import_module("counterplay.adapters.gymnasium").SparringEnv


@pytest.mark.parametrize("seat", [0, 1])
def test_the_environment_passes_gymnasiums_checker(env_class, seat):
    check_env = import_module("gymnasium.utils.env_checker").check_env
    env = env_class(RANDOM, NON_SQUARE_GAME, 20, 0.1, seat=seat, memory=3)
    check_env(env, skip_render_check=True)


def test_render_mode_may_only_be_none(env_class):
    gymnasium = import_module("gymnasium")
    spec = gymnasium.envs.registration.EnvSpec("Sparring-v0", env_class)
    env = gymnasium.make(spec, opponent=RANDOM, game=PD, render_mode=None)
    assert env.reset(seed=0)[0].tolist() == [2, 2]
    with pytest.raises(cp.InputError, match="render_mode must be None, not 'human'"):
        env_class(RANDOM, PD, render_mode="human")


@pytest.mark.parametrize("seat", [0, 1])
def test_an_episode_equals_the_match_with_the_same_seed(env_class, seat):
    opponent = cp.strategy("q-learning")
    strategies = {seat: cp.strategy("always-1"), 1 - seat: SteppedStrategy(opponent)}
    match = cp.play(strategies[0], strategies[1], NON_SQUARE_GAME, 50, 0.2, seed=3)
    env = env_class(opponent, NON_SQUARE_GAME, 50, 0.2, seat=seat, memory=2)
    assert env.reset(seed=3)[0].tolist() == [2 + seat, 3 - seat] * 2
    steps = [env.step(1) for _ in range(50)]
    observations, rewards, terminated, truncated, _ = zip(*steps, strict=True)
    assert list(rewards) == match.payoffs[:, seat].tolist()
    assert observations[-1].tolist() == match.moves[:-3:-1, [seat, 1 - seat]].ravel().tolist()
    assert not any(terminated)
    assert truncated.index(True) == 49


def test_invalid_steps_are_rejected_and_stop_terminates(env_class):
    env = env_class(RANDOM, PD, stop=1.0)
    with pytest.raises(cp.InputError, match="reset"):
        env.step(0)
    env.reset()
    for action in (2, -1, 0.5, None):
        with pytest.raises(cp.InputError, match="from 0 to 1"):
            env.step(action)
    assert env.step(np.array(1))[2:4] == (True, False)


@pytest.mark.parametrize("game", GENERAL_GAMES)
def test_general_games_pass_gymnasiums_checker(env_class, game):
    check_env = import_module("gymnasium.utils.env_checker").check_env
    check_env(env_class(RANDOM, game, 20, 0.1, seat=1, memory=2), skip_render_check=True)


@pytest.mark.parametrize("game", GENERAL_GAMES)
def test_an_episode_of_a_general_game_equals_the_match(env_class, game):
    strategies = [cp.strategy("q-learning"), *[RANDOM] * (game.n_seats - 1)]
    match = cp.play_match(strategies, game, 60, 0.2, seed=3)
    env = env_class([strategies[0], *strategies[2:]], game, 60, 0.2, seat=1)
    observation, _ = env.reset(seed=3)
    for index, action in enumerate(match.intended_moves[:, 1]):
        assert game.n_states == 1 or observation[-1] == match.states[index]
        observation, reward, _, truncated, _ = env.step(action)
        assert reward == match.payoffs[index, 1]
    assert truncated


def test_observations_and_masks_show_the_turn(env_class):
    env = env_class(cp.strategy("always-3"), cp.game("ultimatum:total=4"), seat=1, memory=2)
    observation, info = env.reset()
    assert observation.tolist() == [2, 5, 0, 2, 5, 6]
    assert info["action_mask"].tolist() == [1, 0]
    observation, *_, info = env.step(0)
    assert observation.tolist() == [3, 3, 4, 2, 5, 0]
    assert info["action_mask"].tolist() == [1, 1]
    observation, reward, *_ = env.step(0)
    assert observation.tolist() == [0, 6, 0, 3, 3, 4]
    assert reward == 3


def test_a_list_of_opponents_must_fill_the_other_seats(env_class):
    with pytest.raises(cp.InputError, match="a list of 3, not of 2"):
        env_class([RANDOM] * 2, cp.game("public-goods"))
