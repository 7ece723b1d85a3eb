from dataclasses import replace

import numpy as np
import pytest
from support.ordinal_play import build_group_log

import counterplay as cp
from counterplay.core.clusters import resolve_clusters, set_clusters
from counterplay.core.history_features import rank_contexts

ROWS = np.arange(48)
PEOPLE = ROWS // 2
SESSIONS = ROWS // 8
TREATMENTS = ROWS // 24


def make_log(players=PEOPLE, **columns):
    """Return 48 matches. By default, 24 people play two each."""
    moves = np.zeros((len(ROWS), 2), dtype=int)
    return replace(
        cp.Log.from_moves(moves, moves),
        player=players.astype(str),
        columns={name: values.astype(str).astype(object) for name, values in columns.items()},
    )


def describe_clusters(log, *arguments):
    clusters = resolve_clusters(log, *arguments)
    return clusters.unit, clusters.columns, clusters.count


@pytest.mark.parametrize("name", ["session", "Session ID", "session.code", "sess_no", "date"])
def test_session_column_is_found_by_name(name):
    assert describe_clusters(make_log(**{name: SESSIONS})) == ("session", (name,), 6)


@pytest.mark.parametrize(
    "columns",
    [
        {},
        {"session": 0 * ROWS},
        {"session": PEOPLE},
        {"session": ROWS % 2},
        {"participant.id_in_session": SESSIONS},
        {"file": TREATMENTS},
        {"file": SESSIONS, "treatment": SESSIONS},
    ],
    ids=["none", "single", "per person", "attended by all", "id", "two files", "treatment files"],
)
def test_players_are_the_clusters_unless_sessions_divide_them(columns):
    assert describe_clusters(make_log(**columns)) == ("player", (), 24)


def test_single_player_is_clustered_by_session_or_else_by_match():
    assert describe_clusters(make_log(0 * ROWS, session=SESSIONS)) == ("session", ("session",), 6)
    assert describe_clusters(make_log(0 * ROWS, session=ROWS)) == ("match", (), 48)


@pytest.mark.parametrize("scope", ["treatment", "file"])
@pytest.mark.parametrize("cluster", [None, "session"])
def test_session_numbers_that_restart_are_separate_sessions(scope, cluster):
    log = make_log(session=SESSIONS % 3, **{scope: TREATMENTS})
    assert describe_clusters(log, cluster) == ("session", (scope, "session"), 6)
    assert describe_clusters(set_clusters(log, cluster)) == describe_clusters(log, cluster)


def test_session_with_several_treatments_stays_whole():
    same_people = make_log(session=SESSIONS, treatment=ROWS % 2)
    unique_codes = make_log(session=SESSIONS + 240_101, treatment=PEOPLE % 2)
    assert resolve_clusters(same_people).count == resolve_clusters(unique_codes).count == 6


def test_matching_groups_are_numbered_within_sessions():
    log = make_log(session=TREATMENTS, matching_group=SESSIONS % 3)
    assert describe_clusters(log) == ("session", ("session",), 2)
    expected = "matching group", ("session", "matching_group"), 6
    assert describe_clusters(log, "matching group") == expected
    one_session = make_log(session=0 * ROWS, matching_group=SESSIONS)
    assert describe_clusters(one_session) == ("matching group", ("matching_group",), 6)


def test_files_are_sessions_unless_they_are_the_groups_compared():
    log = make_log(file=SESSIONS, arm=TREATMENTS)
    assert describe_clusters(log, None, "arm") == ("session", ("file",), 6)
    assert describe_clusters(log, None, "file") == ("player", (), 24)


def test_sessions_are_compared_by_their_players():
    assert describe_clusters(make_log(session=SESSIONS), None, "Session") == ("player", (), 24)


def test_other_columns_are_taken_literally():
    log = make_log(lab=SESSIONS % 3, treatment=TREATMENTS)
    assert describe_clusters(log, "lab") == ("cluster", ("lab",), 3)
    assert describe_clusters(log, "lab, treatment") == ("cluster", ("lab", "treatment"), 6)


def test_choice_carries_over_to_parts_of_the_log():
    log = set_clusters(make_log(session=SESSIONS), "none")
    assert describe_clusters(log.take_trajectories(ROWS < 24)) == ("player", (), 12)


@pytest.mark.parametrize(("cluster", "message"), [("lab", "none, or from: session"), (3, "not 3")])
def test_invalid_cluster_is_rejected(cluster, message):
    with pytest.raises(cp.InputError, match=message):
        resolve_clusters(make_log(session=SESSIONS), cluster)


def build_groups(n_groups, n_seats=3):
    return build_group_log(np.zeros((n_groups, n_seats, 2), dtype=int), ("C", "D"))


def test_fixed_groups_are_the_default_with_three_or_more_seats():
    log = build_groups(6)
    clusters = resolve_clusters(log)
    assert clusters.unit == "fixed group"
    assert np.array_equal(rank_contexts(clusters.indices, log.match), clusters.indices)
    assert resolve_clusters(set_clusters(log).take_trajectories(log.match < 4)).count == 4
    assert resolve_clusters(log, "none").count == 18
    assert resolve_clusters(build_groups(6, n_seats=2)).unit == "player"
    assert resolve_clusters(build_groups(1)).unit == "player"
    assert resolve_clusters(log.select(seat=0)).unit == "player"


def test_a_session_or_a_compared_column_overrides_fixed_groups():
    log = build_groups(6)
    assert resolve_clusters(replace(log, columns={"session": log.match // 3})).unit == "session"
    assert resolve_clusters(replace(log, columns={"team": log.match}), by="team").unit == "player"


def test_players_who_are_linked_through_partners_form_one_cluster():
    players = np.array([*"efg", *"cde", *"abc", *"xyz"], dtype=object)
    clusters = resolve_clusters(replace(build_groups(4), player=players))
    assert clusters.indices.tolist() == [0] * 9 + [1] * 3
