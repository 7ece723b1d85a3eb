"""The output rule, for every output option: `cli.outputs` and `cli.output_kinds`."""

import contextlib
import os
import shutil
import sqlite3
import sys
from pathlib import Path

import polars as pl
import pytest
from matplotlib.figure import Figure

import counterplay as cp
from counterplay.cli import main
from counterplay.files.writing import HEADER, format_header
from counterplay.reproduce import runner

PLAY = "play tit-for-tat random --game pd --rounds 60 --seed 1"
FIT = "fit input.csv --player tit-for-tat"
SHARES = "shares input.csv --strategies ALLD,TFT"
PROBE = "probe grudger --game pd --rounds 40"
TOURNAMENT = "tournament grim random --game pd --rounds 5 --repetitions 2"

# The command that writes each file, which is its last argument.
COMMANDS = {
    "play.csv": f"{PLAY} --log",
    "fit.json": f"{FIT} --out",
    "fit.html": f"{FIT} --report",
    "diagram.svg": f"{FIT} --diagram",
    "diagram.dot": f"{FIT} --diagram",
    "predictions.csv": "predict grim input.csv --out",
    "response.json": "respond grim --game pd --out",
    "agent.json": "train grim --game pd --out",
    "probe.json": f"{PROBE} --out",
    "shares.csv": f"{SHARES} --csv",
    "shares.tex": f"{SHARES} --latex",
    "posteriors.csv": f"{SHARES} --posteriors",
    "shares.html": f"{SHARES} --report",
    "population.json": f"{SHARES} --out",
    "summary.csv": "summarize input.csv --csv",
    "summary.tex": "summarize input.csv --latex",
    "summary.svg": "summarize input.csv --chart",
    "results.csv": f"{TOURNAMENT} --out",
    "results.parquet": f"{TOURNAMENT} --out",
    "tournament.csv": f"{TOURNAMENT} --log",
    "heat_map.png": f"{TOURNAMENT} --heat-map",
    "heat_map.svg": f"{TOURNAMENT} --heat-map",
    "heat_map.pdf": f"{TOURNAMENT} --heat-map",
}
FITTED_MODELS = {"fit.json", "probe.json", "population.json"}
SAME_KIND = {
    "fit.json": FITTED_MODELS,
    "probe.json": FITTED_MODELS,
    "diagram.svg": {"diagram.svg", "diagram.dot"},
    "diagram.dot": {"diagram.svg", "diagram.dot"},
    "results.csv": {"results.csv", "results.parquet"},
    "results.parquet": {"results.csv", "results.parquet"},
} | {
    f"heat_map.{suffix}": {"heat_map.png", "heat_map.svg", "heat_map.pdf"}
    for suffix in ("png", "svg", "pdf")
}
USER_FILES = {
    "own_log.csv": f"{HEADER}1,1,alice,bob,C,D,0,5\n1,2,alice,bob,D,D,1,1\n",
    "own_matches.csv": f"{HEADER}1,1,alice,bob,C,D,0,5\n2,1,alice,bob,D,D,1,1\n",
    "annotated.csv": "match,player,seat,round,move,state,p_C,p_D,comment\n1,a,0,1,C,0,1,0,odd\n",
    "own_log.json": '[{"round": 1, "move1": "C", "move2": "D"}]',
    "own.html": "<!doctype html>\n<h1>Strategy shares</h1><p>Strategy report</p>",
    "own.dot": "digraph machine {\na -> b\n}\n",
    "own.tex": "\\begin{tabular}{lc}\nlog-likelihood & 1 \\\\\n\\bottomrule\n\\end{tabular}\n",
    "bot.py": "while True:\n    input()\n    print('C', flush=True)\n",
}


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    """A directory with one output of every kind, and users' files that resemble them."""
    directory = tmp_path_factory.mktemp("samples")
    with contextlib.chdir(directory):
        assert main([*PLAY.split(), "--log", "input.csv"]) == 0
        for name, command in COMMANDS.items():
            assert main([*command.split(), name]) == 0
        for name, text in USER_FILES.items():
            Path(name).write_text(text)
        for suffix in ("png", "svg", "pdf"):
            Figure().savefig(f"own.{suffix}")
        pl.read_csv("own_log.csv").write_parquet("own.parquet")
        cp.Machine.deterministic([0, 1], [[0, 1], [0, 1]]).save("own_machine.json")
        Path("concatenated.csv").write_bytes(Path("play.csv").read_bytes() * 2)
    return directory


@pytest.fixture(autouse=True)
def working_directory(samples, tmp_path, monkeypatch):
    shutil.copytree(samples, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def read_directory():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


def assert_refused(run, command, message):
    """Assert that `command` exits with status 2 and `message`, and changes no file."""
    expected = read_directory()
    assert message in run(*command.split(), status=2)
    assert read_directory() == expected


@pytest.mark.parametrize("name", COMMANDS)
def test_rerun_replaces_its_own_output(run, name):
    os.utime(name, (0, 0))
    run(*COMMANDS[name].split(), name)
    assert os.path.getmtime(name) > 0


@pytest.mark.parametrize("name", COMMANDS)
def test_every_file_of_another_kind_is_refused(run, samples, name):
    excluded = SAME_KIND.get(name, {name}) | ({"input.csv"} if name == "play.csv" else set())
    for source in samples.iterdir():
        if source.name not in excluded:
            shutil.copyfile(source, name)
            assert_refused(run, f"{COMMANDS[name]} {name}", "--force")


@pytest.mark.parametrize("name", COMMANDS)
def test_force_replaces_a_file_of_another_kind(run, name):
    shutil.copyfile("bot.py", name)
    run(*COMMANDS[name].split(), name, "--force")
    assert Path(name).read_bytes() != Path("bot.py").read_bytes()


def test_model_file_of_version_1_is_replaced(run):
    path = Path("fit.json")
    current = path.read_bytes()
    path.write_bytes(current.replace(b'"version":2,', b'"version":1,'))
    assert path.read_bytes() != current
    run(*COMMANDS["fit.json"].split(), "fit.json")
    assert path.read_bytes() == current


def test_empty_file_is_replaced(run):
    Path("empty.csv").touch()
    run(*PLAY.split(), "--log", "empty.csv")
    assert cp.read_log("empty.csv").n_matches == 1


def test_error_lists_every_file_that_force_would_replace(run):
    message = run(*SHARES.split(), "--csv", "own_log.csv", "--latex", "own.tex", status=2)
    assert "own_log.csv exists" in message
    assert "own.tex exists" in message


def test_logs_of_other_players_are_replaced(run):
    run("play", "grim", "alternator", "--game=pd", "--log=play.csv")
    run("tournament", "grim", "alternator", "--game=pd", "--log=tournament.csv")
    assert "alternator" in cp.read_log("play.csv").players
    assert "alternator" in cp.read_log("tournament.csv").players


@pytest.mark.parametrize(
    ("name", "header"),
    [(f"{name}.csv", format_header(2, False, name)) for name in ("play", "tournament")],
)
def test_log_with_the_plain_header_is_replaced_only_for_the_same_players(run, name, header):
    original = Path(name).read_bytes()
    Path(name).write_bytes(original.replace(header.encode(), HEADER.encode()))
    assert_refused(run, f"{COMMANDS[name].replace('random', 'alternator')} {name}", "--force")
    run(*COMMANDS[name].split(), name)
    assert Path(name).read_bytes() == original


def test_per_player_files_are_checked_before_any_is_written(run):
    shutil.copyfile("own_log.json", "model-random.json")
    assert_refused(run, "fit input.csv --out model.json", "model-random.json exists")


@pytest.mark.parametrize(
    "command",
    [
        "fit input.csv --report input.csv",
        "predict fit.json input.csv --out fit.json",
        "respond response.json --out response.json",
        "shares input.csv --strategies fit.json,ALLD --out fit.json",
        "summarize input.csv --csv input.csv",
        "train agent.json --game pd --out agent.json",
        "play bot.py grim --game pd --log bot.py",
        "play program:./bot.py grim --game pd --log bot.py",
        "probe bot.py --game pd --log bot.py",
        "tournament grim --against bot.py --game pd --log bot.py",
    ],
)
def test_input_is_refused_even_with_force(run, command):
    Path("bot.py").chmod(0o755)
    assert_refused(run, f"{command} --force", "is an input")


def test_module_and_program_arguments_are_inputs(run, tmp_path, monkeypatch):
    Path("input_module.py").write_text("def act(own, other):\n    return 0\n")
    monkeypatch.syspath_prepend(tmp_path)
    command = "play input_module:act grim --game pd --log input_module.py --force"
    assert_refused(run, command, "is an input")
    arguments = "play", f"'{sys.executable}' bot.py", "grim", "--game=pd", "--log=bot.py", "--force"
    assert "is an input" in run(*arguments, status=2)


def test_links_stand_for_their_targets(run):
    Path("to_input.csv").symlink_to("input.csv")
    Path("hard_link.csv").hardlink_to("input.csv")
    Path("to_user_file.csv").symlink_to("own_log.csv")
    Path("to_output.csv").symlink_to("play.csv")
    Path("dangling.csv").symlink_to("absent/log.csv")
    assert_refused(run, "predict grim input.csv --out to_input.csv --force", "is an input")
    assert_refused(run, "predict grim input.csv --out hard_link.csv --force", "is an input")
    assert_refused(run, f"{PLAY} --log to_user_file.csv", "--force")
    assert_refused(run, f"{PLAY} --log dangling.csv", "no directory")
    run("play", "grim", "grim", "--game=pd", "--log=to_output.csv")
    assert Path("to_output.csv").is_symlink()
    assert "grim" in Path("play.csv").read_text()


@pytest.mark.parametrize(
    "command",
    [
        f"{SHARES} --csv new.csv --posteriors new.csv",
        f"{SHARES} --csv new.csv --posteriors NEW.csv",
        f"{TOURNAMENT} --out q.csv --log q.csv.progress",
    ],
)
def test_two_outputs_with_one_name_are_refused_even_with_force(run, command):
    assert_refused(run, f"{command} --force", "Two outputs")


def test_read_only_file_is_refused_even_with_force(run, monkeypatch):
    # The permission bits do not apply to the superuser.
    monkeypatch.setattr(os, "access", lambda path, mode, **options: Path(path).name != "play.csv")
    assert_refused(run, f"{PLAY} --log play.csv --force", "read-only")


def test_foreign_file_at_the_checkpoint_path_requires_force(run):
    shutil.copyfile("tournament.csv", "a.csv.progress")
    with contextlib.closing(sqlite3.connect("b.csv.progress")) as database:
        database.execute("CREATE TABLE notes (text)")
    for name in ("a.csv", "b.csv"):
        assert_refused(run, f"{TOURNAMENT} --out {name}", "--force")
        run(*TOURNAMENT.split(), "--out", name, "--force")
        assert Path(name).read_bytes() == Path("results.csv").read_bytes()


def test_probe_log_requires_resume_or_force(run):
    assert_refused(run, f"{PROBE} --log probe.csv", "--resume")
    assert_refused(run, f"{PROBE} --log own_log.csv", "--force")
    assert_refused(run, f"{PROBE} --log own_log.csv --resume --force", "Cannot resume")
    assert_refused(run, "probe grudger --game rps --log own_log.csv --force", "Cannot play")
    names = read_directory().keys()
    run(*PROBE.split(), "--log", "own_log.csv", "--force")
    assert Path("own_log.csv").read_bytes() == Path("probe.csv").read_bytes()
    assert read_directory().keys() == names


def test_reproduce_replaces_only_its_own_files(run, monkeypatch):
    monkeypatch.setattr(runner, "_EXPERIMENTS", [])
    Path("claims.md").write_text("My own claims\n")
    assert_refused(run, "reproduce .", "claims.md exists")
    run("reproduce", ".", "--force")
    run("reproduce", ".")
    shutil.copyfile("own.svg", "figure-01.svg")
    assert_refused(run, "reproduce .", "figure-01.svg exists")
