import ntpath
from types import SimpleNamespace

import pytest

import counterplay as cp
from counterplay.cli import strategy_specs
from counterplay.cli.strategy_specs import SpecKind, classify_spec

WINDOWS_FILES = {
    r"C:\bots\bot.py": SpecKind.PYTHON_SCRIPT,
    r"C:\bots\BOT.PY": SpecKind.PYTHON_SCRIPT,
    "C:bot.py": SpecKind.PYTHON_SCRIPT,
    r"C:\Program Files\bot.exe": SpecKind.EXECUTABLE,
    r".\bot.exe": SpecKind.EXECUTABLE,
    "C:bot.exe": SpecKind.EXECUTABLE,
    r"\\server\share\bot.exe": SpecKind.EXECUTABLE,
    r".\model.json": SpecKind.MODEL_FILE,
    "D:noise=0.1.json": SpecKind.MODEL_FILE,
    "bot.exe": SpecKind.NAME,  # a single word is never run
}
OTHER_SPECS = {
    r"C:\models\absent.json": SpecKind.MODEL_FILE,
    r'"C:\Program Files\node.exe" bot.js': SpecKind.COMMAND,
    "m:player": SpecKind.PYTHON_OBJECT,
    "random:p=0.5": SpecKind.NAME_WITH_OPTIONS,
    "guarded:random": SpecKind.NAME,
}


@pytest.mark.parametrize(("spec", "expected"), (WINDOWS_FILES | OTHER_SPECS).items())
def test_specs_are_classified_under_windows_path_rules(monkeypatch, spec, expected):
    windows_path = SimpleNamespace(isfile=WINDOWS_FILES.__contains__, dirname=ntpath.dirname)
    monkeypatch.setattr(strategy_specs, "os", SimpleNamespace(path=windows_path))
    assert classify_spec(spec) is expected


def test_roster_takes_the_game_from_a_model_in_another_list(tmp_path):
    path = tmp_path / "reply.json"
    cp.best_response(cp.strategy("grim"), cp.game("chicken")).strategy.save(path)
    rosters, game = strategy_specs.parse_rosters([["grim", "random:p=1"], [str(path)]], None, 1.0)
    assert [list(roster) for roster in rosters] == [["grim", "random:p=1"], ["reply"]]
    assert game.actions == cp.game("chicken").actions


@pytest.mark.peer
def test_axelrod_pool_omits_and_reports_incompatible_strategies(capsys):
    from counterplay.adapters import axelrod

    (roster,), game = strategy_specs.parse_rosters([["axelrod:all"]], "stag-hunt", 1.0)
    compatible, incompatible = axelrod.partition_strategies(game)
    note = " ".join(capsys.readouterr().err.split())
    assert incompatible
    assert len(roster) == len(compatible)
    assert all(f"{name} {reason}" in note for name, reason in incompatible.items())


def test_respond_plays_the_monitored_response_in_the_game_of_its_model(run, tmp_path):
    path = tmp_path / "model.json"
    model = cp.strategy("tit-for-2-tat").to_machine(cp.game("pd").get_view(0)).to_fixed()
    model.save(path)
    match = run("play", "tit-for-2-tat", f"respond:{path}", "--json")
    assert match["players"][1] == "respond:model"
    assert match["mean_payoffs"][1] == 4
    assert run("play", f"respond:{path}", "tit-for-tat", "--json")["mean_payoffs"][0] > 2.9
    assert "input" in run("play", f"respond:{path}", "grim", "--log", path, "--force", status=2)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("respond:q-learning", "model"),
        ("respond:respond:grim", "followed by a model"),
        ("machine:outputs=[0]", "two lists"),
        ("machine:outputs=[2],transitions=[0]", "outputs"),
        ("machine:outputs=[0],transitions=[[0,1]]", "transitions"),
        ("machine:outputs=[0],transitions=[[0,0,0]]", "do not fit"),
    ],
)
def test_invalid_derived_strategies_exit_with_2(run, spec, message):
    assert message in run("play", spec, "grim", "--game", "pd", status=2)
