"""The `where` option."""

import json

import pytest
from support.log_text import format_trajectories

import counterplay as cp

LOG = " / ".join(
    [
        "match,arm,level,day,round,move1,move2",
        "1,A,1,2024-01-09,1,C,D",
        "2,B,2,2024-02-01,1,C,D",
        '3,"B, late",10,2024-10-01,1,C,D',
        "4,,,,1,C,D",
    ]
)


@pytest.mark.parametrize(
    ("where", "matches"),
    [
        ("arm=A,B", "12"),
        ("arm==a", "1"),
        ("arm!=A", "234"),
        ("arm != A,B", "34"),
        ("arm=B, late", "3"),
        ("arm!=", "123"),
        ("level<2", "1"),
        ("level<=2", "12"),
        ("level>2", "3"),
        ("level>=2", "23"),
        ("level>1,level<10", "2"),
        ("level>1,<10", "2"),
        (["level>=2", "arm!=B"], "3"),
        (["arm=A", "arm=B"], "12"),
        ("level!=1..2", "34"),
        ("day>=2024-02-01", "23"),
        ({"arm": "A,B"}, "12"),
        ({"arm": "!=A"}, "234"),
        ({"arm!=": ["A", "B"]}, "34"),
        ({"arm": ["B, late"]}, "3"),
        ({"level": ">=2"}, "23"),
        ({"level<": 2}, "1"),
        ({"level": 2.0}, "2"),
    ],
    ids=str,
)
def test_operators_select_the_expected_matches(read_text, where, matches):
    assert "".join(read_text(LOG, where=where).select(seat=0).column("match")) == matches


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("level=>2", "NAME=VALUE"),
        ("arm<>A", "NAME=VALUE"),
        ("arm~=A", "NAME=VALUE"),
        ("!arm=A", "NAME=VALUE"),
        ("arm!=Z", "no row has arm=Z"),
        ("level>two", "takes one number"),
        ("level>10", "no row meets"),
    ],
)
def test_an_invalid_condition_is_refused(read_text, where, message):
    with pytest.raises(cp.InputError, match=message):
        read_text(LOG, where=where)


def test_excluded_rows_are_not_validated(read_text):
    events = [{"kind": "start", "round": "setup", "move": ["a", "b", "c"]}]
    events += [
        {"kind": "act", "round": t, "player": player, "move": move}
        for t, moves in enumerate(["CD", "DD"], 1)
        for player, move in zip("xy", moves, strict=True)
    ]
    log = read_text("\n".join(map(json.dumps, events)), "log.jsonl", where="kind=act")
    assert format_trajectories(log) == [("x", "CD", "DD"), ("y", "DD", "CD")]
    assert "1 row by --where" in log.notes[0]
    assert read_text("ok,moves1,moves2 / yes,CCD,CDD / no,CCD,C", where="ok=yes").n_moves == 6


def test_an_excluded_file_may_have_another_layout(tmp_path):
    (tmp_path / "play.csv").write_text("round,move1,move2\n1,C,D\n")
    (tmp_path / "survey.csv").write_text("age,height\n30,170\n")
    assert cp.read_log(tmp_path / "*.csv", where="file!=survey.csv").n_moves == 2
