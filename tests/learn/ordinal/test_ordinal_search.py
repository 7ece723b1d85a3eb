"""Planted rules and populations over ordered actions come back, as ordinary models."""

from dataclasses import replace

import numpy as np
import pytest
from support.ordinal_play import (
    build_group_log,
    make_number_labels,
    simulate_contributors,
    simulate_responders,
    simulate_rule,
)

import counterplay as cp
from counterplay.core.statistics import Statistic
from counterplay.learn.ordinal.search import fit_ordinal_model, search_ordinal_models

PRICES = np.linspace(1.4, 2.1, 15).round(2)
MIN = Statistic("min")
STATE = Statistic("state")
FREE_RIDER = 0.0, 0.0, 0.0, 0.5
CONDITIONAL_COOPERATOR = 0.3, 2.0, 0.8, 1.5
ALTRUIST = 0.6, 18.0, 0.0, 2.0


@pytest.mark.parametrize(
    ("rule", "values", "context", "description"),
    [
        (lambda _, others, __: others.min(), PRICES, MIN, "matches the others' lowest move"),
        (
            lambda _, others, __: others.min() - 0.05,
            PRICES,
            MIN,
            "plays the others' lowest move minus 0.05",
        ),
        (
            lambda _, others, __: 0.8 * np.floor(others.mean() + 0.5) + 2,
            range(21),
            Statistic("mean"),
            "plays 0.8 times the others' mean plus 2",
        ),
        (
            lambda _, others, __: 9 - others[1],
            range(9, -1, -1),
            Statistic("other", 1),
            "plays 9 minus the last move of p2",
        ),
    ],
)
@pytest.mark.parametrize("n_seats", [3, 6])
def test_a_planted_rule_is_stated_in_words(rule, values, context, description, n_seats):
    model = fit_ordinal_model(simulate_rule(n_seats, rule, values, n_seats, n_rounds=1000))
    assert model.projection.context == (context,)
    assert model.n_states == 1
    assert model.description.split(";")[0] == description


def test_a_rule_combines_a_statistic_with_a_state_that_has_no_order():
    log = simulate_rule(
        0, lambda _, others, state: others.min() + 2 * state, range(15), state_labels=("lo", "hi")
    )
    model = fit_ordinal_model(log)
    assert model.projection.context == (MIN, STATE)
    assert model.description.startswith("plays the others' lowest move plus 2 in state hi")


@pytest.mark.parametrize("seed", range(4))
def test_a_player_who_follows_the_stock_does_not_respond_to_the_others(seed):
    stocks = make_number_labels(range(10, 101, 10))
    log = simulate_rule(seed, lambda _, __, state: state + 1, range(15), 3, 500, 0.05, stocks)
    model = fit_ordinal_model(log)
    assert model.projection.context == (STATE,)
    assert model.description.startswith("plays 0.1 times the state;")


def test_twenty_moves_predict_prices_that_were_never_played():
    def match_lowest(_, others, __):
        return others.min()

    model = fit_ordinal_model(simulate_rule(0, match_lowest, PRICES, n_rounds=20))
    assert model.score(simulate_rule(1, match_lowest, PRICES, n_rounds=500)).accuracy > 0.9


def test_types_of_contributors_are_recovered_and_predict_new_groups():
    types = [FREE_RIDER, CONDITIONAL_COOPERATOR, ALTRUIST]
    model = fit_ordinal_model(simulate_contributors(5, types)[0])
    assert len(model.types) == 3
    assert sum("times the others' mean" in machine.description for machine in model.types) == 1
    log, oracle_loss = simulate_contributors(6, types)
    likelihoods = model.predict(log)[np.arange(log.n_moves), log.chosen]
    # Identifying one of three types costs log(3) nats in 19 rounds.
    assert -np.log(likelihoods[log.rounds > 0]).mean() < oracle_loss + np.log(3) / 19 + 0.04


def test_people_who_are_alike_give_one_machine():
    model = fit_ordinal_model(simulate_contributors(5, [CONDITIONAL_COOPERATOR])[0])
    assert isinstance(model, cp.Machine)
    assert model.description.startswith("repeats its last move")


def test_pooling_creates_no_response_to_the_others():
    rng = np.random.default_rng(0)
    levels = np.repeat([5, 15], 10)[:, None, None]  # Each group's members are alike.
    moves = levels + rng.binomial(8, 0.5, size=(20, 4, 20)) - 4
    model = fit_ordinal_model(build_group_log(moves, make_number_labels(range(21))))
    assert model.projection.context == ()
    assert len(model.types) == 2


def test_uniform_play_has_no_inputs_and_no_types():
    moves = np.random.default_rng(0).integers(30, size=(1, 2, 3000))
    model = fit_ordinal_model(build_group_log(moves, make_number_labels(range(30))))
    assert model.projection.context == ()
    assert model.description == "plays at random"


def test_each_threshold_of_responders_is_a_type():
    model = cp.fit(simulate_responders(0, [2, 5, 8] * 10))
    descriptions = sorted(machine.description.split(",")[0] for machine in model.types)
    assert descriptions == [f"accepts offers of {offer} or more" for offer in (2, 5, 8)]
    assert model.shares == pytest.approx(1 / 3, abs=0.02)


@pytest.fixture(scope="module")
def drifting_log():
    """People whose contributions stay near a level of their own, which slowly drifts."""
    rng = np.random.default_rng(0)
    levels = rng.uniform(0, 20, (30, 3, 1)) + rng.normal(0, 0.7, (30, 3, 30)).cumsum(axis=2)
    moves = np.clip(levels + rng.normal(0, 2, levels.shape), 0, 20).round().astype(int)
    return build_group_log(moves, make_number_labels(range(21)))


@pytest.fixture(scope="module")
def drifting_model(drifting_log):
    return fit_ordinal_model(drifting_log.take_trajectories(drifting_log.match < 20))


def test_habits_improve_the_prediction_of_new_people(drifting_log, drifting_model):
    log = drifting_log.take_trajectories(drifting_log.match >= 20)
    plain_loss = replace(drifting_model, habits=None).score(log).log_loss
    assert drifting_model.score(log).log_loss < plain_loss - 0.01


def test_predictions_depend_on_earlier_rounds_only(drifting_log, drifting_model):
    moves = drifting_log.chosen.reshape(30, 3, 30).copy()
    moves[..., 12:] = 20 - moves[..., 12:]
    changed_log = build_group_log(moves, drifting_log.actions[0])
    is_early = drifting_log.rounds <= 12
    expected = drifting_model.predict(drifting_log)[is_early]
    assert drifting_model.predict(changed_log)[is_early] == pytest.approx(expected)


def test_a_population_is_saved_with_habits_and_descriptions(drifting_log, drifting_model, tmp_path):
    drifting_model.save(tmp_path / "model.json")
    restored = cp.load(tmp_path / "model.json")
    assert restored.types[0].description == drifting_model.types[0].description
    assert restored.predict(drifting_log) == pytest.approx(drifting_model.predict(drifting_log))


def test_missing_moves_are_skipped():
    moves = simulate_contributors(0, [FREE_RIDER, ALTRUIST], n_groups=10)[0].chosen.copy()
    moves[np.random.default_rng(0).random(len(moves)) < 0.1] = -1
    moves[:20] = -1
    log = build_group_log(moves.reshape(10, 4, 20), make_number_labels(range(21)))
    model = fit_ordinal_model(log)
    assert len(model.types) == 2
    assert model.score(log).log_loss < 1.3


@pytest.mark.parametrize("n_rounds", [1, 2, 30])
def test_constant_play_gives_a_proper_prediction(n_rounds):
    log = build_group_log(np.full((1, 3, n_rounds), 4), make_number_labels(range(11)))
    assert (fit_ordinal_model(log).predict(log).argmax(axis=1) == 4).all()


def test_a_fitted_rule_plays_its_game():
    game = cp.game("minimum-effort:players=3,levels=7")
    log = simulate_rule(0, lambda _, others, __: others.max(), range(1, 8), 3, 300, slip=0)
    players = [fit_ordinal_model(log), cp.strategy("random"), cp.strategy("random")]
    moves = cp.play_match(players, game, rounds=300, seed=1).moves
    assert (moves[1:, 0] == moves[:-1, 1:].max(axis=1)).mean() > 0.97


@pytest.mark.parametrize(("own_weight", "inputs"), [(0.0, "other"), (0.5, "both")])
def test_a_two_player_log_gives_a_machine_without_a_projection(own_weight, inputs):
    def adjust_price(own, others, _):
        return own_weight * own + (1 - own_weight) * others[0] + 0.1

    log = replace(simulate_rule(0, adjust_price, range(10), 2, 500), observations=None)
    model = fit_ordinal_model(log)
    assert model.projection is None
    assert model.inputs.value == inputs
    assert model.score(log).accuracy > 0.9


def test_the_best_response_to_a_saved_rule_leads_it_to_the_highest_effort(tmp_path):
    game = cp.game("minimum-effort:players=2,levels=7")
    other = np.random.default_rng(0).integers(7, size=60)
    model = cp.fit(cp.Log.from_moves([np.r_[0, other[:-1]]], [other], game), method="ordinal")
    model.with_held_out(None).save(tmp_path / "model.json")
    response = cp.best_response(cp.load(tmp_path / "model.json"))
    assert response.interval == cp.best_response(model).interval
    moves = cp.play(model, response.strategy, game, 50, seed=0).moves
    assert (moves[2:] == 6).mean() > 0.9


def test_actions_without_an_order_have_no_ordinal_model():
    match = cp.play(cp.strategy("random"), cp.strategy("random"), cp.game("rps"), 20, seed=0)
    assert search_ordinal_models(match.log) is None
    with pytest.raises(cp.InputError, match="numeric actions"):
        fit_ordinal_model(match.log)
