"""Whatever is typed or saved, each parser gives something that works, or an InputError."""

import json
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.machines import PD

import counterplay as cp
from counterplay import catalog
from counterplay.cli import strategy_specs

SAVED_MODELS = sorted(Path(__file__).parent.glob("files/saved/*/*.json"))
RANDOM = cp.strategy("random")
TIMEOUT_SECONDS = 60
"""Long enough for compilation. It catches unbounded work, and does not measure speed."""

NUMBERS = ["0", "1", "2", "-1", "0.5", ".1", "1e-300", "1e308", "nan", "inf", "9" * 11, "9" * 30]
NON_NUMBERS = ["", " ", "true", "none", "null", "[]", "[1,2]", '{"a":1}', '"', "é", "\0", "²"]
EDGE_CASES = [*NUMBERS, *NON_NUMBERS]
edge_cases = st.sampled_from(EDGE_CASES)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


@contextmanager
def allow_only_input_errors():
    start_time = time.process_time()
    with suppress(cp.InputError):
        yield
    assert time.process_time() - start_time < TIMEOUT_SECONDS


def check_match(strategy, game=PD):
    match = cp.play(strategy, RANDOM, game, 30, noise=0.1, seed=0)
    assert (match.moves < game.payoffs.shape[1:]).all()
    assert np.isfinite(match.mean_payoffs).all()


def generate_settings(keys, values):
    pairs = st.lists(st.tuples(st.sampled_from(keys), values).map("=".join), max_size=3)
    return pairs.map(",".join)


@given(
    st.sampled_from(["pd", "PD ", "chicken", "rps", "", "x" * 300]),
    generate_settings("RSTPq", edge_cases),
)
def test_game_specifications(name, settings):
    with allow_only_input_errors():
        check_match(RANDOM, cp.game(f"{name}:{settings}"))


def generate_nested_lists(leaves):
    return st.recursive(
        leaves, lambda inner: st.lists(inner, max_size=3).map(format_array), max_leaves=12
    )


def format_array(items):
    return f"[{', '.join(items)}]"


def generate_matrices(rows, columns):
    row = st.lists(st.sampled_from(NUMBERS), min_size=columns, max_size=columns).map(format_array)
    return st.lists(row, min_size=rows, max_size=rows).map(format_array)


@given(
    generate_nested_lists(edge_cases)
    | generate_matrices(2, 2)
    | st.lists(generate_matrices(2, 3), max_size=3).map(format_array),
    st.none()
    | generate_nested_lists(st.sampled_from(['"a"', '"A"', '"b"', '"c"', '""', '" "', "1"])),
)
def test_game_files(directory, payoffs, actions):
    path = directory / "game.toml"
    actions_line = f"actions = {actions}" if actions else ""
    path.write_text(f"payoffs = {payoffs}\n{actions_line}", "utf-8")
    with allow_only_input_errors():
        game = cp.game(path)
        check_match(cp.strategy("beat-last"), game)
        assert np.isfinite(cp.security(game).value)


OPTIONS = {
    "q-learning": "alpha gamma epsilon temperature memory initial",
    "hyper-q": "alpha recency grid",
    "lcm": "memory features horizon optimism known select guard",
    "lcm-published": "memory epsilon delta horizon threshold restarts stability",
    "closed-loop": "method test window epsilon discount",
    "adaptive": "guard priors settings name",
    "guarded:random": "margin slack p",
    "belief-free": "cd dc side",
    "weak-teammate": "q",
    "tit-for-2-tat": "n",
}
FEATURES = ["joint-1", "own-64", "own-0", "own-count-9999", "other-streak-²", "joint-" + "9" * 5000]


@st.composite
def draw_specification(draw):
    name = draw(st.sampled_from([*OPTIONS, *catalog.list_strategy_names()]))
    keys = OPTIONS.get(name, "x").split()
    name = name.replace("<name>", "grim")
    for placeholder in ("<action>", "<n>"):
        name = name.replace(placeholder, draw(edge_cases))
    settings = draw(generate_settings(keys, edge_cases | st.sampled_from(FEATURES)))
    wrappers = "guarded:" * draw(st.sampled_from([0, 0, 0, 2000]))
    return f"{wrappers}{name}:{settings}" if settings else f"{wrappers}{name}"


@pytest.mark.filterwarnings("ignore:lcm-published")
@given(draw_specification().filter(lambda spec: "axelrod" not in spec and "roshambo" not in spec))
def test_strategy_specifications(spec):
    with allow_only_input_errors():
        check_match(strategy_specs.parse_strategy(spec))


EDITS = [None, True, -1, 0, 1, 2, 0.5, 1e308, 10**30, "", "C", "grim", [], [0], [[0.5, 0.5]], {}]


def mutate_document(value, data):
    """Return the JSON `value` with one part replaced, removed or repeated."""
    is_leaf = not isinstance(value, list | dict) or not value
    if is_leaf or data.draw(st.sampled_from([False] * 11 + [True])):
        return data.draw(st.sampled_from(EDITS))
    copy = value.copy()
    key = data.draw(st.sampled_from(range(len(value)) if isinstance(value, list) else list(value)))
    change = data.draw(st.sampled_from(["descend"] * 8 + ["repeat", "remove"]))
    if change == "remove":
        del copy[key]
    elif change == "repeat" and isinstance(copy, list):
        copy.append(copy[key])
    else:
        copy[key] = mutate_document(value[key], data)
    return copy


@pytest.mark.parametrize("original", SAVED_MODELS, ids=lambda path: path.stem)
@given(data=st.data())
def test_model_files(directory, original, data):
    document = json.loads(original.read_text("utf-8"))
    document["model"] = mutate_document(document["model"], data)
    path = directory / "model.json"
    path.write_text(json.dumps(document), "utf-8")
    game = getattr(cp.load(original), "game", None) or PD
    with allow_only_input_errors():
        model = cp.load(path)
        check_match(model, game)
        if isinstance(model, cp.Model):
            model.to_dot()
            cp.best_response(model, game)
            log = cp.play(RANDOM, RANDOM, game, 9, seed=0).log
            assert np.allclose(model.predict(log).sum(axis=1), 1)


LAYOUTS = {
    "rounds": "match,round,player1,player2,move1,move2,payoff1,payoff2|"
    "1,1,a,b,C,C,3,3|1,2,a,b,C,D,0,5|1,3,a,b,D,D,1,1|2,1,b,a,D,C,5,0|2,2,b,a,C,C,3,3",
    "players": "session,group,period,subject,role,choice,profit|"
    "s,1,1,1,1,0,3|s,1,1,2,2,0,3|s,1,2,1,1,1,5|s,1,2,2,2,0,0|s,2,1,3,1,1,1|s,2,1,4,2,1,1",
    "recalled": "id,supergame,period,choice,last_other|7,1,1,c,|7,1,2,d,d|7,1,3,d,c|8,1,1,c,",
    "sequences": "player,opponent,moves,opponent_moves|a,b,CCDC,CDDC|b,c,DDCC,CCCD",
    "prices": "round,price1,price2,profit1|1,1.5,1.6,2|2,1.4,1.6,3|3,1.6,1.2,0|4,1.5,1.5,2",
    "otree": "participant.id_in_session,pd.1.player.choice,pd.1.group.id_in_subsession,"
    "pd.1.subsession.round_number,pd.2.player.choice,pd.2.group.id_in_subsession,"
    "pd.2.subsession.round_number|1,C,1,1,D,1,2|2,D,1,1,D,1,2",
    "strangers": "round,player,opponent,move,opponent_move|"
    "1,a,b,C,D|1,c,d,D,D|2,a,c,D,C|2,b,d,C,C|3,a,d,C,C|3,b,c,D,C|4,a,b,D,D|4,c,d,C,D",
    "ztree": "s,1,subjects,Period,Subject,Group,Choice|s,1,subjects,1,1,1,0|s,1,subjects,1,2,1,1",
}
CELLS = [*EDGE_CASES, "C", "d", "a", "round", "move1", "player", "CD", "[C D]", "Total", "#", "=1"]
READ_OPTIONS = [
    {},
    {"bins": 2},
    {"game": "pd"},
    {"where": "round=1..2"},
    {"where": "choice!=0", "skip_conflicts": True},
    {"matching": "strangers"},
    {"matching": "interleaved", "costs": True},
    {"labels": "C=0,D=1"},
    {"actions": "choice"},
    {"match": "group", "players": "subject"},
]


def check_reading(path, options):
    with allow_only_input_errors():
        try:
            log = cp.read_log(path, **options)
        except cp.InputError as error:
            if "could not be assigned to exactly one round" in str(error):
                pytest.fail(f"a stage lost a row: {error}")
            raise
        assert log.n_moves == len(log.other) > 0


@pytest.mark.parametrize("layout", LAYOUTS)
@given(data=st.data())
def test_tables(directory, layout, data):
    rows = [line.split(",") for line in LAYOUTS[layout].split("|")]
    for _ in range(data.draw(st.integers(1, 3))):
        row = data.draw(st.integers(0, len(rows) - 1))
        column = data.draw(st.integers(0, len(rows[0]) - 1))
        change = data.draw(st.sampled_from(["cell", "column", "drop", "copy"]))
        if change == "drop" and len(rows) > 1:
            del rows[row]
        elif change == "copy":
            rows.append(rows[row].copy())
        else:
            value = data.draw(st.sampled_from(CELLS))
            for cells in [rows[row]] if change == "cell" else rows[1:]:
                cells[column] = value
    separator = data.draw(st.sampled_from(",;\t"))
    path = directory / "log.csv"
    path.write_text("\n".join(map(separator.join, rows)), "utf-8")
    check_reading(path, data.draw(st.just({}) | st.sampled_from(READ_OPTIONS)))


DOCUMENTS = [
    [{"round": t, "move1": "C", "move2": "CD"[t % 2]} for t in range(3)],
    {"players": ["a", "b"], "rounds": [{"actions": ["C", "D"], "payoffs": [0, 5]}] * 3},
    {"columns": ["move1", "move2"], "data": [["C", "D"], ["D", "D"]]},
    {"move1": {"0": "C", "1": "D"}, "move2": {"0": "C", "1": "C"}},
    [["C", "C", "D"], ["D", "C", "C"]],
]


@given(st.sampled_from(DOCUMENTS), st.sampled_from(READ_OPTIONS), st.data())
def test_documents(directory, document, options, data):
    path = directory / "log.json"
    path.write_text(json.dumps(mutate_document(document, data)), "utf-8")
    check_reading(path, options)


@given(
    st.sampled_from(["csv", "json", "csv.gz", "parquet", "xlsx", "arrow"]),
    st.sampled_from(
        [
            b"",
            b"\xff\xfe",
            b"PK\x03\x04",
            b"PAR1\x15",
            b"ARROW1\0\0",
            b"\xff" * 4,
            b"\x1f\x8b\x08\0\0\0\0\0\0\0",
        ]
    ),
    st.binary(max_size=40),
)
def test_bytes(directory, suffix, signature, rest):
    path = directory / f"log.{suffix}"
    path.write_bytes(signature + rest)
    check_reading(path, {})
