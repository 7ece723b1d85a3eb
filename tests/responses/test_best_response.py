import pickle
from dataclasses import replace

import numpy as np
import pytest
from support.machines import PD, make_random_deterministic, play_against_random

import counterplay as cp
from counterplay.learn.registry import METHODS

TFT = cp.strategy("tit-for-tat")
TF2T = cp.strategy("tit-for-2-tat")
RANDOM = cp.strategy("random")
ALTERNATOR = cp.strategy("alternator")


def record_log(player, partner, game=PD, matches=10, rounds=100, noise=0.0):
    moves = [cp.play(player, partner, game, rounds, noise, seed).moves for seed in range(matches)]
    return cp.Log.from_moves([m[:, 0] for m in moves], [m[:, 1] for m in moves], game)


def measure_payoff(response, player, rounds=1000):
    pair = (player, response.strategy) if response.seat else (response.strategy, player)
    match = cp.play(*pair, response.game, rounds, response.noise, seed=99)
    return match.mean_payoffs[response.seat]


def assert_covers(response, player):
    low, high = response.interval
    assert low <= measure_payoff(response, player) <= high


def test_a_model_that_was_not_fitted_is_exact():
    response = cp.best_response(TF2T, PD)
    assert response.is_supported
    assert response.interval == (4, 4)
    assert response.best_supported is response
    assert response.upper_bound == pytest.approx(4)


def test_the_upper_bound_does_not_depend_on_the_discount():
    response = cp.best_response(TF2T, PD, discount=0.1)
    assert response.mean_payoff == 1
    assert response.upper_bound == pytest.approx(4)


def test_an_untried_run_is_named_and_the_tried_cycle_is_supported():
    response = cp.best_response(cp.fit(record_log(TF2T, ALTERNATOR)))
    assert response.description == "always defect"
    assert response.reason == "the partner never defected twice in a row"
    assert_covers(response, TF2T)

    supported = response.best_supported
    assert supported.is_supported
    assert supported.description == "cooperate, then defect, repeat"
    assert supported.interval[0] > 3.7
    assert_covers(supported, TF2T)


def test_what_the_partner_played_in_one_match_is_supported():
    response = cp.best_response(cp.fit(record_log(TF2T, ALTERNATOR, matches=1, rounds=200)))
    assert response.best_supported.description == "cooperate, then defect, repeat"


def test_no_fallback_earns_less_than_defection_guarantees():
    log = cp.Log.from_moves([[1] * 50 + [0] * 50], [[0] * 100], PD)
    for model in cp.fit(log), cp.fit(log.sample_moves(60), method="context", depth=0):
        supported = cp.best_response(model).best_supported
        assert supported is None or supported.mean_payoff >= 1


def test_a_random_partner_settles_the_same_question():
    response = cp.best_response(cp.fit(record_log(TF2T, RANDOM)))
    assert response.is_supported
    assert response.interval == pytest.approx((4, 4), abs=0.1)


@pytest.mark.parametrize("name", ["tit-for-tat", "grim", "always-defect"])
def test_unexploitable_players_have_a_low_upper_bound(name):
    response = cp.best_response(cp.fit(record_log(cp.strategy(name), RANDOM)))
    assert response.is_supported
    assert response.upper_bound < 3.2


def test_a_partner_that_never_cooperated_bounds_nothing():
    log = record_log(cp.strategy("suspicious-tit-for-tat"), cp.strategy("always-defect"))
    assert cp.best_response(cp.fit(log)).upper_bound == 5


def test_a_dependence_on_the_running_rate_is_detected():
    rng = np.random.default_rng(0)

    def copy_average(own, other):
        return int(rng.random() < (np.mean(other) if len(other) else 0.5))

    log = record_log(copy_average, RANDOM)
    response = cp.best_response(cp.fit(log, method="context", depth=0))
    assert response.mean_payoff > 2.8
    assert not response.is_supported
    assert_covers(response, copy_average)


def test_drift_is_detected():
    rng = np.random.default_rng(0)

    def defect_increasingly(own, other):
        return int(rng.random() < len(own) / 300)

    log = record_log(defect_increasingly, RANDOM)
    response = cp.best_response(cp.fit(log, method="context", depth=0))
    assert (
        response.reason == "the model is incomplete: its errors depend on the number of the round"
    )
    assert_covers(response, defect_increasingly)


def test_machines_with_independent_slips_are_supported():
    for seed in range(4):
        truth = make_random_deterministic(np.random.default_rng(seed), 3 + seed)
        model = cp.fit(play_against_random(truth, 500, 0.05, seed, matches=4))
        response = cp.best_response(model)
        assert response.is_supported
        assert np.ptp(response.interval) < 1


def test_the_interval_narrows_with_the_log():
    player = cp.Machine.from_table([[0.9, 0.1], [0.2, 0.8]], [[0, 1], [0, 1]])
    widths = [
        np.ptp(cp.best_response(cp.fit(record_log(player, RANDOM, rounds=rounds))).interval)
        for rounds in (2, 400)
    ]
    assert widths[1] < widths[0] / 2


@pytest.mark.parametrize("method", [name for name in METHODS if name != "ordinal"])
def test_a_saved_model_of_any_method_keeps_its_evidence(method, tmp_path):
    options = {"states": 2} if method.startswith("baum-welch") else {}
    model = cp.fit(record_log(TF2T, RANDOM, matches=1, rounds=24), method=method, **options)
    model.with_held_out(None).save(tmp_path / "model.json")
    expected = cp.best_response(model)
    for copy in cp.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model)):
        response = cp.best_response(copy)
        assert (response.reason, response.interval) == (expected.reason, expected.interval)
    assert expected.interval[0] < expected.interval[1]


def test_relabeled_and_rescaled_games_give_the_same_evidence():
    model = cp.fit(record_log(TF2T, ALTERNATOR))
    game = cp.Game(100 * PD.payoffs[:, ::-1, ::-1] - 7, ["D", "C"])
    response = cp.best_response(model, game, seat=1)
    expected = cp.best_response(model)
    assert response.reason == expected.reason
    assert response.best_supported.interval == pytest.approx(
        100 * np.array(expected.best_supported.interval) - 7
    )


def test_noise_is_part_of_the_interval():
    response = cp.best_response(cp.fit(record_log(TFT, RANDOM)), noise=0.1)
    assert response.is_supported
    assert response.interval[1] < 3
    assert_covers(response, TFT)


def test_missing_moves_are_no_evidence():
    log = record_log(TF2T, RANDOM)
    hidden_replies = replace(log, chosen=np.where(np.roll(log.other, 1) == 1, -1, log.chosen))
    response = cp.best_response(cp.fit(hidden_replies, method="context", depth=0))
    assert response.reason == "the partner never defected"


def test_each_seat_has_its_own_evidence():
    game = cp.game("bos")
    constant = cp.Machine.deterministic([1], [[0, 0]])
    model = cp.fit(cp.play(constant, RANDOM, game, 1000, seed=0).log)
    assert cp.best_response(model, seat=1).is_supported
    assert not cp.best_response(model, seat=0).is_supported  # Action 0 was never tried.


def test_rock_paper_scissors():
    game = cp.game("rps")
    player = cp.strategy("beat-last")
    response = cp.best_response(cp.fit(record_log(player, RANDOM, game)))
    assert response.is_supported
    assert response.interval[0] > 0.9
    assert_covers(response, player)


def test_an_untried_action_among_100_is_unsupported():
    game = cp.Game(np.array([np.zeros((100, 100)), np.eye(100) * np.arange(100)]))
    log = cp.Log.from_moves([[99] * 50], [[0, 1] * 25], game)
    response = cp.best_response(cp.fit(log))
    assert response.mean_payoff > 95
    assert response.reason == "the partner never played 99"
    assert response.interval[0] < 10


@pytest.mark.parametrize(
    "log",
    [
        cp.Log.from_moves([[0]], [[0]], PD),
        cp.Log.from_moves([[0, 1, -1]], [[-1, -1, -1]], PD),
        cp.Log.from_moves([[0, 1, 0]], [[0, 0, 0]], cp.Game(np.ones((2, 2, 1)))),
        cp.Log.from_moves([[0, 0, 0]], [[0, 1, 0]], cp.Game([[[0, 1]], [[2, 3]]])),
    ],
    ids=["one move", "no partner", "one reply", "one action"],
)
def test_degenerate_logs_give_ordered_bounds(log):
    response = cp.best_response(cp.fit(log))
    low, high = response.interval
    assert low <= response.mean_payoff <= high <= response.upper_bound
    assert response.best_supported is None or response.best_supported.is_supported


def test_no_fallback_earns_less_than_the_value_of_a_zero_sum_game():
    log = record_log(cp.strategy("fictitious-play"), RANDOM, cp.game("rps"))
    response = cp.best_response(cp.fit(log, method="context", depth=2))
    assert not response.is_supported
    assert response.best_supported is None or response.best_supported.mean_payoff > -0.02


def test_large_machine_that_approximates_a_reputation_supports_no_exploit():
    partner_moves = np.random.default_rng(1).integers(2, size=(10, 100))
    moves = np.zeros_like(partner_moves)
    reputations = np.ones(10)
    for t in range(100):
        moves[:, t] = reputations < 0.6
        reputations = 0.75 * reputations + 0.25 * (partner_moves[:, t] == 0)
    log = cp.Log.from_moves(list(moves), list(partner_moves), PD)
    model = cp.fit(log)
    assert "approximation of a larger one" in cp.best_response(model).reason
    assert cp.traits(log, model)["exploitability"].answer != "yes"
