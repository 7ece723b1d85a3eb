"""Whatever the layout and the way of saving it, the same play gives the same log."""

import csv
import gzip
import io
import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.log_text import format_trajectories, is_same_log

import counterplay as cp
from counterplay.files.writing import write_match

NAMES = ["Zoë", "李", 'a "b", c', "gpt-4.1"]
FIRST_MATCH = (NAMES[0], NAMES[1], "CCDC", "DCCC")
"""Long enough to show that a string is a sequence of moves."""


@st.composite
def draw_match(draw):
    """Return both players' names and both players' moves."""
    player, opponent, *_ = draw(st.permutations(NAMES))
    length = draw(st.integers(1, 5))
    moves = st.text("CD", min_size=length, max_size=length)
    return player, opponent, draw(moves), draw(moves)


plays = st.lists(draw_match(), min_size=1, max_size=4).map(lambda matches: [FIRST_MATCH, *matches])


def list_own_moves(log):
    return [own for _, own, _ in format_trajectories(log)]


def list_trajectories(matches):
    return [trajectory for p, q, a, b in matches for trajectory in ((p, a, b), (q, b, a))]


def make_round_rows(matches):
    return [
        {"match": m, "round": t, "player1": p, "player2": q, "move1": x, "move2": y}
        for m, (p, q, a, b) in enumerate(matches, 1)
        for t, (x, y) in enumerate(zip(a, b, strict=True), 1)
    ]


def make_player_rows(matches):
    return [
        {"match": r["match"], "period": r["round"], "agent": r[f"player{i}"], "seat": i}
        | {"action": r[f"move{i}"], "opponent": r[f"player{3 - i}"]}
        | {"opponent action": r[f"move{3 - i}"]}
        for r in make_round_rows(matches)
        for i in (1, 2)
    ]


def drop_columns(rows, *names):
    return [{key: value for key, value in row.items() if key not in names} for row in rows]


def make_match_rows(matches, form):
    return [{"p1": p, "p2": q, "moves1": form(a), "moves2": form(b)} for p, q, a, b in matches]


LAYOUTS = {
    "row per round": make_round_rows,
    "rounds start again": lambda m: drop_columns(make_round_rows(m), "match"),
    "no rounds": lambda m: drop_columns(make_round_rows(m), "round"),
    "mirrored rows": make_player_rows,
    "paired rows": lambda m: drop_columns(
        make_player_rows(m), "opponent", "opponent action", "seat"
    ),
    "paired by partner": lambda m: drop_columns(make_player_rows(m), "opponent action"),
    "paired, rounds start again": lambda m: drop_columns(
        make_player_rows(m[:1] * 2), "match", "opponent action"
    ),
    "strings": lambda m: make_match_rows(m, str),
    "words": lambda m: make_match_rows(m, ", ".join),
    "lists": lambda m: make_match_rows(m, lambda moves: str(list(moves))),
    "string per player": lambda m: [
        {"game": i // 2, "name": p, "history": own}
        for i, (p, own, _) in enumerate(list_trajectories(m))
    ],
}
DOCUMENTS = {
    "records": make_round_rows,
    "lists": lambda m: make_match_rows(m, list),
    "columns": lambda m: pl.DataFrame(make_round_rows(m)).to_dict(as_series=False),
    "pairs": lambda m: [
        {"players": [p, q], "moves": list(zip(a, b, strict=True))} for p, q, a, b in m
    ],
    "seats": lambda m: [{"players": [p, q], "moves": [list(a), list(b)]} for p, q, a, b in m[:1]],
    "both in a cell": lambda m: [
        {"episode": r["match"], "step": r["round"], "agents": [r["player1"], r["player2"]]}
        | {"actions": {"player_0": r["move1"], "player_1": r["move2"]}}
        for r in make_round_rows(m)
    ],
    "nested": lambda m: {
        "matches": [
            {
                "config": {"players": [{"name": p}, {"name": q}]},
                "rounds": [{"actions": pair} for pair in zip(a, b, strict=True)],
            }
            for p, q, a, b in m
        ]
    },
}


def format_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([rows[0], *(row.values() for row in rows)])
    return text.getvalue()


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("layouts")


@pytest.mark.parametrize("layout", LAYOUTS)
@settings(max_examples=5)
@given(matches=plays)
def test_every_table_layout_gives_the_play(directory, layout, matches):
    (directory / "log.csv").write_bytes(format_csv(LAYOUTS[layout](matches)).encode())
    matches = matches[:1] * 2 if layout.startswith("paired,") else matches
    assert format_trajectories(cp.read_log(directory / "log.csv")) == list_trajectories(matches)


@pytest.mark.parametrize("layout", DOCUMENTS)
@settings(max_examples=5)
@given(matches=plays)
def test_every_json_layout_gives_the_play(directory, layout, matches):
    document = DOCUMENTS[layout](matches)
    expected = list_trajectories(matches[:1] if layout == "seats" else matches)
    (directory / "log.json").write_text(json.dumps(document, indent=1))
    assert format_trajectories(cp.read_log(directory / "log.json")) == expected
    if isinstance(document, list):
        (directory / "log.jsonl").write_text("\n".join(map(json.dumps, document)))
        assert format_trajectories(cp.read_log(directory / "log.jsonl")) == expected


@given(
    matches=plays,
    layout=st.sampled_from([make_round_rows, make_player_rows]),
    delimiter=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ending=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
    title=st.sampled_from(["", "Results of round 2, by player\n\n", "# seed: 1\n# move: C or D\n"]),
    spelling=st.sampled_from([str, str.upper, " {} ".format]),
    shuffle=st.randoms(),
)
def test_the_csv_dialect_and_row_order_do_not_matter(
    directory, matches, layout, delimiter, quoting, ending, encoding, title, spelling, shuffle
):
    rows = [{spelling(key): value for key, value in row.items()} for row in layout(matches)]
    shuffle.shuffle(rows)
    text = title + format_csv(rows, delimiter=delimiter, quoting=quoting, lineterminator=ending)
    (directory / "log.txt").write_bytes(text.encode(encoding))
    log = cp.read_log(directory / "log.txt")
    assert sorted(format_trajectories(log)) == sorted(list_trajectories(matches))


MATCHES = [("é", "b", "CCD", "CDD"), ("b", "é", "DCDC", "DDCC")]


def test_frames_and_binary_formats_give_the_play(tmp_path):
    frame = pl.DataFrame(make_round_rows(MATCHES))
    text = format_csv(make_round_rows(MATCHES))
    frame.write_parquet(tmp_path / "log.parquet")
    pl.DataFrame(make_match_rows(MATCHES, list)).write_parquet(tmp_path / "lists.parquet")
    (tmp_path / "log.csv.gz").write_bytes(gzip.compress(text.encode()))
    (tmp_path / "windows.csv").write_bytes(text.encode("cp1252"))
    (tmp_path / "aligned.txt").write_bytes(text.replace(",", "   ").encode())
    categorical = frame.cast({"move1": pl.Categorical})
    for source in (frame, categorical, *tmp_path.iterdir()):
        assert format_trajectories(cp.read_log(source)) == list_trajectories(MATCHES), source


@pytest.mark.peer
def test_the_sheet_with_moves_is_read(tmp_path):
    from openpyxl import Workbook

    book = Workbook()
    rows = make_round_rows(MATCHES)
    book.active.append(["Notes on this study"])
    sheet = book.create_sheet("play")
    for row in (["Title"], [], rows[0], *(row.values() for row in rows)):
        sheet.append([None, *row])
    book.save(tmp_path / "log.xlsx")
    assert format_trajectories(cp.read_log(tmp_path / "log.xlsx")) == list_trajectories(MATCHES)
    book.copy_worksheet(sheet)
    book.save(tmp_path / "log.xlsx")
    with pytest.raises(cp.InputError, match="--table, from: play, play Copy"):
        cp.read_log(tmp_path / "log.xlsx")
    log = cp.read_log(tmp_path / "log.xlsx", table="PLAY")
    assert format_trajectories(log) == list_trajectories(MATCHES)


def test_a_file_per_match(tmp_path):
    files = {"a/run2.txt": "CCD\nCDD\n", "a/run10.txt": "DDC\nDCC", "b/run2.txt": "CC\nDC"}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    log = cp.read_log([tmp_path / "*/*.txt", tmp_path / "b/run2.txt"]).select("player1")
    expected = [("CCD", "CDD"), ("DDC", "DCC"), ("CC", "DC")]
    assert [(own, other) for _, own, other in format_trajectories(log)] == expected
    assert log.column("Folder").tolist() == ["a", "a", "b"]
    assert cp.read_log(tmp_path / "*/*.txt", where="folder=b").n_matches == 1


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('[["C", "D"], ["D", "D"], ["C", "C"]]', ["CDC"]),
        ('[["C", "D", "C"], ["D", "D", "C"]]', ["CDC"]),
        ('[[["C", "D"], ["D", "D"], ["C", "C"]], [["D", "C"]]]', ["CDC", "D"]),
    ],
)
def test_json_arrays_without_names(read_text, text, expected):
    assert list_own_moves(read_text(text, "log.json").select(seat=0)) == expected


def test_a_column_of_pairs_can_be_named_but_only_alone(read_text):
    rounds = [("CC", [3, 3]), ("CD", [0, 5]), ("DC", [5, 0]), ("DD", [1, 1])]
    text = "\n".join(
        json.dumps({"round": t, "moves": list(moves), "won": won, "duo": ["a", "b"], "bonus": t})
        for t, (moves, won) in enumerate(rounds, 1)
    )
    log = read_text(text, "log.jsonl", payoffs="won", players="duo")
    assert np.array_equal(log.game.payoffs, cp.game("pd").payoffs)
    assert list_own_moves(log.select("b")) == ["CDCD"]
    with pytest.raises(cp.InputError, match="holds both seats"):
        read_text(text, "log.jsonl", payoffs="bonus,won")


def test_any_number_of_columns_can_identify_a_match(read_text):
    text = "lab,day,desk,round,move1,move2 / 1,1,1,1,C,D / 1,1,2,1,D,D / 1,2,1,1,C,C / 2,1,1,1,D,C"
    assert read_text(text, match="lab,day,desk").n_matches == 4


def test_a_file_per_player(tmp_path):
    (tmp_path / "a.csv").write_text("match,round,player,move\n1,1,a,C\n1,2,a,D\n")
    (tmp_path / "b.csv").write_text("Move;Player;Round;Match\nD;b;1;1\nD;b;2;1\n")
    log = cp.read_log(tmp_path / "*.csv")
    assert format_trajectories(log) == [("a", "CD", "DD"), ("b", "DD", "CD")]


@pytest.mark.parametrize("rounds", [300, 60_000])  # large files are held in another way
@pytest.mark.parametrize("name", ["pd", "rps", "bos", "pennies", "unequal"])
def test_written_matches_read_back(tmp_path, name, rounds):
    unequal = cp.Game(np.arange(12).reshape(2, 2, 3), [["+up", "=down"], ["-1", "0.5", "@"]])
    game = unequal if name == "unequal" else cp.game(name)
    match = cp.play(cp.strategy("random"), cp.strategy("random"), game, rounds, seed=1)
    write_match(match, tmp_path / "log.csv")
    assert is_same_log(cp.read_log(tmp_path / "log.csv", game=game), match.log)
    log = cp.read_log(tmp_path / "log.csv")
    payoffs = log.game.payoffs[:, log.own[:rounds], log.other[:rounds]]
    assert np.allclose(payoffs.mean(axis=1), match.mean_payoffs)
    assert list(map(set, log.actions)) == list(map(set, game.actions))
