from dataclasses import replace

import numpy as np
import pytest
from support.experiments import add_tremble, simulate_experiment, simulate_planted_shares

import counterplay as cp


def test_mixing_probabilities_are_recovered():
    machines = [add_tremble(cp.strategy("SGRIM", p=0.6), 0.05), cp.strategy("random", p=0.2)]
    log = simulate_experiment(np.random.default_rng(3), machines, np.arange(200) % 2)
    result = cp.shares(log, ["SGRIM", "RAND"], estimate=["rand"])
    actual = {name: estimate.value for name, estimate in result.groups[0].parameters.items()}
    expected = {"tremble": 0.05, "SGRIM: C in state 1": 0.6, "RAND: C in state 0": 0.2}
    assert actual == pytest.approx(expected, abs=0.03)
    population_log_likelihood = -result.population().score(log).log_loss * log.n_moves
    assert population_log_likelihood == pytest.approx(result.log_likelihood)


def test_custom_machines_are_accepted_in_a_three_action_game():
    game = cp.game("rps")
    opponent = cp.strategy("random")
    cycle = cp.Machine.deterministic([0, 2, 1], [[1] * 3, [2] * 3, [0] * 3])
    players = [cp.strategy("copycat")] * 10 + [cp.strategy("beat-last")] * 20 + [cycle] * 10
    matches = [cp.play(player, opponent, game, 30, seed=i) for i, player in enumerate(players)]
    moves = np.array([match.moves for match in matches])
    log = cp.Log.from_moves(moves[..., 0], moves[..., 1], game)
    (group,) = cp.shares(log, {"copy": "copycat", "beat": "beat-last", "cycle": cycle}).groups
    assert group.shares == pytest.approx({"copy": 0.25, "beat": 0.5, "cycle": 0.25})
    # Only the 30 random first moves and the 40 choices of strategy are uncertain.
    expected = 30 * np.log(1 / 3) + 20 * np.log(0.25) + 20 * np.log(0.5)
    assert group.log_likelihood == pytest.approx(expected)


def test_cooperation_is_not_inferred_from_numeric_labels():
    log = replace(simulate_planted_shares(9, 10), game=None, actions=(("0", "1"),) * 2)
    with pytest.raises(cp.InputError, match="which of 0, 1 is cooperation"):
        cp.shares(log, ["TFT"])
    (group,) = cp.shares(log, ["always-0", "copycat"]).groups
    assert sum(group.shares.values()) == pytest.approx(1)
