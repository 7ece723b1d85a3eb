import shlex

import numpy as np
import pytest
from support.machines import PD, make_random_deterministic

import counterplay as cp
from counterplay.analysis.probe_command import format_probe_command
from counterplay.cli.strategy_specs import parse_strategy

LABELS = ["it's $HOME", 'a "b", c', "\\協力"]


def parse_options(command):
    words = shlex.split(command)
    assert words[:3] == ["counterplay", "probe", "PLAYER"]
    return dict(zip(words[3::2], words[4::2], strict=True))


@pytest.mark.parametrize("seat", [0, 1])
@pytest.mark.parametrize(("n_states", "n_actions"), [(1, 2), (4, 2), (5, 3), (40, 6)])
def test_the_command_holds_the_game_and_the_moves_of_the_response(n_states, n_actions, seat):
    rng = np.random.default_rng(n_states)
    payoffs = rng.random((2, n_actions, n_actions))
    game = PD if n_actions == 2 else cp.Game(payoffs, LABELS if n_actions == 3 else None)
    model = cp.Machine.deterministic(
        rng.integers(n_actions, size=n_states), rng.integers(n_states, size=(n_states, n_actions))
    )
    response = cp.best_response(model, game, seat)
    options = parse_options(format_probe_command(response))
    assert cp.game(options["--game"]) == game
    assert int(options.get("--seat", 1)) == 1 - seat
    assert len(options["--experiment"]) <= 300

    def play_model(strategy):
        players = (model, strategy) if seat else (strategy, model)
        return cp.play(*players, game, 60).moves

    experiment = parse_strategy(options["--experiment"])
    assert np.array_equal(play_model(experiment), play_model(response.strategy))


def test_the_experiment_answers_unexpected_moves_as_the_response_does():
    response = cp.best_response(
        make_random_deterministic(np.random.default_rng(0), 5), PD, noise=0.1
    )
    options = parse_options(format_probe_command(response))
    actual, expected = (
        cp.play(strategy, cp.strategy("random"), PD, seed=0).moves
        for strategy in (parse_strategy(options["--experiment"]), response.strategy)
    )
    assert options["--noise"] == "0.1"
    assert np.array_equal(actual, expected)


@pytest.mark.parametrize("spec", ["pd", "rps", "bos", "pd:R=8,S=-0.5,T=10,P=5"])
def test_a_known_game_is_given_by_name(spec):
    named = cp.game(spec)
    response = cp.best_response(cp.strategy("random"), cp.Game(named.payoffs, named.actions))
    assert parse_options(format_probe_command(response))["--game"] == spec
