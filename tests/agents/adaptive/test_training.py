import json

import numpy as np
import pytest
from support.machines import PD, play_against_random

import counterplay as cp

# The untrained agent never defects first, and earns 3 against each of these.
FORGIVING = [cp.strategy(name) for name in ("always-cooperate", "tit-for-2-tat", "tit-for-tat")]
OPTIMAL_PAYOFFS = [5, 4, 3]
TIT_FOR_2_TAT = FORGIVING[1]


def measure_payoff(agent, opponent):
    return cp.play(agent, opponent, PD, 200, seed=0).mean_payoffs[0]


@pytest.fixture(scope="module")
def agent():
    return cp.train(FORGIVING, PD)


def test_agent_identifies_and_exploits_a_forgiving_population(agent):
    payoffs = [measure_payoff(agent, opponent) for opponent in FORGIVING]
    assert payoffs == pytest.approx(OPTIMAL_PAYOFFS, abs=0.15)


def test_agent_does_not_probe_a_population_of_mostly_grudgers():
    grudger = cp.strategy("grudger")
    assert measure_payoff(cp.train([*[grudger] * 4, TIT_FOR_2_TAT], PD), grudger) == 3


def test_training_on_a_black_box_opponent_finds_the_best_response():
    def play_tit_for_3_tat(own, other):
        return int(other[-3:] == [1, 1, 1])

    trained = cp.train([play_tit_for_3_tat], PD)
    assert measure_payoff(trained, play_tit_for_3_tat) == pytest.approx(13 / 3, abs=0.05)


def test_training_on_a_log_finds_the_best_response():
    log = play_against_random(TIT_FOR_2_TAT, 100, matches=10)
    assert measure_payoff(cp.train(log, PD), TIT_FOR_2_TAT) == pytest.approx(4, abs=0.05)


def test_training_covers_both_seats_of_an_asymmetric_game():
    game = cp.Game(np.random.default_rng(3).random((2, 2, 3)))
    opponent = cp.strategy("beat-last")
    trained = cp.train([opponent], game)
    for seat, pair in enumerate([(trained, opponent), (opponent, trained)]):
        optimum = cp.best_response(opponent, game, seat, discount=1).mean_payoff
        match = cp.play(*pair, game, 100, seed=0)
        assert match.mean_payoffs[seat] == pytest.approx(optimum, abs=0.04)


def test_saved_agent_plays_the_same_moves(agent, tmp_path):
    agent.save(tmp_path / "agent.json")
    expected, actual = (
        cp.play(strategy, TIT_FOR_2_TAT, PD, noise=0.05, seed=2).moves
        for strategy in (agent, cp.load(tmp_path / "agent.json"))
    )
    assert (expected == actual).all()


def test_plan_with_an_out_of_range_node_raises_input_error(agent, tmp_path):
    path = tmp_path / "agent.json"
    agent.save(path)
    document = json.loads(path.read_text())
    document["model"]["priors"][0]["plans"][0]["table"][0][0][0] = 10**6
    path.write_text(json.dumps(document))
    with pytest.raises(cp.InputError, match="table"):
        cp.load(path)


def test_incompatible_game_raises_input_error(agent):
    with pytest.raises(cp.InputError, match="trained for a game"):
        agent.start(cp.game("rps"))


@pytest.mark.parametrize("opponents", [[], ["grim"], "grim", [3]])
def test_invalid_opponents_raise_input_error(opponents):
    with pytest.raises(cp.InputError):
        cp.train(opponents, PD)


def test_train_command_accepts_strategies_or_logs(run, tmp_path):
    agent_path = tmp_path / "agent.json"
    log_path = tmp_path / "match.csv"
    match_options = ["--game=pd", "--rounds=800", "--seed=0"]
    run("play", "tit-for-2-tat", "random", *match_options, "--log", log_path)
    for source in (["tit-for-2-tat"], [log_path, "--player", "tit-for-2-tat"]):
        assert run("train", *source, "--game=pd", "--out", agent_path, "--json")["opponents"] == 1
        result = run("play", agent_path, "tit-for-2-tat", "--game=pd", "--json")
        assert result["mean_payoffs"][0] > 3.9
    assert "either" in run("train", "--out", agent_path, status=2)
    assert ".json" in run("train", "grim", "--game=pd", "--out", log_path, status=2)
