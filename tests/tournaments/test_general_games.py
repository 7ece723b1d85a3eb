import csv
from collections import Counter
from dataclasses import replace
from itertools import product

import numpy as np
import polars as pl
import pytest
from support.general_games import make_random_markov_game
from support.machines import PD
from support.tournaments import assert_same_results, make_failing_strategy

import counterplay as cp
from counterplay.core.projection import ObservationSpace
from counterplay.core.statistics import Projection, Statistic
from counterplay.report.heat_map import heat_map
from counterplay.tournaments.fingerprint import compute_fingerprints
from counterplay.tournaments.schedule import build_schedule

PUBLIC_GOODS = cp.game("public-goods:players=4,multiplier=1.6")
GAME_WITH_TURNS = make_random_markov_game(np.random.default_rng(0), 4, 3, has_turns=True)
RANDOM = cp.strategy("random")
CONSTANT_STRATEGIES = {"keep": cp.strategy("always-0"), "give": cp.strategy("always-1")}
MIXED_STRATEGIES = {
    "random": RANDOM,
    "learner": cp.strategy("q-learning"),
    "function": lambda own, other: len(own) % 2,
}


@pytest.mark.parametrize(
    ("game", "expected_match_count"),
    [
        (cp.game("stochastic-pd"), 12),
        (cp.game("ultimatum"), 18),
        (PUBLIC_GOODS, 3 * 6 * 2),
        (GAME_WITH_TURNS, 3 * 3 * 6 * 2),
    ],
)
def test_each_row_and_logged_match_equals_play_match(tmp_path, game, expected_match_count):
    options = {"rounds": 30, "noise": 0.1, "stop": 0.05}
    cp.tournament(
        MIXED_STRATEGIES,
        game,
        repetitions=2,
        groups=7 if game.n_seats > 2 else None,
        out=tmp_path / "results.csv",
        log=tmp_path / "log.csv",
        **options,
    )
    table = pl.read_csv(tmp_path / "results.csv")
    with open(tmp_path / "log.csv") as file:
        log_rows = list(csv.DictReader(file))
    assert len(table) == table["seed"].n_unique() == expected_match_count
    numbers = range(1, game.n_seats + 1)
    for row in table.iter_rows(named=True):
        strategies = [MIXED_STRATEGIES[row[f"player{number}"]] for number in numbers]
        match = cp.play_match(strategies, game, seed=row["seed"], **options)
        payoffs = [row[f"mean_payoff{number}"] for number in numbers]
        assert payoffs == pytest.approx(match.mean_payoffs, abs=1e-12)
        logged = [item for item in log_rows if item["match"] == str(row["match"])]
        assert [item.get("state", "0") for item in logged] == [game.states[s] for s in match.states]
        labels = [*game.actions[-1], ""]
        expected_moves = [labels[move] for move in match.moves[:, -1]]
        assert [item[f"move{game.n_seats}"] for item in logged] == expected_moves


def test_a_match_of_several_blocks_equals_play_match():
    result = cp.tournament([RANDOM], GAME_WITH_TURNS, 9000, repetitions=1)
    [seed] = result.schedule.make_batch(np.array([0])).seeds
    match = cp.play_match([RANDOM] * 3, GAME_WITH_TURNS, 9000, seed=seed)
    assert result.payoffs[0] == pytest.approx(match.mean_payoffs, abs=1e-12)


def test_a_markov_game_with_one_state_has_the_results_of_its_matrix_game():
    game = cp.MarkovGame([PD.payoffs], [[1]], actions=PD.actions)
    players = [cp.strategy(name) for name in ("grim", "tit-for-tat", "random")]
    assert_same_results(*(cp.tournament(players, item, 20, 3, 0.1) for item in (game, PD)))


def test_constant_contributions_earn_their_analytic_payoffs():
    result = cp.tournament(CONSTANT_STRATEGIES, PUBLIC_GOODS, 5, 2)
    # Each unit that anyone gives returns 0.4, and an unspecified other seat gives 0.5.
    assert result.mean_payoffs == pytest.approx(np.array([[1.4, 1.8], [0.8, 1.2]]))
    assert [standing.name for standing in result.ranking] == ["keep", "give"]
    assert result.ranking[0][1:] == pytest.approx([1.6] * 3)
    image = heat_map(result).axes[0].images[0].get_array()
    assert np.array_equal(image, result.mean_payoffs)


def test_scores_against_a_pool_equal_the_mean_over_all_seats_and_groups(tmp_path):
    payoffs = np.random.default_rng(1).random((3, 3, 3, 3))
    strategies = [cp.strategy(f"always-{action}") for action in range(3)]
    result = cp.tournament(strategies, cp.Game(payoffs), 2, 2, against=strategies[1:])
    expected = np.zeros((3, 2))
    for own, seat, first, second in product(range(3), range(3), range(2), range(2)):
        actions = [first + 1, second + 1]
        actions.insert(seat, own)
        np.add.at(expected[own], [first, second], payoffs[seat, *actions] / 12)
    assert result.mean_payoffs == pytest.approx(expected)
    scores = {standing.name: standing.mean_payoff for standing in result.ranking}
    assert [scores[name] for name in result.names] == pytest.approx(expected.mean(axis=1))

    result.save(tmp_path / "results.parquet")
    focal_payoffs = {name: [] for name in result.names}
    for row in pl.read_parquet(tmp_path / "results.parquet").iter_rows(named=True):
        focal_payoffs[row[f"player{row['focal']}"]].append(row[f"mean_payoff{row['focal']}"])
    assert {name: np.mean(items) for name, items in focal_payoffs.items()} == pytest.approx(scores)


def test_samples_are_balanced_and_shared_by_players_but_not_by_repetitions():
    schedule = build_schedule(list("abcdefg"), 7, PUBLIC_GOODS, 3, seed=0, max_lineups=30)
    groups = schedule.make_batch(np.arange(schedule.n_matches)).groups.reshape(7, 28, 3, 4)
    assert (np.arange(7) == groups[..., 0].T).all()
    assert (groups[..., 1:] == groups[0, ..., 1:]).all()
    assert not np.array_equal(groups[0, :, 0], groups[0, :, 1])
    for column in groups[0, ..., 1:].reshape(28, -1).T:
        assert Counter(column) == dict.fromkeys(range(7), 4)


def test_intervals_cover_the_mean_over_all_groups():
    game = cp.game("minimum-effort:players=5,levels=7")
    strategies = [cp.strategy(f"always-{effort}") for effort in range(1, 8)]
    template = cp.tournament(strategies, game, 1, 1, groups=1)
    all_minima = np.indices((7,) * 4).min(axis=0) + 1
    expected = 0.6 + 0.2 * all_minima.mean() - 0.7
    coverage = []
    for seed in range(400):
        schedule = build_schedule(list(template.names), 7, game, 10, seed, max_lineups=14)
        payoffs = game.tables.compute_payoffs(0, schedule.groups)
        ranking = replace(template, schedule=schedule, payoffs=payoffs).ranking
        [standing] = (item for item in ranking if item.name == template.names[-1])
        coverage.append(standing.low <= expected <= standing.high)
    assert np.mean(coverage) == pytest.approx(0.95, abs=0.03)


def test_an_interrupted_run_resumes_in_processes_to_identical_files(tmp_path):
    flag_path = tmp_path / "flag"
    strategies = [RANDOM, cp.strategy("alternator"), make_failing_strategy(flag_path, lambda: 9)]
    outputs = {"out": tmp_path / "results.csv", "log": tmp_path / "log.csv"}

    def run_tournament(**options):
        pool = [RANDOM, cp.strategy("q-learning")]
        return cp.tournament(
            strategies, GAME_WITH_TURNS, 20, 2, 0.1, against=pool, groups=2, **outputs, **options
        )

    run_tournament()
    expected = [path.read_bytes() for path in outputs.values()]
    flag_path.touch()
    with pytest.raises(cp.TournamentError, match=r"Match 25 \(choose_move against \S+, \S+, rep"):
        run_tournament()
    assert run_tournament(jobs=2).resumed == 24
    assert [path.read_bytes() for path in outputs.values()] == expected


def test_a_checkpoint_is_refused_for_other_transitions(tmp_path):
    strategies = [RANDOM, lambda own, other: None]
    games = [cp.MarkovGame([PD.payoffs] * 2, table) for table in (np.eye(2), np.eye(2)[::-1])]
    with pytest.raises(cp.TournamentError):
        cp.tournament(strategies, games[0], out=tmp_path / "results.csv")
    with pytest.raises(cp.InputError, match="other players or settings"):
        cp.tournament(strategies, games[1], out=tmp_path / "results.csv")


def test_fingerprints_differ_by_projection():
    space = ObservationSpace.from_game(PUBLIC_GOODS, 0)._replace(seat=None)
    views = [space.build_view(Projection((Statistic("other", index),))) for index in (0, 0, 1)]
    machines = [cp.Machine.from_table(np.eye(2), [[0, 1]] * 2, view=view) for view in views]
    first, same, different = compute_fingerprints(machines, PUBLIC_GOODS)
    assert first == same != different


def test_a_game_too_large_for_a_dense_table_is_checkpointed(tmp_path):
    game = cp.game("public-goods:players=10,levels=21")
    result = cp.tournament([RANDOM], game, 5, 2, out=tmp_path / "results.csv")
    assert result.payoffs.shape == (2, 10)


@pytest.mark.parametrize(
    ("game", "options", "message"),
    [
        (PD, {"groups": 5}, "groups needs more than two seats"),
        (PUBLIC_GOODS, {"groups": 0}, "groups must be"),
        (PUBLIC_GOODS, {"repetitions": 10**7}, "160,000,000 matches; the limit is 50,000,000"),
    ],
)
def test_invalid_schedules_are_refused(game, options, message):
    with pytest.raises(cp.InputError, match=message):
        cp.tournament(CONSTANT_STRATEGIES, game, **options)


def test_the_command_reports_its_sample_and_replaces_its_own_outputs(tmp_path, run):
    arguments = ["tournament", "grim", "random", "--game", "public-goods", "--groups", "5"]
    arguments += ["--rounds", "5", "--out", str(tmp_path / "r.csv")]
    arguments += ["--log", str(tmp_path / "log.csv"), "--json"]
    document = run(*arguments)
    assert (document["matches"], document["groups"], document["possible_groups"]) == (80, 4, 8)
    assert run(*arguments) == document
