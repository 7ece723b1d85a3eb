"""What rows mean: matches, people, moves and payoffs, and what is refused."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.log_text import format_trajectories

import counterplay as cp
from counterplay.files.logs import table
from counterplay.files.logs.column import Column
from counterplay.files.logs.column_names import parse_column_name

ROUND_HEADER = "match,round,move1,move2 / "
PLAYER_HEADER = "round,group,subject,choice / "


def format_log(moves1, moves2, header="round,move1,move2"):
    rows = (f"{t},{a},{b}" for t, (a, b) in enumerate(zip(moves1, moves2, strict=True), 1))
    return " / ".join([header, *rows])


def list_own_moves(log):
    return [own for _, own, _ in format_trajectories(log)]


@pytest.mark.parametrize(
    ("name", "kind", "owner", "stage"),
    [
        ("agent1_move", "move", "1", ""),
        ("Opponent's Action", "move", "other", ""),
        ("OCOOP", "move", "other", ""),
        ("last.other", "move", "other", "previous"),
        ("choice_lag1", "move", "", "previous"),
        ("intended2", "move", "2", "intended"),
        ("playerScore", "payoff", "", ""),
        ("round_in_match", "round", "", ""),
        ("model_b", "player", "second", ""),
        *((name, "", "", "") for name in ("total1", "move_number", "choice_lag2", "rounds", "lab")),
    ],
)
def test_column_names_give_their_roles(name, kind, owner, stage):
    role = parse_column_name(name)
    assert (role.kind, role.owner, role.stage) == (kind, owner, stage)


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,5", "1,250", "2"], [1.5, 1.25, 2]),
        (["1.5", "1,250", " \N{MINUS SIGN}2"], [1.5, 1250, -2]),
        (["1.250,5", "$3"], [1250.5, 3]),
        (["1,250", "2", "inf", ""], [np.nan, 2, np.nan, np.nan]),
    ],
)
def test_localized_numbers_are_parsed(cells, numbers):
    np.testing.assert_array_equal(Column.from_values(cells).to_numbers(), numbers)


def test_a_skipped_round_is_missing_and_not_closed_up(read_text):
    log = read_text(ROUND_HEADER + "1,1,C,C / 1,3,D,D / 2,1,C,D / 3,1,C,C / 3,2,NA,D / 3,3,C,C")
    assert format_trajectories(log.select(seat=0))[0][1:] == ("C?D", "C?D")
    assert "before" in log.notes[0]
    assert (log.chosen < 0).sum() == 3


def test_a_match_without_its_first_row_does_not_open_in_round_two(read_text):
    log = read_text(ROUND_HEADER + "1,1,C,C / 1,2,C,D / 1,3,D,D / 2,2,D,C / 2,3,D,D")
    assert list_own_moves(log)[2] == "?DD"


def test_duplicates_comments_and_totals_are_left_out_and_reported(read_text):
    first_file = ROUND_HEADER + "1,1,C,C / ,,, / # lunch / 1,2,D,C / 1,2,D,C"
    second_file = ROUND_HEADER + "2,1,c , D / Total,4,,"
    log = read_text(f"{first_file} / {second_file}")
    assert list_own_moves(log) == ["CD", "CC", "C", "D"]
    assert "3 rows of headings" in log.notes[0]
    assert "1 row copied" in log.notes[1]


def test_among_names_na_is_a_name(read_text):
    assert read_text(ROUND_HEADER + "EU,1,C,C / NA,1,D,C").lengths.tolist() == [1] * 4


def test_notes_name_the_file_but_not_its_directory(read_text, tmp_path):
    (note,) = read_text(ROUND_HEADER + "1,1,C,C / 1,1,C,C / 1,2,D,C").notes
    assert "log.csv" in note
    assert tmp_path.name not in note


def test_partners_that_change_while_rounds_run_on(read_text):
    seatings = ["abcd", "abcd", "acbd", "abcd"]
    rows = [
        f"{t},{position // 2},{person},{'CD'[t % 2]}"
        for t, seating in enumerate(seatings)
        for position, person in enumerate(seating)
    ]
    log = read_text(PLAYER_HEADER + " / ".join(rows)).select("a")
    assert list_own_moves(log) == ["CD", "C", "D"]
    assert log.column("opponent").tolist() == ["b", "c", "b"]


def test_a_persons_matches_come_in_the_order_played(read_text):
    log = read_text(
        "id,game,period,choice,other choice / 7,10,1,d,c / 8,1,1,c,c / 7,9,2,c,d / 7,9,1,c,c"
    )
    assert format_trajectories(log) == [("7", "cc", "cd"), ("7", "d", "c"), ("8", "c", "c")]


@pytest.mark.parametrize("scope", ["session", "treatment"])
def test_ids_that_recur_are_different_people(read_text, scope):
    rows = [f"{s},1,1,{i},{move}" for s, move in ("AC", "BD") for i in (1, 2)]
    text = f"{scope}," + PLAYER_HEADER + " / ".join(rows)
    assert read_text(text).players == ("A/1", "A/2", "B/1", "B/2")
    assert read_text(text, match=[scope, "group"]).players == read_text(text).players
    assert read_text(text, shared_ids=True).players == ("1", "2")
    assert read_text(text).column(scope.upper()).tolist() == list("AABB")


@pytest.mark.parametrize(
    ("player", "opponents", "player_count"), [(1, (2, 3), 6), ("gpt", ("claude", "llama"), 3)]
)
def test_ids_recur_across_files_but_names_do_not(tmp_path, player, opponents, player_count):
    rows = [f"{opponent},1,{player},{opponent},C,D" for opponent in opponents]
    for name in ("a.csv", "b.csv"):
        (tmp_path / name).write_text("\n".join(["match,round,p1,p2,move1,move2", *rows]))
    log = cp.read_log(tmp_path / "*.csv")
    assert (len(log.players), log.n_matches) == (player_count, 4)


def test_player_columns_determine_the_described_players(read_text):
    text = "round,model,opponent,move,opponent_move / 1,a,b,C,D / 2,a,b,D,D"
    assert read_text(text).players == ("a", "b")
    assert read_text(text, players="model").players == ("a",)
    assert read_text("round,move,other move / 1,C,D").players == ("player1", "player2")


@pytest.mark.parametrize("actions", [None, "move2,move1", "move1,move2"])
def test_naming_the_second_player_describes_the_second_seat(read_text, actions):
    rows = ["1,a,b,J,J,3,2", "2,a,b,J,F,0,1", "3,a,b,F,J,0,0", "4,a,b,F,F,2,3"]
    text = " / ".join(["round,p1,p2,move1,move2,payoff1,payoff2", *rows])
    log = read_text(text, players="p2", actions=actions)
    assert (format_trajectories(log), log.seats) == ([("b", "JFJF", "JJFF")], (1,))
    assert log.game.payoffs.tolist() == read_text(text).game.payoffs.tolist()


def test_values_that_look_like_names_are_not_the_header(read_text):
    rows = "player1,bot,cooperate,defect / player1,bot,defect,cooperate"
    assert format_trajectories(read_text("w,x,y,z / " + rows, actions="y,z"))[0][1:] == ("cd", "dc")


def test_a_large_file_whose_columns_only_begin_as_integers(read_text):
    rows = [f"{t},1,2" for t in range(1, 120_000)]
    log = read_text("\n".join(["round,price1,price2", *rows, "120000,1.5,", "Total,,"]))
    assert log.action_counts() == {"1": 119_999, "1.5": 1, "2": 119_999}


def test_where_keeps_the_partner_rows_of_selected_players(read_text):
    rows = [f'"0,5",{t},1,{subject},{"CD"[subject]}' for t in (1, 2, 3) for subject in (0, 1)]
    text = "delta," + PLAYER_HEADER + " / ".join(rows)
    assert format_trajectories(read_text(text, where="subject=1")) == [("1", "DDD", "CCC")]
    assert read_text(text, where=["Round=2..", "delta=.5"]).lengths.tolist() == [2, 2]
    assert read_text(text, where={"round": range(1, 3)}).lengths.tolist() == [2, 2]


def test_intended_and_lagged_moves(read_text):
    log = read_text("round,intended1,intended2,move1,move2,last_move1 / 1,C,C,D,C,x / 2,C,D,C,D,D")
    assert (log.chosen.tolist(), log.own.tolist()) == ([0, 0, 0, 1], [1, 0, 0, 1])
    log = read_text(
        "t,who,x,seen / 1,a,C,start / 2,a,C,D / 3,a,D,C",
        actions="x",
        previous="seen",
        players="who",
    )
    assert format_trajectories(log) == [("a", "CCD", "DC?")]


def test_a_column_of_roles_keeps_seats_apart(read_text):
    outcomes = [
        ("up", "left", 1, 2),
        ("up", "right", 3, 4),
        ("down", "left", 5, 6),
        ("down", "right", 7, 9),
    ]
    rows = [
        f"{t},x,column,{b},{v},{a} / {t},y,row,{a},{u},{b}"
        for t, (a, b, u, v) in enumerate(outcomes)
    ]
    for last in ("comment", "other action"):
        log = read_text(f"round,player,role,action,payoff,{last} / " + " / ".join(rows))
        assert log.actions == (("down", "up"), ("left", "right"))
        assert log.game.payoffs.tolist() == [[[5, 7], [1, 3]], [[6, 9], [2, 4]]]
        assert log.players == ("y", "x")


def test_cooperation_is_never_assumed_from_zero_and_one(read_text):
    text = format_log("0110", "0011")
    assert read_text(text).view.cooperation is None
    with pytest.raises(cp.InputError, match="--labels C="):
        read_text(text, game="pd")
    log = read_text(text.replace("1,0,0", "1,1.0,0"), game="pd", labels={"C": 1, "D": 0})
    assert list_own_moves(log)[0] == "CCCD"
    assert log.action_counts() == {"1": 5, "0": 3}
    assert read_text(text, labels="C=1").actions[0] == ("C", "D")


def test_a_column_called_defect_names_its_values(read_text):
    log = read_text(format_log("011", "001", "round,defect1,defect2"))
    assert list_own_moves(log) == ["CDD", "CCD"]


def test_labels_are_matched_to_a_game(read_text):
    assert read_text(format_log("SP", "RR"), game="rps").own.tolist() == [2, 1, 0, 0]
    assert read_text(format_log(["Defect"], ["defect"]), game="pd").own.tolist() == [1, 1]


def test_payoffs_that_a_symmetric_game_implies(read_text):
    header = "round,move1,move2,payoff1,payoff2 / "
    log = read_text(header + "1,y,y,3,3 / 2,y,x,0,5 / 3,x,x,1,1")
    assert (log.actions[0], log.game.payoffs[0].tolist()) == (("y", "x"), [[3, 0], [5, 1]])
    assert read_text(header + "1,y,y,3,2 / 2,y,x,0,0 / 3,x,x,2,3").game is None


def test_numbers_keep_their_order_and_are_binned_on_request(read_text):
    log = read_text(format_log(["10", "9.50", "2"], ["9.5", "2.0", "2"]))
    assert log.actions[0] == ("2", "9.5", "10")
    prices = np.linspace(1, 2, 2001)
    with pytest.raises(cp.InputError, match=r"2,001 different values.*--bins"):
        read_text(format_log(prices, prices))
    log = read_text(format_log(prices, prices), bins=4)
    assert log.action_counts() == {"1.125": 1000, "1.375": 1000, "1.625": 1000, "1.875": 1002}


@pytest.mark.parametrize(
    ("labels", "typo"),
    [
        ("CD", "X"),
        ("CD", "CC"),
        ("CD", "defect"),
        ("JF", "K"),
        ("01", "11"),
        ("12", "l"),
        (["Stag", "Hare"], "Stga"),
    ],
)
def test_a_mistyped_label_is_refused(read_text, labels, typo):
    text = format_log([*labels] * 15 + [typo], [*labels] * 15 + [labels[0]])
    with pytest.raises(cp.InputError, match=f"log.csv, row 32: move1 is '{typo}'"):
        read_text(text)
    assert len(read_text(text, labels=f"{labels[0]}={typo}").actions[0]) == 2
    assert (read_text(text, labels=f"missing={typo}").own < 0).sum() == 1
    assert len(read_text(text, labels=f"{typo}={typo}").actions[0]) == 3


@pytest.mark.parametrize(
    "moves",
    ["C" * 99 + "D", "J" * 99 + "F", "RP" * 50 + "S", "57" * 50 + "3", "ABCDEFGHIJKLMNOPQRS" * 9],
)
def test_a_rare_action_is_not_a_typing_error(read_text, moves):
    assert set(read_text(format_log(moves, moves[0] * len(moves))).actions[0]) == set(moves)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "is empty"),
        (ROUND_HEADER, {}, "has no rows"),
        (ROUND_HEADER + "1,1,C,C / 1,2,C,C / 1,1,D,C", {}, "rows 2, 4 conflict.*differ in move1"),
        ("round,move1,move2 / 1,C,C / 2,C,C / 2,D,C", {}, "rows 3, 4 conflict"),
        ("lab," + ROUND_HEADER + "a,1,1,C,C / b,1,1,C,C", {}, "differ in lab.*--match"),
        (PLAYER_HEADER + "1,1,a,C / 1,1,b,C / 1,1,a,D", {}, "rows 2, 3, 4.*not a pair"),
        (PLAYER_HEADER + "1,1,a,C / 1,1,b,C / 2,1,a,D / 2,7,b,D", {}, "row 4: no other row"),
        ("group,subject,choice / 1,a,C / 1,b,C / 1,a,D", {}, "row 4: no other row"),
        (ROUND_HEADER + "1,1,C,C", {"table": "subjects"}, "Leave out --table"),
        (
            ROUND_HEADER + "1,1,C,C",
            {"actions": "move1,move2", "players": "move1"},
            "both name move1",
        ),
        (ROUND_HEADER + "1,1,C,C", {"costs": True}, "--costs needs columns"),
        (ROUND_HEADER + "1,1,C,C", {"matching": "stranger"}, "Did you mean 'strangers'"),
        (ROUND_HEADER + "1,1,C,C", {"matching": "strangers"}, "Name the players"),
        (PLAYER_HEADER + "1,1,5,C / 1,1,5,D", {}, "same round, group, subject"),
        ("round,move / 1,C / 2,D", {}, "other's cannot be found"),
        ("round,x,y / 1,C,C", {}, "--actions A,B, from: round, x, y"),
        ("round,price1,price2,action1,action2 / 1,1,1,C,C", {}, "price1, action1.*--actions"),
        ("move1,move2,move4 / C,C,D", {}, "move1, move2, move4"),
        ("round,llm_move,human_move / 1,C,D / 1,D,D", {}, "could be in llm_move, human_move"),
        (ROUND_HEADER + "1,1,C,C / 11,2,C,C / 1,3,C,D", {}, "row 3: match is '11'.*slip"),
        ("round,move,move / 1,C,D", {}, "could be in move, move"),
        (ROUND_HEADER + "1,1,C,C / 1,two,C,C", {}, "row 3: round is 'two'"),
        (ROUND_HEADER + "1,1,C,C / ,2,C,C", {}, "row 3: match is empty"),
        (ROUND_HEADER + "1,1,C,C / NA,2,C,C", {}, "row 3: match is 'NA'"),
        (ROUND_HEADER + "1,1,C,C / 1,99999999,C,C", {}, "row 3: round jumps"),
        (ROUND_HEADER + "1,1,C,C / 1,2,C,C,D", {}, "row 3 has more cells"),
        (ROUND_HEADER + '1,1,C,C / 1,2,"C,C / 1,3,C,C', {}, "line 3.*quotation mark"),
        (ROUND_HEADER + "1,1,, / 1,2,NA,", {}, "every move is missing"),
        ("moves1,moves2 / CCD,CDD / CCD,CD", {}, "row 3: moves2 is 'CD'"),
        (ROUND_HEADER + "1,1,C,C", {"actions": "mvoe1,move2"}, "Did you mean 'move1'"),
        (ROUND_HEADER + "1,1,C,C", {"actions": list("abcdefghijk")}, "up to 10 seats"),
        (ROUND_HEADER + "1,1,C,C", {"where": "match=2"}, "no row has match=2"),
        (ROUND_HEADER + "1,1,C,C", {"where": "match"}, "NAME=VALUE"),
        (ROUND_HEADER + "1,1,J,F", {"labels": "J=C,F=D"}, "MEANING=MOVE"),
        (ROUND_HEADER + "1,1,J,F", {"labels": "C=J,D=J"}, "both C and D"),
        (ROUND_HEADER + "1,1,C,D", {"bins": 3}, "not a plain number"),
        ('{"moves": [[1, 2]', {"name": "log.json"}, "not valid JSON"),
        ("[" * 100_000, {"name": "log.json"}, "nested too deeply"),
        ("no table", {"name": "log.parquet"}, "not a readable Parquet"),
        ("PK\x03\x04", {"name": "log.xlsx"}, "not a readable workbook"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_invalid_logs_are_refused_with_the_cause(read_text, text, options, message):
    with pytest.raises(cp.InputError, match=message):
        read_text(text, **options)


def test_sources_that_are_refused(tmp_path, monkeypatch):
    (tmp_path / "a.csv").write_text("round,move1,move2\n1,C,D\n2,C,D\n")
    (tmp_path / "b.csv").write_text("round,action1,action2\n1,C,D\n")
    for source, message in [
        (tmp_path / "c.csv", "There is no file"),
        (tmp_path, "is a folder"),
        (tmp_path / "*.csv", "b.csv has no column move1"),
        (3, "not from int"),
        (pl.DataFrame(), "no rows"),
    ]:
        with pytest.raises(cp.InputError, match=message):
            cp.read_log(source)
    monkeypatch.setattr(table, "MAX_ROWS", 1)
    with pytest.raises(cp.InputError, match="has 2 rows; the limit is 1"):
        cp.read_log(tmp_path / "a.csv")


def test_reading_imports_no_slow_library(tmp_path):
    (tmp_path / "log.csv").write_text("round,move1,move2\n1,C,D\n")
    code = "import sys, counterplay as cp; cp.read_log(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, tmp_path / "log.csv"], text=True)
    assert not {"pandas", "numba", "scipy"} & set(loaded.split())


@given(st.data())
def test_a_damaged_log_is_read_or_refused(data):
    rows = [list(row) for row in ("1111C3", "1112D0", "2111D1", "2112D1")]
    invalid_cells = st.sampled_from(
        ["", "0", "-1", "1e308", "1.5", "[]", "[1,2]", "x", "NA", "300", "2"]
    )
    edits = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 5), invalid_cells))
    for row, column, text in data.draw(edits):
        rows[row][column] = text
    names = ["round", "match", "group", "subject", "choice", "payoff"]
    try:
        log = cp.read_log(pl.DataFrame(rows, schema=names, orient="row"))
    except cp.InputError as error:
        message = str(error)
    else:
        message = log.source
    assert message.startswith("the data frame")
