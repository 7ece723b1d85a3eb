import numpy as np
import pytest
from scipy.special import gammaln
from support.machines import PD
from support.teammates import make_random_teammate

import counterplay as cp
from counterplay.reproduce.lcm import COORDINATION, TEAMMATES, play_against_miscoordinator


def make_lcm(**options):
    return cp.strategy("lcm", **options)


@pytest.mark.parametrize("teammate", TEAMMATES, ids=lambda teammate: teammate.name)
def test_true_model_size_and_optimal_payoff_are_reached(teammate):
    learner = make_lcm(features=teammate.features)
    opponent = cp.strategy(f"{teammate.name}-teammate")
    for seed in range(5):
        match = cp.play(learner, opponent, teammate.game, 100_000, seed=seed)
        assert match.players[0].selected == teammate.size
        assert match.payoffs[50_000:, 0].mean() > teammate.optimum - 0.01


@pytest.mark.parametrize(("n_actions", "memory"), [(2, 2), (3, 1), (3, 2)])
def test_payoff_with_random_teammates_is_near_optimal(n_actions, memory):
    for seed in range(5):
        teammate, game = make_random_teammate(np.random.default_rng(seed), n_actions, memory)
        match = cp.play(make_lcm(), teammate, game, 100_000, seed=seed)
        optimum = cp.best_response(teammate, game, seat=0, discount=1).mean_payoff
        assert match.payoffs[50_000:, 0].mean() > optimum - 0.01


def test_seat_1_of_an_asymmetric_game_is_optimal_with_a_lag_2_feature_first():
    rng = np.random.default_rng(0)
    game = cp.Game(rng.uniform(-5, 20, size=(2, 3, 2)))
    teammate = cp.markov_teammate(["other-2"], lambda _: rng.dirichlet([0.5] * 3), game, seat=0)
    match = cp.play(teammate, make_lcm(features="own-2+joint-1"), game, 100_000, seed=0)
    optimum = cp.best_response(teammate, game, seat=1, discount=1).mean_payoff
    assert match.payoffs[50_000:, 1].mean() == pytest.approx(optimum, abs=0.25)
    assert match.players[1].selected == 1
    assert cp.compare(match.players[1].model(), teammate, game).equivalent


def test_default_memory_is_reduced_in_a_large_game():
    player = make_lcm().start(cp.Game(np.zeros((2, 20, 20))))
    assert player.learner.space.sizes == [1, 400]


def test_incremental_evidence_equals_the_dirichlet_marginal_likelihood():
    match = cp.play(make_lcm(), cp.strategy("noisy-parity-teammate"), COORDINATION, 3000, seed=0)
    state = match.players[0].learner
    counts, visits = state.models.table
    cell_evidence = (gammaln(counts + 0.5) - gammaln(0.5)).sum(axis=1) - gammaln(visits + 1)
    expected = np.add.reduceat(cell_evidence, np.cumsum([0, *state.space.sizes[:-1]]))
    assert state.models.log_evidence + np.log(state.models.pending_likelihood) == pytest.approx(
        expected
    )


def test_selected_model_can_be_saved_compared_and_planned_on(tmp_path):
    opponent = cp.strategy("tit-for-2-tat")
    match = cp.play(make_lcm(features="own-1+own-2+joint-1"), opponent, PD, 20_000, seed=0)
    match.players[0].model().save(tmp_path / "model.json")
    model = cp.load(tmp_path / "model.json")
    assert model.usage.sum() == 20_000
    assert cp.compare(model, opponent, PD).equivalent
    assert cp.best_response(model, discount=1).mean_payoff == pytest.approx(4, abs=0.02)
    assert match.payoffs[-5000:, 0].mean() == pytest.approx(4, abs=0.01)


def test_regret_vanishes_against_a_non_markov_adversary():
    """The best fixed action earns about 0.5 against this adversary, and never less."""
    assert play_against_miscoordinator(2000, 0, guard=False, fallback=False) < 0.1
    early_regret, late_regret = (
        0.5 - play_against_miscoordinator(rounds, 0, guard=False) for rounds in (1000, 16_000)
    )
    assert late_regret < min(early_regret / 2, 0.035)


@pytest.mark.parametrize(
    "options",
    [
        {"memory": "three"},
        {"memory": 2, "features": "own-1"},
        {"explore": "no"},
        {"horizon": 0},
        {"select": "bic"},
    ],
)
def test_invalid_options_raise_input_error(options):
    with pytest.raises(cp.InputError):
        make_lcm(**options)


def test_features_option_is_parsed_on_the_command_line(run):
    learner = "lcm:features=own-parity+joint-1"
    options = ["--rounds", 5000, "--seed", 1, "--json"]
    result = run("play", learner, "parity-teammate", "--game", "coordination", *options)
    assert result["mean_payoffs"][0] > 0.95


@pytest.mark.parametrize(("name", "options"), [("lcm", {}), ("lcm-published", {"threshold": 10})])
def test_exploration_seed_depends_on_the_seat(name, options):
    first, second = (cp.strategy(name, **options).start(PD, seat, seed=0) for seat in (0, 1))
    assert first.learner.exploration_seed != second.learner.exploration_seed
