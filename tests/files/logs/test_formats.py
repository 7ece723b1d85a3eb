"""Encodings, JSON branches, z-Tree output, and the formats of other data libraries."""

import json
import sys
from pathlib import PureWindowsPath

import polars as pl
import pytest
from support.log_text import format_trajectories

import counterplay as cp
from counterplay.files.logs.sources import strip_common_directories

FRAME = {"round": [1, 2, 3], "move1": ["C", "D", "C"], "move2": ["D", "D", "C"]}
EXPECTED = [("player1", "CDC", "DDC"), ("player2", "DDC", "CDC")]


def make_rounds(own, other):
    pairs = enumerate(zip(own, other, strict=True), 1)
    return [{"round": t, "move1": a, "move2": b} for t, (a, b) in pairs]


def list_own_moves(log):
    return [own for _, own, _ in format_trajectories(log.select(seat=0))]


@pytest.mark.parametrize("labels", ["✓✗", "✊✋", "合背", "éß", "😀😠"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_non_ascii_labels_survive_decoding(tmp_path, labels, encoding):
    rows = [f"{t},{labels[t % 2]},{labels[t % 3 % 2]}" for t in range(50)]
    (tmp_path / "log.csv").write_bytes("\n".join(["round,move1,move2", *rows]).encode(encoding))
    assert set(cp.read_log(tmp_path / "log.csv").actions[0]) == set(labels)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf16_needs_no_byte_order_mark(tmp_path, encoding):
    (tmp_path / "log.csv").write_bytes(pl.DataFrame(FRAME).write_csv().encode(encoding))
    assert format_trajectories(cp.read_log(tmp_path / "log.csv")) == EXPECTED


@pytest.mark.parametrize(
    "field", [{"note": "\ud83d"}, {"\udc00": 1}, {"notes": ["\ud83d", "x", "y"]}]
)
def test_a_lone_surrogate_in_an_unused_field_is_harmless(read_text, field):
    records = [record | field for record in make_rounds("CDC", "DDC")]
    assert format_trajectories(read_text(json.dumps(records), "log.json")) == EXPECTED


FIRST = make_rounds("CCD", "CDD")
SECOND = make_rounds("DDCC", "DCDC")


@pytest.mark.parametrize(
    "document",
    [
        {"control": FIRST, "taxed": SECOND},
        {"control": {"runs": [{"steps": FIRST}]}, "taxed": {"runs": [{"steps": SECOND}]}},
        {"seed": 1, "control": {"steps": FIRST}, "taxed": {"rate": 0.1, "steps": SECOND}},
        {"arms": {"control": {"steps": FIRST}, "taxed": {"steps": SECOND}}, "seed": 1},
        {"control": [FIRST], "taxed": [SECOND], "errors": [{"text": "timeout"}] * 9},
        {
            "control": {"moves1": list("CCD"), "moves2": list("CDD")},
            "taxed": {"moves1": list("DDCC"), "moves2": list("DCDC")},
        },
    ],
)
def test_every_json_branch_with_moves_is_read(read_text, document):
    log = read_text(json.dumps(document), "log.json")
    assert list_own_moves(log) == ["CCD", "DDCC"]
    assert log.select(seat=0).column("branch").tolist() == ["control", "taxed"]


def test_a_json_branch_with_other_names_for_moves_is_reported(read_text):
    document = {"main": SECOND, "practice": [{"choice_a": "C", "choice_b": "D"}] * 3}
    log = read_text(json.dumps(document), "log.json")
    assert list_own_moves(log) == ["DDCC"]
    assert "branch practice" in log.notes[0]


def test_a_list_of_messages_does_not_repeat_its_round(read_text):
    records = [record | {"messages": [{"text": "hello"}] * 3} for record in FIRST]
    assert list_own_moves(read_text(json.dumps(records), "log.json")) == ["CCD"]


def test_an_object_keyed_by_round_is_ordered_by_number(read_text):
    document = {f"round_{t}": {"move1": "CD"[t > 9], "move2": "C"} for t in range(1, 12)}
    log = read_text(json.dumps(document, sort_keys=True), "log.json")
    assert list_own_moves(log) == ["C" * 9 + "DD"]


def test_a_history_for_each_player_is_paired(read_text):
    document = {
        player: {"history": [{"round": t, "move": move} for t, move in enumerate(moves)]}
        for player, moves, _ in EXPECTED
    }
    log = read_text(json.dumps(document), "log.json")
    assert [moves for _, *moves in format_trajectories(log)] == [["CDC", "DDC"], ["DDC", "CDC"]]


def format_ztree(treatment, variables, periods, table="subjects"):
    """`periods` holds each period's rows, and each row the cells after the period."""
    lines = []
    for period, rows in enumerate(periods, 1):
        lines.append(["250101_0900", treatment, table, "Period", *variables])
        lines += [["250101_0900", treatment, table, period, *row] for row in rows]
    return "".join("\t".join(map(str, line)) + "\n" for line in lines)


def format_ztree_play(treatment, variable="Age", value=20):
    periods = [[(1, 1, value, a), (2, 1, value, b)] for a, b in ("10", "11", "01")]
    return format_ztree(treatment, ["Subject", "Group", variable, "Choice"], periods)


@pytest.mark.parametrize(
    "text",
    ['"an open quote', '"a "quoted" word"', '"a\ttab"', "two\nlines", "a, b; c", "x" * 200_000],
    ids=lambda text: text[:12],
)
def test_ztree_free_text_does_not_affect_the_moves(read_text, text):
    assert list_own_moves(read_text(format_ztree_play(1, "Comment", text), "log.xls")) == ["110"]


def test_ztree_quiz_stages_and_custom_tables_are_not_play(read_text):
    plan = format_ztree(1, ["Slot"], [[(slot,) for slot in range(300)]], table="plan")
    quiz = format_ztree(1, ["Subject", "Group", "Correct"], [[(s, 1, 1) for s in range(1, 5)]])
    log = read_text(plan + quiz + format_ztree_play(2), "log.xls")
    assert (list_own_moves(log), log.players) == (["110"], ("1", "2"))
    assert "4 rows with no move" in log.notes[0]


@pytest.mark.parametrize("variable", ["treatment", "Treatment", "Session", "table"])
def test_a_ztree_variable_does_not_replace_the_built_in_column(read_text, variable):
    log = read_text(
        format_ztree_play(1, variable, 7) + format_ztree_play(2, variable, 7), "log.xls"
    )
    assert list_own_moves(log) == ["110", "110"]
    assert set(log.column(variable)) == {"7"}


def test_wide_rows_above_the_header_are_reported(read_text):
    log = read_text("1,C,C / 2,C,C / round,move1,move2 / 1,D,D")
    assert "2 rows above the header" in log.notes[0]


def test_columns_that_differ_only_in_case_stay_apart_across_files(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.csv").write_text("round,move1,move2,K,k\n1,C,D,1,2\n")
    log = cp.read_log(tmp_path / "*.csv")
    assert (set(log.column("K")), set(log.column("k"))) == ({"1"}, {"2"})


def test_logs_on_two_windows_drives_have_distinct_names():
    paths = map(PureWindowsPath, [r"C:\me\a\log.csv", r"c:\me\b\log.csv", r"D:\lab\log.csv"])
    assert strip_common_directories(list(paths)) == ["C:a/log.csv", "c:b/log.csv", "D:log.csv"]


def test_arrow_files_are_read(tmp_path):
    pl.DataFrame(FRAME).write_ipc(tmp_path / "log.feather")
    pl.DataFrame(FRAME).write_ipc_stream(tmp_path / "log.arrow")
    for path in tmp_path.iterdir():
        assert format_trajectories(cp.read_log(path)) == EXPECTED


@pytest.mark.parametrize(
    ("name", "module", "extra"), [("a.rds", "rdata", "r"), ("a.dta", "pandas", "stata")]
)
def test_a_missing_extra_is_named(read_text, monkeypatch, name, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(cp.InputError, match=rf"counterplay\[{extra}\]"):
        read_text("data", name)


@pytest.mark.peer
def test_arrow_tables_are_read():
    import pandas as pd
    import pyarrow as pa

    table = pa.table(FRAME)
    indexed = pa.Table.from_pandas(pd.DataFrame(FRAME).set_index("round"))
    for source in (table, table.to_batches()[0], table.to_reader(), indexed):
        assert format_trajectories(cp.read_log(source, round="round")) == EXPECTED


@pytest.mark.peer
def test_r_files_are_read(tmp_path):
    import pandas as pd
    import rdata

    frame = pd.DataFrame(FRAME).astype(
        {"round": "int32", "move1": "category", "move2": "string[python]"}
    )
    survey = pd.DataFrame({"age": [30.0]})
    rdata.write_rds(tmp_path / "log.rds", frame)
    rdata.write_rda(tmp_path / "log.RData", {"survey": survey, "play": frame}, compression="xz")
    for path in tmp_path.iterdir():
        assert format_trajectories(cp.read_log(path)) == EXPECTED
    rdata.write_rda(tmp_path / "two.rda", {"first": frame, "second": frame})
    with pytest.raises(cp.InputError, match="--table, from: first, second"):
        cp.read_log(tmp_path / "two.rda")
    assert cp.read_log(tmp_path / "two.rda", table="second").n_moves == 6


@pytest.mark.peer
def test_stata_labels_may_be_none_or_repeated(tmp_path):
    import pandas as pd

    frame = pd.DataFrame({"round": [1, 2], "move1": [0, 5], "move2": [0, 0], "school": [1, 2]})
    amounts = {0: "None", 5: "Half"}
    labels = {"move1": amounts, "move2": amounts, "school": {1: "other", 2: "other"}}
    frame.to_stata(tmp_path / "log.dta", write_index=False, value_labels=labels)
    assert cp.read_log(tmp_path / "log.dta").action_counts() == {"Half": 1, "None": 3}


def test_an_integer_column_keeps_later_cells_of_other_types(read_text):
    rows = [f"{t},1,2" for t in range(1, 301)]
    log = read_text("\n".join(["round,price1,price2", *rows, "301,12345678901,NA", "302,-2.5,"]))
    assert log.action_counts() == {"-2.5": 1, "1": 300, "2": 300, "12345678901": 1}


def test_a_payoff_table_in_json_is_not_play(read_text):
    outcomes = [{"move1": a, "move2": b} for a in "CD" for b in "CD"]
    document = {"payoff_matrix": outcomes, "rounds": make_rounds("CDC", "DDC")}
    log = read_text(json.dumps(document), "log.json")
    assert format_trajectories(log) == EXPECTED
    assert "payoff_matrix" in log.notes[0]


def test_a_history_within_each_round_is_not_read_again(read_text):
    rounds = make_rounds("CDC", "DDC")
    records = [record | {"history": rounds[:index]} for index, record in enumerate(rounds)]
    log = read_text("\n".join(map(json.dumps, records)), "log.jsonl")
    assert format_trajectories(log) == EXPECTED
    assert "history" in log.notes[0]


def test_a_directory_named_like_a_move_is_not_reported(tmp_path):
    (tmp_path / "c").mkdir()
    pl.DataFrame(FRAME).write_csv(tmp_path / "c/log.csv")
    assert not cp.read_log(tmp_path / "c/log.csv").notes


def test_factor_levels_give_the_order_of_the_actions():
    levels = pl.Enum(["None", "Low", "High"])
    moves = {"move1": ["High", "None", "Low"], "move2": ["Low", "High", "None"]}
    frame = pl.DataFrame(FRAME | moves, schema_overrides=dict.fromkeys(moves, levels))
    assert cp.read_log(frame).actions[0] == ("None", "Low", "High")


def test_a_level_none_beside_both_moves_of_a_dilemma_is_missing():
    frame = pl.DataFrame(FRAME | {"move1": ["C", "none", "D"]})
    frame = frame.cast({"move1": pl.Enum(["C", "D", "none"])})
    assert list_own_moves(cp.read_log(frame)) == ["C?D"]


@pytest.mark.peer
def test_stata_labels_keep_the_order_of_their_codes(tmp_path):
    import pandas as pd

    levels = ["Low", "Medium", "High"]
    moves = pd.Categorical(["High", "Low", "Medium"], levels)
    frame = pd.DataFrame({"round": [1, 2, 3], "move1": moves, "move2": moves})
    frame.to_stata(tmp_path / "log.dta", write_index=False)
    assert cp.read_log(tmp_path / "log.dta").actions[0] == tuple(levels)


@pytest.mark.peer
def test_an_arrow_file_restores_a_range_index(tmp_path):
    import pandas as pd
    from pyarrow import feather

    frame = pd.DataFrame({"move1": list("CCD"), "move2": list("DDC")})
    frame.index = pd.RangeIndex(3, 0, -1, name="round")
    feather.write_feather(frame, tmp_path / "log.arrow")
    assert list_own_moves(cp.read_log(tmp_path / "log.arrow")) == ["DCC"]


@pytest.mark.parametrize(("name", "seat"), [("bot", 0), ("bot", 1), ("Probe", 1)])
def test_a_probe_log_describes_only_the_probed_player(tmp_path, name, seat):
    path = tmp_path / "log.csv"
    cp.probe(cp.strategy("tit-for-tat"), cp.game("pd"), 20, seat=seat, log=path, name=name)
    log = cp.read_log(path)
    assert (log.players, log.seats) == ((name,), (seat,))
    assert cp.strategy("tit-for-tat").score(log).accuracy == 1
    assert len(cp.read_log(path, players="player1,player2").players) == 2


def test_moves_with_an_ambiguous_comma_are_refused_until_one_settles_it(tmp_path):
    path = tmp_path / "prices.csv"
    text = "period;price1;price2\n1;1,621;1,854\n2;1,466;1,621\n"
    path.write_text(text)
    with pytest.raises(cp.InputError, match=r"row 3.*could be 1\.466 or 1466"):
        cp.read_log(path)
    path.write_text(text + "3;1,66;1,621\n")
    assert cp.read_log(path).actions[0] == ("1.466", "1.621", "1.66", "1.854")
