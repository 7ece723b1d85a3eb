"""Rows that are absent, unused, repeated by seat, or in conflict."""

import json

import pytest
from support.log_text import format_trajectories

import counterplay as cp

PEOPLE = "round,group,subject,choice / "
OTREE = (
    "participant.id_in_session,player.id_in_group,group.id_in_subsession,subsession.round_number"
)


@pytest.mark.parametrize("absent", range(6))
@pytest.mark.parametrize("identity", ["subject", "seat"])
def test_an_absent_partner_has_a_missing_move(read_text, absent, identity):
    moves = list("CDDDCC")
    rows = [f"{i // 2 + 1},1,{i % 2},{move}" for i, move in enumerate(moves) if i != absent]
    moves[absent] = "?"
    log = read_text(" / ".join([f"round,group,{identity},choice", *rows]))
    assert [own for _, own, _ in format_trajectories(log)] == ["".join(moves[s::2]) for s in (0, 1)]


def test_a_partner_who_leaves_early_has_missing_moves(read_text):
    log = read_text(PEOPLE + "1,1,a,C / 1,1,b,D / 2,1,a,D / 3,1,a,D / 4,1,a,C")
    assert format_trajectories(log) == [("a", "CDDC", "D???"), ("b", "D???", "CDDC")]


def test_a_player_whose_partner_has_no_row_is_read_alone(read_text):
    rows = [f"{t},{p // 2},{p},C" for t in (1, 2) for p in range(11)]
    log = read_text(PEOPLE + " / ".join(rows))
    assert (len(log.players), format_trajectories(log)[-1]) == (11, ("10", "CC", "??"))


def test_unused_slots_and_unplayed_rounds_are_not_play(read_text):
    rows = [
        f"{p + 1},{p % 2 + 1},{p // 2 + 1},{t},{'CD'[p % 2] if p < 2 and t < 3 else ''}"
        for t in range(1, 6)
        for p in range(6)
    ]
    log = read_text(" / ".join([f"{OTREE},player.choice", *rows]))
    assert format_trajectories(log) == [("1", "CC", "DD"), ("2", "DD", "CC")]
    assert "26 rows with no move" in log.notes[0]


@pytest.mark.parametrize(
    ("fields", "actions"),
    [
        ("group.choice1,group.choice2", None),
        ("group.choice1,group.choice2", "choice2,choice1"),
        ("group.sent,group.returned", "sent,returned"),
    ],
)
def test_otree_group_fields_are_by_seat(read_text, fields, actions):
    rows = [
        f"{p},{3 - p},1,{t},{a},{b}" for t, (a, b) in enumerate(["CD", "CC", "DC"]) for p in (1, 2)
    ]
    text = " / ".join([f"{OTREE},{fields}", *rows])
    log = read_text(text, actions=actions)
    assert format_trajectories(log) == [("2", "CCD", "DCC"), ("1", "DCC", "CCD")]
    alone = read_text(text, actions=actions, where="id_in_session=1")
    assert (format_trajectories(alone), alone.seats) == ([("1", "DCC", "CCD")], (1,))


def test_moves_by_seat_without_a_seat_column_are_refused(read_text):
    text = "group,round,subject,move1,move2 / 1,1,a,C,D / 1,1,b,C,D / 1,2,a,D,D / 1,2,b,D,D"
    with pytest.raises(cp.InputError, match="no column gives each subject's seat"):
        read_text(text)


def test_row_order_does_not_seat_players_whom_another_column_names(read_text):
    text = "match,round,who,move / 1,1,x,C / 1,1,y,D / 1,2,y,D / 1,2,x,C"
    with pytest.raises(cp.InputError, match="order of who"):
        read_text(text)


def test_a_reused_match_id_starts_another_match(read_text):
    assert (
        read_text("game_id,moves1,moves2 / g0,CCDC,CDCC / g1,DDDC,CDDC / g0,CCCC,CCCD").n_matches
        == 3
    )
    rows = "g0,a,CCD / g0,b,DDD / g0,a,DCC / g0,b,CCC"
    log = read_text("game_id,player,moves / " + rows)
    assert format_trajectories(log.select("a")) == [("a", "CCD", "DDD"), ("a", "DCC", "CCC")]


@pytest.mark.parametrize(
    ("text", "row_count"),
    [
        ("match,round,move1,move2 / 1,1,C,D / 2,1,C,C / 2,2,C,C / 2,1,D,C / 3,1,D,D / 3,1,D,C", 5),
        (
            PEOPLE + "1,1,a,C / 1,1,b,D / 1,2,c,C / 1,2,d,C / 2,2,c,C / 2,2,d,C / 2,2,d,D / "
            "1,3,e,C / 1,3,f,C / 1,3,g,C",
            8,
        ),
    ],
)
def test_matches_with_conflicting_rows_are_skipped_on_request(read_text, text, row_count):
    with pytest.raises(cp.InputError, match="--skip-conflicts"):
        read_text(text)
    log = read_text(text, skip_conflicts=True)
    assert [own for _, own, _ in format_trajectories(log)] == ["C", "D"]
    assert f"{row_count} rows of 2 matches with conflicting rows" in log.notes[0]


def test_partners_whose_rows_disagree_are_reported_or_skipped(read_text):
    text = (
        "group,round,subject,move,other_move / 1,1,a,C,D / 1,1,b,D,C / 1,2,a,C,C / 1,2,b,C,C / "
        "2,1,c,C,D / 2,1,d,C,C"
    )
    assert "disagree about 1 round" in read_text(text).notes[0]
    assert read_text(text, skip_conflicts=True).players == ("a", "b")


@pytest.mark.parametrize(
    ("fields", "actions"), [("choice1,choice2", None), ("offer,reply", "offer,reply")]
)
def test_each_role_may_have_its_own_column_of_moves(read_text, fields, actions):
    header = OTREE + "".join(f",player.{field}" for field in fields.split(","))
    rows = "1,1,1,1,up, / 2,2,1,1,,left / 1,1,1,2,down, / 2,2,1,2,, / 1,1,1,3,up, / 2,2,1,3,,right"
    log = read_text(f"{header} / {rows}", actions=actions)
    assert format_trajectories(log) == [("1", "udu", "l?r"), ("2", "l?r", "udu")]
    assert log.seat.tolist() == [0, 1]


def test_roles_that_alternate_do_not_split_a_match(read_text):
    rows = [
        f"1,{t},{player},{(t + index) % 2},{moves[t]}"
        for t in range(4)
        for index, (player, moves) in enumerate([("a", "CCDC"), ("b", "DCCD")])
    ]
    log = read_text(" / ".join(["match,round,player,role,move", *rows]))
    assert format_trajectories(log) == [("a", "CCDC", "DCCD"), ("b", "DCCD", "CCDC")]
    assert "role is not taken for the seat" in log.notes[0]


def test_rounds_that_start_again_under_one_id_are_another_match(read_text):
    text = "match,round,move1,move2 / 1,1,C,C / 1,2,C,D / 2,1,C,C / 1,1,D,C / 1,2,D,D / 1,3,C,D"
    with pytest.raises(cp.InputError, match="conflict"):
        read_text(text, match="match")
    log = read_text(text.replace("2,1,C,C", "2,1,C,C / 2,2,C,C"))
    assert [own for _, own, _ in format_trajectories(log.select(seat=0))] == ["CC", "DDC", "CC"]


def test_a_filter_may_exclude_every_event_that_has_payoffs(read_text):
    events = [
        {"kind": "act", "match": 1, "round": 1, "player": "a", "move": "C"},
        {"kind": "act", "match": 1, "round": 1, "player": "b", "move": "D"},
        {"kind": "result", "match": 1, "round": 1, "payoffs": [0, 5]},
    ]
    log = read_text("\n".join(map(json.dumps, events)), "log.jsonl", where="kind=act")
    assert format_trajectories(log) == [("a", "C", "D"), ("b", "D", "C")]


def test_files_may_count_rounds_from_zero_or_from_one(tmp_path):
    for name, first in (("a", 0), ("b", 0), ("c", 1)):
        (tmp_path / f"{name}.csv").write_text(f"round,move1,move2\n{first},C,D\n{first + 1},D,D")
    assert cp.read_log(tmp_path / "*.csv").lengths.tolist() == [2] * 6


def test_a_copy_of_an_unselected_partner_row_is_counted_once(read_text):
    log = read_text(PEOPLE + "1,1,a,C / 1,1,b,D / 1,1,b,D / 2,1,a,D / 2,1,b,D", where="subject=a")
    assert format_trajectories(log) == [("a", "CD", "DD")]
