"""The default learner, on players whose truth is known."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.baselines import make_lookup_player, play_memory_one_pair, score_baselines
from support.machines import (
    is_same_machine,
    make_random_deterministic,
    make_random_stochastic,
    play_against_random,
)

import counterplay as cp
from counterplay.learn.selection import model_search
from counterplay.learn.selection.model_search import fit_smallest_machine


def make_zero_game(n_actions):
    return cp.Game(np.zeros((2, n_actions, n_actions)))


@pytest.mark.parametrize("noise", [0, 0.05])
@pytest.mark.parametrize(
    ("name", "n_states"),
    [
        ("tit-for-tat", 2),
        ("tit-for-2-tat", 3),
        ("tit-for-3-tat", 4),
        ("tit-for-5-tat", 6),
        ("win-stay-lose-shift", 2),
    ],
)
def test_classic_strategies_are_recovered_named_and_minimal(name, n_states, noise):
    for seed in range(3):
        model = fit_smallest_machine(play_against_random(cp.strategy(name), 2_000, noise, seed))
        assert (model.name, model.n_states) == (name, n_states)
        assert model.slip == pytest.approx(noise, abs=0.02)


@pytest.mark.parametrize(("rounds", "matches"), [(2_000, 1), (100, 1), (1, 300), (4, 50)])
@pytest.mark.parametrize("p", [0.5, 0.7])
def test_a_memoryless_player_has_one_state(p, rounds, matches):
    model = fit_smallest_machine(
        play_against_random(cp.strategy("random", p=p), rounds, matches=matches)
    )
    assert model.n_states == 1


@pytest.mark.parametrize(
    ("n_states", "n_actions", "rounds", "noise", "matches"),
    [
        (4, 2, 4_000, 0.05, 1),
        (8, 2, 4_000, 0.05, 1),
        (16, 2, 4_000, 0.05, 1),
        (16, 2, 2_000, 0, 1),
        (32, 2, 10_000, 0.05, 1),
        (8, 3, 4_000, 0.05, 1),
        (8, 2, 12, 0.05, 300),
    ],
)
def test_random_machines_are_recovered_exactly(n_states, n_actions, rounds, noise, matches):
    truth = make_random_deterministic(np.random.default_rng(7), n_states, n_actions)
    log = play_against_random(truth, rounds, noise, 7, make_zero_game(n_actions), matches)
    assert is_same_machine(fit_smallest_machine(log), truth)


@pytest.mark.parametrize("n", [1, 3, 5])
def test_a_slip_in_the_opening_move_adds_no_state(n):
    log = play_against_random(cp.strategy(f"tit-for-{n}-tat"), 2_000, 0.05)
    own = np.r_[1, log.own]
    other = np.r_[0, log.other]
    assert fit_smallest_machine(cp.Log.from_moves([own], [other])).n_states == n + 1


def test_a_machine_without_finite_memory_is_recovered():
    """It counts the other's defections modulo five, so no context predicts its action."""
    truth = cp.Machine.deterministic([0, 0, 1, 0, 1], [[s, (s + 1) % 5] for s in range(5)])
    assert is_same_machine(fit_smallest_machine(play_against_random(truth, 3_000, 0.02)), truth)


def test_a_machine_is_recovered_despite_missing_moves():
    rng = np.random.default_rng(0)
    truth = make_random_deterministic(rng, 8)
    log = play_against_random(truth, 4_000, 0.05)
    own, other = np.where(rng.random((2, log.n_moves)) < 0.05, -1, [log.own, log.other])
    model = fit_smallest_machine(replace(log, chosen=own, own=own, other=other))
    assert not model.hidden
    assert is_same_machine(model, truth)


def test_a_threshold_rule_is_recovered_from_sparse_transitions():
    """The rival seldom cuts, so most of the forty transitions are taken once or never."""
    rng = np.random.default_rng(0)
    high = 8
    low = 1
    rival = np.where(rng.random(1_000) < 0.12, rng.integers(10, size=1_000), high)
    own = []
    phase = 0
    for price in rival:
        own.append(rng.integers(10) if rng.random() < 0.03 else low if phase else high)
        phase = (phase + 1) % 4 if phase else int(price < high)
    model = fit_smallest_machine(cp.Log.from_moves([own], [rival], make_zero_game(10)))
    assert model.outputs.argmax(axis=1).tolist() == [high, low, low, low]
    assert model.table[:, high].tolist() == [[1] * 8 + [0] * 2, [2] * 10, [3] * 10, [0] * 10]
    assert model.unknown.any()


def test_a_price_matcher_has_a_state_for_each_of_fifteen_prices():
    model = fit_smallest_machine(
        play_against_random(cp.strategy("copycat"), 600, 0.05, game=make_zero_game(15))
    )
    assert model.n_states == 15
    assert (model.outputs.argmax(axis=1)[model.table] == np.arange(15)).all()


@pytest.mark.parametrize("exploration", [0.03, 0.3])
@pytest.mark.parametrize("seed", range(2))
def test_a_memory_one_pricing_agent_is_predicted_as_well_as_by_a_lookup_table(seed, exploration):
    """Both firms cycle, so a machine that is out of step has few chances to recover."""
    rng = np.random.default_rng(seed)
    policies = rng.integers(10, size=(2, 10, 10))
    train_log, test_log = (
        play_memory_one_pair(rng, policies, 1_500, (0.03, exploration)) for _ in range(2)
    )
    accuracy = fit_smallest_machine(train_log).score(test_log).accuracy
    assert accuracy > max(score_baselines(train_log, test_log).values()) - 0.01


@pytest.mark.parametrize(
    ("n_actions", "options"),
    [
        (5, {"own": True, "other": False, "depth": 2}),
        (5, {"own": False, "other": True, "depth": 2}),
        (12, {"own": False, "other": True, "depth": 1, "concentration": 1}),
        (12, {"own": True, "other": True, "depth": 1, "concentration": 0.3}),
    ],
)
def test_a_short_log_of_a_lookup_table_is_predicted_as_well_as_by_one(n_actions, options):
    player = make_lookup_player(np.random.default_rng(0), n_actions, **options)
    game = make_zero_game(n_actions)
    train_log = play_against_random(player, 300, 0.03, 0, game)
    test_log = play_against_random(player, 2_000, 0.03, 1, game)
    accuracy = fit_smallest_machine(train_log).score(test_log).accuracy
    assert accuracy > max(score_baselines(train_log, test_log).values()) - 0.02


@pytest.mark.parametrize(("n_actions", "rounds"), [(12, 450), (15, 60), (40, 100)])
def test_a_uniform_player_with_many_actions_has_one_state(n_actions, rounds):
    log = play_against_random(cp.strategy("random"), rounds, game=make_zero_game(n_actions))
    assert fit_smallest_machine(log).n_states == 1


def test_a_hidden_state_model_wins_at_an_intermediate_state_count():
    transitions = np.broadcast_to((0.9 * np.eye(3) + 0.1 / 3)[:, None], (3, 3, 3))
    truth = cp.Machine.stochastic(0.7 * np.eye(3) + 0.1, transitions)
    log = play_against_random(truth, 4_000, game=make_zero_game(3))
    model = fit_smallest_machine(log)
    assert (model.hidden, model.n_states) == (True, 3)
    assert model.score(log).log_loss == pytest.approx(truth.score(log).log_loss, abs=0.01)


@pytest.fixture
def small_samples(monkeypatch):
    monkeypatch.setattr(model_search, "SAMPLE_MOVES", 500)
    monkeypatch.setattr(model_search, "LARGE_SAMPLE_MOVES", 2_000)


@pytest.mark.usefixtures("small_samples")
def test_a_long_log_reveals_states_that_its_sample_lacks():
    model = fit_smallest_machine(play_against_random(cp.strategy("tit-for-10-tat"), 60_000, 0.01))
    assert (model.name, model.n_states) == ("tit-for-10-tat", 11)
    assert model.usage.sum() == pytest.approx(59_999)


@pytest.mark.usefixtures("small_samples")
def test_a_hidden_state_model_is_refitted_to_the_whole_log():
    truth = cp.Machine.stochastic([[0.9, 0.1], [0.2, 0.8]], [[[0.95, 0.05]], [[0.05, 0.95]]])
    model = fit_smallest_machine(play_against_random(truth, 40_000))
    assert model.hidden
    assert model.outputs == pytest.approx(truth.outputs, abs=0.015)
    assert model.usage.sum() == pytest.approx(39_999)


@pytest.mark.usefixtures("small_samples")
def test_a_sample_with_every_move_missing_is_not_searched():
    log = cp.Log.from_moves([[-1] * 600 + [1] * 50], [[0] * 650])
    assert fit_smallest_machine(log).outputs.argmax(axis=1).tolist() == [1]


def test_a_guess_is_kept_only_if_the_log_supports_it():
    counter = cp.Machine.deterministic([0] * 12 + [1], [[s, (s + 1) % 13] for s in range(13)])
    counter_log = play_against_random(counter, 1_000, 0.05)
    assert is_same_machine(fit_smallest_machine(counter_log, guess=counter), counter)
    tit_for_tat_log = play_against_random(cp.strategy("tit-for-tat"), 300)
    assert fit_smallest_machine(tit_for_tat_log, guess=counter).n_states == 2


def test_the_result_does_not_depend_on_threads(monkeypatch):
    log = play_against_random(make_random_stochastic(np.random.default_rng(1), 3), 1_500)
    models = []
    for threshold in (0, np.inf):
        monkeypatch.setattr(model_search, "_MIN_PARALLEL_SIZE", threshold)
        models.append(fit_smallest_machine(log, seed=3))
    assert np.array_equal(models[0].predict(log), models[1].predict(log))


joint_actions = st.tuples(st.integers(-1, 2), st.integers(-1, 1))


@settings(max_examples=25)
@given(st.lists(st.lists(joint_actions, min_size=1, max_size=12), min_size=1, max_size=4))
def test_any_log_gets_a_model_with_positive_probabilities(matches):
    moves = [np.array(match) for match in [*matches, [(0, 0)]]]
    log = cp.Log.from_moves([m[:, 0] for m in moves], [m[:, 1] for m in moves])
    probabilities = fit_smallest_machine(log).predict(log)
    assert probabilities.min() > 0
    assert probabilities.sum(axis=1) == pytest.approx(1)


def test_gpt4_is_a_grudger(logs):
    model = cp.fit(cp.read_log(logs / "akata_pd.csv"), "act_gpt4")
    assert (model.name, model.aliases, model.n_states) == ("grudger", ("grim",), 2)
    assert model.held_out.accuracy == pytest.approx(157 / 160)


def test_each_otree_participant_is_predicted_without_error(logs):
    log = cp.read_log(logs / "otree_per_app.csv")
    assert [cp.fit(log, player).score(log, player).accuracy for player in log.players] == [1] * 6


def test_noisy_axelrod_players_are_named(logs):
    log = cp.read_log(logs / "axelrod_interactions.csv")
    model = cp.fit(log, "Tit For Tat")
    assert model.name == "tit-for-tat"
    assert model.slip == pytest.approx(76 / 1_350, abs=0.002)
    assert cp.fit(log, "Win-Stay Lose-Shift").name == "win-stay-lose-shift"
    assert cp.fit(log, "Alternator").name == "alternator"


def test_rock_paper_scissors_bots_follow_their_rules(logs):
    log = cp.read_log(logs / "rps_bots_vs_people.csv")
    models = {bot: cp.fit(log, bot) for bot in log.players if bot != "human"}
    assert sorted(model.n_states for model in models.values()) == [3] * 6 + [9]
    assert models["outcome_transition_dual_dependency"].held_out.accuracy >= 0.885
