"""Any known log, in any layout, format and row order, reads back as itself or is refused."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.log_text import format_trajectories

import counterplay as cp
from counterplay.files.logs import layouts

PLAYERS = ["ann", "bo", "cy", "di"]


def draw_matches(rng):
    """Return (first player, second player, first's moves, second's moves) for a few matches."""
    lengths = rng.integers(3, 9, size=rng.integers(2, 6))
    return [
        (*rng.permutation(PLAYERS)[:2].tolist(), *map("".join, rng.choice(["C", "D"], (2, length))))
        for length in lengths
    ]


def make_round_rows(matches):
    return [
        {"match": m, "round": t, "player1": p, "player2": q, "move1": x, "move2": y}
        for m, (p, q, a, b) in enumerate(matches, 1)
        for t, (x, y) in enumerate(zip(a, b, strict=True), 1)
    ]


def make_player_rows(matches, with_other):
    return [
        {"match": row["match"], "round": row["round"], "player": row[f"player{seat}"]}
        | {"move": row[f"move{seat}"]}
        | ({"other_move": row[f"move{3 - seat}"]} if with_other else {})
        for row in make_round_rows(matches)
        for seat in (1, 2)
    ]


LAYOUTS = {
    "row per round": make_round_rows,
    "paired rows": lambda matches: make_player_rows(matches, with_other=False),
    "mirrored rows": lambda matches: make_player_rows(matches, with_other=True),
    "row per match": lambda matches: [
        {"match": m, "player1": p, "player2": q, "moves1": a, "moves2": b}
        for m, (p, q, a, b) in enumerate(matches, 1)
    ],
}
# Each is a function of a generator, the row's index and the row.
DISTRACTORS = {
    "p": lambda rng, i, row: float(rng.choice([0.5, 0.75])),
    "id": lambda rng, i, row: i,
    "t": lambda rng, i, row: 1.5 * i,
    "step": lambda rng, i, row: i,
    "seed": lambda rng, i, row: int(rng.integers(10**6)),
    "payoff": lambda rng, i, row: 0,
    "score": lambda rng, i, row: int(rng.integers(100)),
    "treatment": lambda rng, i, row: "AB"[row["match"] % 2],
    "game": lambda rng, i, row: "pd",
    "date": lambda rng, i, row: "2024-01-31",
    "belief": lambda rng, i, row: str(rng.choice(["C", "D"])),
    "response": lambda rng, i, row: f'I said "C", then, in\nline {i}, D',
    "response_time": lambda rng, i, row: float(rng.random()),
    "comment": lambda rng, i, row: None,
}


def write_json_lines(rows, path):
    path.write_text("\n".join(map(json.dumps, rows)))


def make_pandas_writer(index, write):
    def write_frame(rows, path):
        import pandas as pd

        frame = pd.DataFrame(rows)
        names = [name for name in index if name in frame]
        write(frame.set_index(names) if names else frame, path)

    return write_frame


def make_json_writer(orient):
    return lambda frame, path: frame.to_json(path, orient=orient)


WRITERS = {
    "log.csv": lambda rows, path: pl.DataFrame(rows).write_csv(path),
    "log.tsv": lambda rows, path: pl.DataFrame(rows).write_csv(path, separator="\t"),
    "log.parquet": lambda rows, path: pl.DataFrame(rows).write_parquet(path),
    "log.arrow": lambda rows, path: pl.DataFrame(rows).write_ipc(path),
    "log.jsonl": write_json_lines,
    "records.json": lambda rows, path: path.write_text(json.dumps({"seed": 1, "log": rows})),
    "columns.json": lambda rows, path: path.write_text(
        json.dumps({name: [row[name] for row in rows] for name in rows[0]})
    ),
}
PANDAS_FORMATS = {
    **{
        f"{orient}.json": make_json_writer(orient)
        for orient in ("split", "index", "columns", "table")
    },
    "pandas.parquet": lambda frame, path: frame.to_parquet(path),
    "pandas.csv": lambda frame, path: frame.to_csv(path),
}
PANDAS_WRITERS = {
    f"{'-'.join(index)}-{name}": make_pandas_writer(index, write)
    for name, write in PANDAS_FORMATS.items()
    for index in ((), ("match", "round", "player"))
}


def read_back(directory, name, write, layout, seed, distractors):
    """Assert that the log is read exactly, unless it is refused. Return whether it was read."""
    rng = np.random.default_rng(seed)
    matches = draw_matches(rng)
    rows = LAYOUTS[layout](matches)
    rows = [
        row | {key: DISTRACTORS[key](rng, i, row) for key in distractors}
        for i, row in enumerate(rows)
    ]
    write([rows[i] for i in rng.permutation(len(rows))], directory / name)
    try:
        log = cp.read_log(directory / name)
    except cp.InputError as error:
        if "exactly one round" in str(error):  # a stage has lost a row
            raise
        return False
    expected = [side for p, q, a, b in matches for side in ((p, a, b), (q, b, a))]
    assert sorted(format_trajectories(log)) == sorted(expected)
    if "belief" in distractors:
        assert any("belief" in note for note in log.notes)
    return True


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("accounting")


@pytest.mark.parametrize("layout", LAYOUTS)
@given(
    name=st.sampled_from(list(WRITERS)),
    seed=st.integers(0, 2**32),
    distractors=st.lists(st.sampled_from(list(DISTRACTORS)), unique=True, max_size=5),
)
def test_a_shuffled_log_with_distractors_is_exact_or_refused(
    directory, layout, name, seed, distractors
):
    was_read = read_back(directory, name, WRITERS[name], layout, seed, distractors)
    # Only a column that could be the player or the round justifies a refusal.
    assert was_read or {"id", "t", "step"} & set(distractors)


@pytest.mark.peer
@pytest.mark.parametrize("name", PANDAS_WRITERS)
@settings(max_examples=12)
@given(layout=st.sampled_from(list(LAYOUTS)), seed=st.integers(0, 2**32))
def test_pandas_orients_and_indexes_are_exact_or_refused(directory, name, layout, seed):
    was_read = read_back(directory, name, PANDAS_WRITERS[name], layout, seed, ["belief"])
    # These orients do not store the names of the index.
    loses_names = name.startswith("match") and name.endswith(
        ("split.json", "index.json", "columns.json")
    )
    assert was_read or loses_names


def test_a_stage_that_drops_a_row_silently_is_detected(read_text, monkeypatch):
    def drop_first_row(table, options):
        shorter = table.exclude_rows(np.arange(len(table)) == 0, "by mistake")
        return replace(shorter, exclusions=())

    monkeypatch.setattr(layouts, "LAYOUTS", (drop_first_row,))
    with pytest.raises(cp.InputError, match="1 row could not be assigned"):
        read_text("round,move1,move2 / 1,C,C / 2,C,D")
