"""Reading large CSV files, beside pandas merely parsing them: python -m benchmarks.reading

Name sections to run only those: layouts, growth.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import measure_process, print_table

ROWS = 5_000_000
READ_LOG_CODE = (
    "import sys, counterplay as cp; assert cp.read_log(sys.argv[1]).n_moves >= int(sys.argv[2])"
)
PANDAS_CODE = "import sys, pandas; pandas.read_csv(sys.argv[1])"


def make_round_rows(rows, length=100):
    row = np.arange(rows)
    moves = np.random.default_rng(0).integers(2, size=(2, rows))
    labels = pl.Series(["C", "D"])
    payoffs = np.array([[3, 0], [5, 1]])
    return pl.DataFrame(
        {
            "match": row // length + 1,
            "round": row % length + 1,
            "player1": pl.Series([f"agent-{c}" for c in "abcdefg"]).gather(row // length % 7),
            "player2": pl.Series([f"bot-{c}" for c in "abcde"]).gather(row // length % 5),
            "move1": labels.gather(moves[0]),
            "move2": labels.gather(moves[1]),
            "payoff1": payoffs[moves[0], moves[1]],
            "payoff2": payoffs[moves[1], moves[0]],
        }
    )


def make_player_rows(rows):
    rounds = make_round_rows(rows // 2)
    seats = [
        rounds.select("match", "round", player=f"player{i}", move=f"move{i}", payoff=f"payoff{i}")
        for i in (1, 2)
    ]
    return pl.concat(seats).sort("match", "round", maintain_order=True)


LAYOUTS = {
    "A row per round, matches of 100": make_round_rows,
    "Matches of 10": lambda rows: make_round_rows(rows, 10),
    "One match": lambda rows: make_round_rows(rows, rows),
    "Shuffled rows": lambda rows: make_round_rows(rows).sample(fraction=1, shuffle=True, seed=0),
    "A row per player, to be paired": make_player_rows,
}


def write_layout(layout, rows, path):
    LAYOUTS[layout](int(rows)).write_csv(path)


def measure_layout(layout, rows):
    """Return the seconds and peak memory of a new process, for read_log and for pandas."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "log.csv")
        # In another process, since a child's peak memory starts from its parent's.
        code = "import sys, benchmarks.reading as b; b.write_layout(*sys.argv[1:])"
        measure_process("-c", code, layout, rows, path)
        runs = (
            measure_process("-c", READ_LOG_CODE, path, rows),
            measure_process("-c", PANDAS_CODE, path),
        )
    return [f"{seconds:.2f} s, {megabytes:,.0f} MB" for seconds, megabytes in runs]


def main(sections):
    header = ["read_log", "pandas.read_csv alone"]
    if "layouts" in sections:
        print_table(
            [f"{ROWS:,} rows", *header], ([name, *measure_layout(name, ROWS)] for name in LAYOUTS)
        )
    if "growth" in sections:
        sizes = (50, ROWS // 100, ROWS // 10, ROWS)
        layout = next(iter(LAYOUTS))
        print_table(
            ["Rows", *header], ([f"{rows:,}", *measure_layout(layout, rows)] for rows in sizes)
        )


if __name__ == "__main__":
    main(sys.argv[1:] or ["layouts", "growth"])
