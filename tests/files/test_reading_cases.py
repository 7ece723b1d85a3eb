"""Small files, each of a kind that was once misread. They are kept beside the real logs."""

import pytest
from support.log_text import format_trajectories

import counterplay as cp

COST_LABELS = ("--labels", "C=Silent,D=Confess")
SEAT_OPTIONS = {"actions": "gift", "players": "who", "match": "team", "round": "week"}


@pytest.fixture
def cases(logs):
    directory = logs.parent / "cases"
    if not directory.is_dir():
        pytest.skip("the case files are not here")
    return directory


@pytest.mark.parametrize(
    ("name", "options", "move_count", "match_count"),
    [
        ("where_operators.csv", {"where": "supergame>=3"}, 160, 40),
        ("where_operators.csv", {"where": {"treatment": "A,B"}}, 240, 60),
        ("parameter_named_p.csv", {}, 240, 40),
        ("round_id_is_match.csv", {"round": "t"}, 400, 8),
        ("two_arms.json", {"actions": "ask.left,ask.right"}, 80, 4),
        ("otree_group_fields.csv", {"actions": "choice1,choice2"}, 64, 4),
        ("otree_unused_slots.csv", {}, 30, 6),
        ("ztree_with_quiz.xls", {"actions": "Action"}, 24, 4),
        ("ztree_treatment_variable.xls", {}, 48, 4),
        ("ztree_own_table_first.xls", {}, 12, 1),
        ("event_log.jsonl", {"where": "kind=act"}, 20, 1),
        ("seat_in_session.csv", SEAT_OPTIONS, 40, 2),
        ("reused_match_ids.csv", {}, 32, 4),
    ],
)
def test_known_sizes(cases, name, options, move_count, match_count):
    log = cp.read_log(cases / name, **options)
    assert (log.n_moves, log.n_matches) == (move_count, match_count)


@pytest.mark.parametrize(
    ("name", "options", "row"),
    [
        ("where_operators.csv", ("--where", "treatment!=A"), "ALLD 1.000"),
        ("payoffs_are_costs.csv", (*COST_LABELS, "--costs", "--player", "saint"), "ALLC 1.000"),
        ("parameter_named_p.csv", (), "ALLC 0.500"),
        ("stranger_matching.csv", (), "TFT 1.000"),
        ("stranger_matching.csv", (), "tremble 0.107"),
        ("otree_unused_slots.csv", (), "subjects 6 moves 30"),
    ],
)
def test_known_shares(cases, run, name, options, row):
    output = run("shares", cases / name, *options, "--strategies", "ALLC,ALLD,TFT,GRIM")
    assert row in " ".join(output.split())


@pytest.mark.parametrize("command", ["fit", "shares"])
@pytest.mark.parametrize(
    ("name", "options", "remedy"),
    [
        ("payoffs_are_costs.csv", COST_LABELS, "--costs"),
        ("round_id_is_match.csv", (), "--round t"),
        ("two_games.csv", (), "--where 'game="),
    ],
)
def test_refusals_name_the_option_that_settles_them(cases, run, command, name, options, remedy):
    assert remedy in run(command, cases / name, *options, status=2)


def test_check_marks_are_decoded(cases):
    log = cp.read_log(cases / "check_marks.csv", labels="C=✓,D=✗")
    assert log.spellings == {"C": "✓", "D": "✗"}


def test_otree_group_fields_are_by_seat(cases):
    log = cp.read_log(cases / "otree_group_fields.csv", actions="choice1,choice2")
    assert format_trajectories(log.select("15r6o4b4/2"))[0][1] == "DDDCCCCD"


def test_a_constant_column_is_not_the_game(cases):
    assert cp.read_log(cases / "otree_points.csv").game.payoffs[0].tolist() == [[3, 0], [5, 1]]
    assert cp.read_log(cases / "ztree_with_quiz.xls", actions="Action").game is None


def test_an_absent_partner_has_a_missing_move(cases):
    assert (cp.read_log(cases / "absent_partner_row.csv").chosen < 0).sum() == 1


def test_prices_match_the_game_by_value(cases):
    log = cp.read_log(cases / "pricing_myopic.csv", game=cases / "logit_pricing.toml")
    assert log.spellings["1.660"] == "1.66"


@pytest.mark.peer
def test_stata_labels(cases):
    log = cp.read_log(cases / "stata_label_none.dta")
    assert (log.action_counts()["None"], log.n_moves) == (10, 24)
    assert cp.read_log(cases / "stata_duplicate_labels.dta").n_moves == 24


@pytest.mark.parametrize(
    ("name", "seat_count", "state_count", "second_moves_later", "move_count"),
    [
        ("three_firms.csv", 3, 1, False, 6000),
        ("state_only.csv", 2, 2, False, 1200),
        ("pricing_demand_shock.csv", 2, 2, False, 6000),
        ("pricing_alternating.csv", 2, 1, True, 4000),
        ("responder.csv", 2, 1, True, 480),
    ],
)
def test_general_games_are_read(
    cases, name, seat_count, state_count, second_moves_later, move_count
):
    log = cp.read_log(cases / name, sequential=name == "responder.csv")
    _, _, state_labels, moves_earlier = log.observations
    assert (log.n_seats, len(state_labels), log.n_moves) == (seat_count, state_count, move_count)
    assert moves_earlier[:2, 0].tolist() == [False, second_moves_later]
    assert not log.notes
