import warnings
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
def adapter():
    return import_module("counterplay.adapters.pettingzoo")


def make_policies(adapter, strategies, game, **options):
    return {
        f"player_{seat}": adapter.Policy(strategy, game, seat, **options)
        for seat, strategy in enumerate(strategies)
    }


def run_episode(env, policies, seed=None):
    """Return the rewards of one episode of a parallel environment, by round and seat."""
    observations, _ = env.reset(seed=seed)
    all_rewards = []
    while env.agents:
        actions = {agent: policies[agent](observations[agent]) for agent in env.agents}
        observations, rewards, *_ = env.step(actions)
        all_rewards.append(list(rewards.values()))
    for agent, policy in policies.items():
        policy(observations[agent], done=True)
    return all_rewards


@pytest.mark.parametrize("game", [PD, cp.game("rps"), NON_SQUARE_GAME])
def test_repeated_game_passes_pettingzoos_api_tests(adapter, game):
    checks = import_module("pettingzoo.test")

    def make_env():
        return adapter.RepeatedGame(game, 30, noise=0.2, stop=0.05, memory=2, render_mode=None)

    checks.parallel_api_test(make_env())
    checks.parallel_seed_test(make_env)


def test_a_render_mode_is_rejected(adapter):
    with pytest.raises(cp.InputError, match="render_mode must be None, not 'human'"):
        adapter.RepeatedGame(PD, render_mode="human")


@pytest.mark.parametrize("name", ["q-learning", "lcm"])
def test_an_episode_equals_the_match_with_the_same_seed(adapter, name):
    pair = RANDOM, cp.strategy(name)
    policies = make_policies(adapter, pair, NON_SQUARE_GAME, seed=4, noise=0.1)
    env = adapter.RepeatedGame(NON_SQUARE_GAME, noise=0.1, stop=0.01)
    match = cp.play(*map(SteppedStrategy, pair), NON_SQUARE_GAME, noise=0.1, seed=4, stop=0.01)
    assert run_episode(env, policies, seed=4) == match.payoffs.tolist()


def test_policies_with_the_same_seed_are_independent(adapter):
    game = cp.game("rps")
    policies = make_policies(adapter, [RANDOM] * 2, game, seed=1)
    rewards = np.array(run_episode(adapter.RepeatedGame(game, 600), policies))
    assert (rewards == 0).mean() == pytest.approx(1 / 3, abs=0.08)


def test_policies_play_in_both_apis_of_pettingzoos_rps(adapter):
    make_env = import_module("pettingzoo").make
    game = adapter.rps()
    assert np.array_equal(game.payoffs, cp.game("rps").payoffs)
    pair = cp.strategy("q-learning"), lambda own, other: other[-1] if other else 0
    expected = cp.play(*map(SteppedStrategy, pair), game, 40, seed=2).payoffs.tolist()

    env = make_env("parallel", "classic/rps-v2", max_cycles=40)
    policies = make_policies(adapter, pair, game, seed=2)
    assert run_episode(env, policies) == expected
    assert run_episode(env, policies) != expected
    assert len(policies["player_1"].player.inner.other) == 40  # A new player saw every round.

    env = make_env("aec", "classic/rps-v2", max_cycles=40)
    policies = make_policies(adapter, pair, game, seed=2)
    rewards = []
    env.reset()
    for agent in env.agent_iter():
        observation, reward, terminated, truncated, _ = env.last()
        rewards.append(reward)
        env.step(policies[agent](observation, terminated or truncated))
    assert np.reshape(rewards[2:], (-1, 2)).tolist() == expected


def test_five_action_labels_match_the_environments_payoffs(adapter):
    game = adapter.rps(5)
    rock, spock, lizard = map(game.actions[0].index, ("rock", "spock", "lizard"))
    assert game.payoffs[0, rock, lizard] == game.payoffs[0, spock, rock] == 1


@pytest.mark.parametrize("game", GENERAL_GAMES)
def test_general_games_pass_the_parallel_and_the_turn_based_api_tests(adapter, game):
    checks = import_module("pettingzoo.test")

    def make_env():
        return adapter.RepeatedGame(game, 30, noise=0.2, stop=0.05, memory=2)

    checks.parallel_api_test(make_env())
    checks.parallel_seed_test(make_env)
    warnings.filterwarnings("ignore", "Agents have different .* space sizes")  # as in ultimatum
    checks.api_test(import_module("pettingzoo.utils").parallel_to_aec(make_env()), num_cycles=50)


@pytest.mark.parametrize("game", GENERAL_GAMES)
def test_policies_in_a_general_game_reproduce_the_match(adapter, game):
    def choose_move(own, other, states):
        return int(sum(states) + np.sum(other)) % 2

    strategies = [cp.strategy("q-learning"), choose_move, RANDOM, RANDOM][: game.n_seats]
    policies = make_policies(adapter, strategies, game, seed=4, noise=0.1)
    env = adapter.RepeatedGame(game, 80, noise=0.1, memory=3)
    expected = cp.play_match(strategies, game, 80, 0.1, seed=4).payoffs.tolist()
    assert run_episode(env, policies, seed=4) == expected
    assert run_episode(env, policies) != expected
    assert len(policies["player_1"].player.inner.states) == 80


def test_only_active_agents_need_an_action(adapter):
    env = adapter.RepeatedGame(cp.game("ultimatum"))
    env.reset()
    env.step({"player_0": 4})
    with pytest.raises(cp.InputError, match="from 0 to 1"):
        env.step({"player_0": 4})
    assert env.step({"player_1": 0})[1] == {"player_0": 6, "player_1": 4}
