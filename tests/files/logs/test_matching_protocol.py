"""Lab designs in which partners change, against simulations whose histories are known."""

from collections import defaultdict
from contextlib import suppress

import numpy as np
import polars as pl
import pytest
from support.log_text import format_trajectories, is_same_log

import counterplay as cp


def simulate_session(seed, n_people, n_rounds, block_length=1, per_partner=False):
    """Return a row per person and round of noisy tit-for-tat, with rematching after each block."""
    rng = np.random.default_rng(seed)
    last_seen = defaultdict(lambda: "C")
    rows = []
    for t in range(n_rounds):
        if t % block_length == 0:
            pairs = rng.permutation(n_people).reshape(-1, 2).tolist()
        for group, pair in enumerate(pairs):
            keys = [(p, q if per_partner else None) for p, q in (pair, pair[::-1])]
            moves = [
                last_seen[key] if rng.random() > 0.2 else str(rng.choice(["C", "D"]))
                for key in keys
            ]
            for seat in (0, 1):
                last_seen[keys[seat]] = moves[1 - seat]
                rows.append(
                    {
                        "round": t + 1,
                        "group": group + 1,
                        "match": t * n_people + group,
                        "seat": seat,
                    }
                    | {"subject": f"s{pair[seat]}", "partner": f"s{pair[1 - seat]}"}
                    | {"move": moves[seat], "partner_move": moves[1 - seat]}
                )
    return pl.DataFrame(rows)


def list_histories(frame, keys):
    groups = frame.sort("round").partition_by(keys)
    return sorted((g["subject"][0], "".join(g["move"]), "".join(g["partner_move"])) for g in groups)


def widen_rows(frame):
    names = {"subject": "player1", "partner": "player2", "move": "move1", "partner_move": "move2"}
    return frame.filter(seat=0).drop("seat").rename(names)


LAYOUTS = {
    "both moves and partner": lambda f: f.drop("group", "match", "seat"),
    "both moves and group": lambda f: f.drop("partner", "match", "seat"),
    "paired by group": lambda f: f.drop("partner", "partner_move", "match"),
    "paired by partner": lambda f: f.drop("group", "partner_move", "match", "seat"),
    "paired by a new id": lambda f: f.drop("partner", "partner_move", "group", "seat"),
    "row per round": lambda f: widen_rows(f).drop("match", "group"),
    "row per round with an id": lambda f: widen_rows(f).drop("group"),
    "shuffled": lambda f: f.drop("match", "partner").sample(fraction=1, shuffle=True, seed=0),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("n_people", "n_rounds"), [(4, 30), (12, 8), (8, 60)])
def test_stranger_matching_follows_each_person(layout, n_people, n_rounds):
    frame = simulate_session(n_people, n_people, n_rounds)
    log = cp.read_log(LAYOUTS[layout](frame))
    assert sorted(format_trajectories(log)) == list_histories(frame, "subject")
    assert "each person's rounds form one match" in log.notes[-1]


def test_stranger_matching_restarts_with_each_supergame_and_session():
    parts = [
        simulate_session(seed, 6, 10).with_columns(session=seed // 2, supergame=seed % 2)
        for seed in range(4)
    ]
    log = cp.read_log(pl.concat(parts).drop("match", "partner", "partner_move"))
    assert (len(log.players), log.lengths.tolist()) == (12, [10] * 24)


def test_one_selected_person_is_followed():
    frame = simulate_session(0, 12, 40)
    for layout in ("both moves and partner", "paired by group"):
        log = cp.read_log(LAYOUTS[layout](frame), where="subject=s3")
        assert format_trajectories(log) == list_histories(frame.filter(subject="s3"), "subject")


@pytest.mark.parametrize("block_length", [2, 3, 10])
def test_supergames_under_a_running_counter_stay_apart(block_length):
    frame = simulate_session(1, 20, 3 * block_length, block_length).drop("match")
    lengths = cp.read_log(frame).lengths
    assert (lengths % block_length == 0).all()
    assert np.median(lengths) == block_length


@pytest.mark.parametrize("order", ["alternating", "random"])
def test_interleaved_partners_each_have_a_match(order):
    rng = np.random.default_rng(0)
    partners = np.array(["friend", "stranger", "computer"] * 20)
    frame = pl.DataFrame(
        {
            "subject": np.repeat(["a", "b"], 30),
            "round": np.tile(np.arange(30), 2),
            "partner": partners if order == "alternating" else rng.permutation(partners),
            "move": rng.choice(["C", "D"], 60),
            "partner_move": rng.choice(["C", "D"], 60),
        }
    )
    log = cp.read_log(frame)
    subjects = [row for row in format_trajectories(log) if row[0] in "ab"]
    assert sorted(subjects) == list_histories(frame, ["subject", "partner"])


def test_concurrent_matches_under_one_counter_are_closed_up(read_text):
    rows = [f"{t},{t % 2},a,{'bc'[t % 2]},{'CD'[t % 4 // 2]},C" for t in range(8)]
    log = read_text(" / ".join(["step,game_id,player1,player2,move1,move2", *rows]))
    assert format_trajectories(log.select("a")) == [("a", "CDCD", "CCCC")] * 2


def test_a_population_that_remembers_each_partner_is_refused_until_an_option_decides():
    frame = simulate_session(0, 4, 300, per_partner=True).drop("match", "group", "seat")
    with pytest.raises(cp.InputError, match="--matching strangers or --matching interleaved"):
        cp.read_log(frame)
    by_pair = cp.read_log(frame, matching="interleaved")
    assert sorted(format_trajectories(by_pair)) == list_histories(frame, ["subject", "partner"])
    assert cp.read_log(frame, matching="strangers").lengths.tolist() == [300] * 4
    assert np.median(cp.read_log(frame, matching="partners").lengths) == 1


@pytest.mark.parametrize(
    "layout", ["both moves and partner", "both moves and group", "row per round"]
)
@pytest.mark.parametrize("index", [0, 50])
def test_a_copied_row_does_not_hide_stranger_matching(layout, index):
    frame = simulate_session(0, 8, 20)
    rows = LAYOUTS[layout](frame)
    log = cp.read_log(pl.concat([rows[: index + 1], rows[index:]]))
    assert sorted(format_trajectories(log)) == list_histories(frame, "subject")
    assert any("1 row copied" in note for note in log.notes)


def test_a_copied_row_does_not_join_the_supergames_of_a_pair():
    rows = LAYOUTS["row per round"](simulate_session(0, 4, 40, block_length=4))
    log = cp.read_log(pl.concat([rows, rows[9]]))
    assert format_trajectories(log) == format_trajectories(cp.read_log(rows))


@pytest.mark.parametrize("seed", range(5))
def test_three_rounds_of_stranger_matching_are_recognized(seed):
    frame = simulate_session(seed, 12, 3)
    log = cp.read_log(LAYOUTS["paired by group"](frame))
    assert sorted(format_trajectories(log)) == list_histories(frame, "subject")


def test_a_mistyped_subject_does_not_hide_stranger_matching():
    frame = LAYOUTS["both moves and partner"](simulate_session(0, 8, 20))
    frame[40, "subject"] = frame[42, "subject"]
    with pytest.raises(cp.InputError, match="rows 41, 43 conflict"):
        cp.read_log(frame)


def simulate_supergames(seed, n_people, n_rounds, continuation):
    """Return rows of random moves, with rematching after a round with chance 1 - `continuation`."""
    rng = np.random.default_rng(seed)
    supergames = (rng.random(n_rounds) > continuation).cumsum()
    groups = rng.permuted(np.tile(np.arange(n_people) // 2, (n_rounds + 1, 1)), axis=1)[supergames]
    rounds, people = np.indices(groups.shape).reshape(2, -1)
    moves = rng.choice(["C", "D"], groups.size)
    return pl.DataFrame(
        {"round": rounds, "subject": people, "group": groups.ravel(), "move": moves}
    )


@pytest.mark.parametrize("n_people", [4, 6, 10])
@pytest.mark.parametrize("seed", range(6))
def test_short_supergames_are_not_taken_for_stranger_matching(seed, n_people):
    frame = simulate_supergames(seed, n_people, 14, continuation=0.5)
    with suppress(cp.InputError):  # the log may be too short to tell
        assert is_same_log(cp.read_log(frame), cp.read_log(frame, matching="partners"))


def test_few_rounds_among_four_people_are_refused():
    groups = np.array([[0, 0, 1, 1], [0, 1, 0, 1], [0, 1, 1, 0]])[[0, 0, 1, 2, 2, 0, 1, 1, 2]]
    frame = simulate_supergames(0, 4, 9, continuation=0).with_columns(group=groups.ravel())
    with pytest.raises(cp.InputError, match="--matching partners or --matching strangers"):
        cp.read_log(frame)
