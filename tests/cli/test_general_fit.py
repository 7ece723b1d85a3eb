import numpy as np
import polars as pl
import pytest
from support.state_followers import simulate_followers

import counterplay as cp


def test_state_is_shown_in_text_report_diagram_and_predictions(run, tmp_path):
    log, model, report, diagram = (
        tmp_path / name for name in ("l.csv", "m.json", "r.html", "d.dot")
    )
    simulate_followers(0).rename({"state": "demand"}).write_csv(log)
    outputs = "--out", model, "--report", report, "--diagram", diagram
    text = " ".join(run("fit", log, "--player", "player1", *outputs).split())
    assert "Plays C when demand is s0, and plays D when demand is s1" in text
    assert "no evidence of reacting" in text
    assert "by demand" in report.read_text()
    assert "s1: <b>D" in diagram.read_text()
    assert run("predict", model, log, "--json")["accuracy"] == pytest.approx(0.9, abs=0.03)


def test_two_seats_with_a_state_get_a_best_response(run, tmp_path):
    game = "--game", "stochastic-pd"
    path = tmp_path / "log.csv"
    run("play", "always-cooperate", "random", *game, "--rounds", 400, "--seed", 1, "--log", path)
    (fit,) = run("fit", path, *game, "--player", "always-cooperate", "--json")["fits"]
    # Defection keeps the state poor, where it earns 1.2 against 1 for cooperating in the rich one.
    assert fit["best_response"]["mean_payoff"] == pytest.approx(1.2, abs=0.05)


def test_punishment_is_counted_in_own_turns(run, tmp_path):
    cuts = np.random.default_rng(0).random(600) < 0.06
    is_punishing = np.convolve(cuts, np.ones(3))[:600] > 0
    prices = np.c_[np.where(cuts, 5, 9), np.where(is_punishing, 4, 9)].ravel()
    path = tmp_path / "log.csv"
    pl.DataFrame({"period": np.arange(1200), "firm": ["A", "B"] * 600, "price": prices}).write_csv(
        path
    )
    first, second = run("fit", path, "--json")["fits"]
    assert first["traits"]["reaction"]["answer"] == "no evidence"
    assert not first["warnings"]
    assert "moves second" in second["summary"]
    assert second["traits"]["punishment"]["answer"] == "3 rounds"


def test_pooled_seats_that_differ_are_saved_as_one_model(run, tmp_path):
    path = tmp_path / "log.csv"
    simulate_followers(0, n_seats=3).write_csv(path)
    run(
        "fit",
        path,
        "--sequential",
        "--pool",
        "--method",
        "context",
        "--out",
        tmp_path / "model.json",
    )
    assert len(cp.load(tmp_path / "model.json").seats) == 3


def test_people_are_pooled_and_classified(run, tmp_path):
    rng = np.random.default_rng(0)
    n_groups = 8
    n_rounds = 25
    # Each group has a conditional cooperator, an unconditional one, and two free riders.
    moves = rng.integers([0, 7, 0, 0], [11, 11, 4, 4], (n_groups, n_rounds, 4))
    moves[:, 1:, 0] = (2 * moves[:, :-1, 1:].mean(axis=2) - 3).round().clip(0, 10)
    groups, rounds, seats = np.indices(moves.shape).reshape(3, -1)
    columns = {"group": groups, "round": rounds, "player": 4 * groups + seats}
    pl.DataFrame(columns | {"contribution": moves.ravel()}).write_csv(tmp_path / "log.csv")
    (fit,) = run("fit", tmp_path / "log.csv", "--method", "context", "--json")["fits"]

    assert fit["traits"]["level"]["estimate"]["value"] == pytest.approx(moves.mean())
    others = (moves.sum(axis=2, keepdims=True) - moves) / 3
    expected_slope = np.polyfit(others[:, :-1].ravel(), moves[:, 1:].ravel(), 1)[0]
    trait = fit["traits"]["conditional_cooperation"]
    assert trait["estimate"]["value"] == pytest.approx(expected_slope)
    profiles = [
        np.polyval(np.polyfit(others[group, :-1, seat], moves[group, 1:, seat], 1), [0, 10]) >= 5
        for group, seat in np.ndindex(n_groups, 4)
    ]
    counts = [
        sum(tuple(profile) == kind for profile in profiles) for kind in ((0, 1), (1, 1), (0, 0))
    ]
    assert counts[0] >= n_groups
    assert (
        "{} are conditional cooperators, {} unconditional and {} free".format(*counts)
        in trait["detail"]
    )


def test_ultimatum_log_shows_thresholds_and_response_curves(run, logs):
    text = " ".join(run("fit", logs / "ultimatum.csv", "--sequential").split())
    assert "in 9,006 of 13,808 moves" in text
    assert "explains 12,637 of 13,808 moves" in text
    assert "the offer plays" in text
    assert "opens a match" not in text


def test_public_goods_log_has_its_known_types(logs):
    log = cp.read_log(logs / "public_goods.xlsx", table="DiffTreatments")
    model = cp.strategy("random")
    traits = cp.traits(log, model)
    assert traits["level"].answer == "14.611"
    assert traits["conditional_cooperation"].estimate.value == pytest.approx(0.571, abs=5e-4)
    treated = log.take_trajectories(log.column("Treatment") != "Control")
    detail = cp.traits(treated, model)["conditional_cooperation"].detail
    assert "215 are conditional cooperators, 338 unconditional and 21 free riders" in detail
