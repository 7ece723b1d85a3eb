import json
import os
import shlex
import sys
from contextlib import closing
from pathlib import Path
from textwrap import dedent

import numpy as np
import pytest
from support.machines import PD

import counterplay as cp
from counterplay.cli import strategy_specs

ALTERNATOR = cp.strategy("alternator")
TIT_FOR_TAT = """
    for line in sys.stdin:
        print(json.loads(line)["other"] or "C", flush=True)
"""


@pytest.fixture
def write_script(tmp_path):
    def write_file(body, name="bot.py"):
        path = tmp_path / name
        path.write_text("import json, os, subprocess, sys, time\n" + dedent(body))
        return path

    return write_file


def make_program(path, **options):
    return cp.Program([sys.executable, "-S", path], **options)


def test_a_program_plays_as_the_strategy_that_it_implements(write_script):
    bot = make_program(write_script(TIT_FOR_TAT))
    expected = cp.play(cp.strategy("random"), cp.strategy("tit-for-tat"), PD, 100, 0.2, seed=1)
    assert np.array_equal(
        cp.play(cp.strategy("random"), bot, PD, 100, 0.2, 1).moves, expected.moves
    )


def test_requests_are_from_the_programs_point_of_view(write_script, tmp_path):
    request_path = tmp_path / "requests.jsonl"
    body = f"""
        with open({str(request_path)!r}, "w") as file:
            for line in sys.stdin:
                file.write(line)
                print("Größe", flush=True)
    """
    game = cp.Game([[[1, 2, 3]], [[4, 5, 6]]], [["up"], ["a", "b", "größe"]])
    cp.play(
        cp.strategy("always-up"),
        make_program(write_script(body)),
        game,
        2,
        seed=0,
        tell_length=True,
    )
    first, second = map(json.loads, request_path.read_text().splitlines())  # It exited normally.
    assert second == {"round": 2, "own": "größe", "other": "up"}
    assert first["own"] is first["other"] is None
    assert (first["payoffs"], first["seat"], first["rounds"]) == ([[4], [5], [6]], 1, 2)
    assert first["stop"] == 0


@pytest.mark.parametrize("answer", [b"d\n", b" D \r\n", b'"D"\n', b"\xef\xbb\xbfD\n"])
def test_case_whitespace_json_and_bom_are_accepted(write_script, answer):
    bot = make_program(write_script(f"for line in sys.stdin: os.write(1, {answer!r})"))
    assert cp.play(bot, ALTERNATOR, PD, 3).moves[:, 0].tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("third_round_code", "message"),
    [
        ("print('maybe', flush=True)", "answered 'maybe', not C, D"),
        ("print(flush=True)", "answered ''"),
        ("print('[' * 10**6, flush=True)", r"answered '\[\["),
        ("sys.exit(7)", r"ended without answering \(status 7\)"),
    ],
)
def test_a_failure_names_its_round(write_script, third_round_code, message):
    body = f"""
        for line in sys.stdin:
            {third_round_code} if json.loads(line)["round"] == 3 else print("C", flush=True)
    """
    with pytest.raises(cp.PlayerError, match=f"bot failed in round 3: it {message}"):
        cp.play(make_program(write_script(body), name="bot"), ALTERNATOR, PD)


def test_a_timeout_kills_the_process_tree(write_script, tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    body = f"""
        subprocess.Popen(["sleep", "600"], stderr=open({str(pipe)!r}, "w"))
        input()
        print("C", flush=True)
        time.sleep(600)
    """
    player = make_program(write_script(body)).start(PD)
    with pipe.open() as reader:
        assert player.act() == 0
        player.observe(0, 0)
        player.timeout = 0.05
        with pytest.raises(cp.PlayerError, match=r"no answer in 0\.05 s"):
            player.act()
        player.close()
        assert reader.read() == ""  # EOF needs every writer to have exited.


def test_a_blocked_write_times_out(write_script):
    large_game = cp.Game(np.random.default_rng(0).random((2, 60, 60)))  # Overfills the pipe.
    bot = make_program(write_script("time.sleep(600)"), timeout=0.2)
    with pytest.raises(cp.PlayerError, match="no answer"):
        cp.play(bot, cp.strategy("random"), large_game)


EXTRA_OUTPUT_SCRIPTS = {
    "same write": "for line in sys.stdin: os.write(1, b'C\\nD\\n')",
    "separate writes": "for line in sys.stdin: print('C', flush=True); print('D', flush=True)",
    "delayed": """
        for line in sys.stdin:
            print("C", flush=True)
            time.sleep(0.05)
            print("D", flush=True)
    """,
    "before the first request": """
        print("D", flush=True)
        time.sleep(0.05)
        for line in sys.stdin:
            time.sleep(0.05)
            print("C", flush=True)
    """,
    "unflushed after the last round": TIT_FOR_TAT + "    print('D', end='')",
    "never reads": "print('C\\n' * 20_000, flush=True); time.sleep(600)",
}


@pytest.mark.parametrize("rounds", [1, 4])
@pytest.mark.parametrize("body", EXTRA_OUTPUT_SCRIPTS.values(), ids=EXTRA_OUTPUT_SCRIPTS)
def test_extra_output_is_a_player_error(write_script, body, rounds):
    with pytest.raises(cp.PlayerError, match=r"^bot failed .* more lines than it was asked for"):
        cp.play(make_program(write_script(body), name="bot"), ALTERNATOR, PD, rounds)


def test_an_extra_line_slower_than_the_exit_timeout_is_a_player_error(write_script):
    body = """
        for line in sys.stdin:
            for label in "CD":
                time.sleep(1.2)
                print(label, flush=True)
    """
    with pytest.raises(cp.PlayerError, match="after the last round: it printed more lines"):
        cp.play(make_program(write_script(body)), ALTERNATOR, PD, 1)


def test_extra_output_fails_a_probe_and_a_tournament(write_script):
    bot = make_program(write_script(EXTRA_OUTPUT_SCRIPTS["unflushed after the last round"]))
    with pytest.raises(cp.PlayerError, match="more lines"):
        cp.probe(bot, PD, 20, restarts=False)
    with pytest.raises(cp.PlayerError, match="more lines"):
        cp.tournament([bot, ALTERNATOR], PD, 3, 1, jobs=1)


def test_a_trailing_blank_line_is_ignored(write_script):
    bot = make_program(write_script(TIT_FOR_TAT + "    print()"))
    assert cp.play(bot, ALTERNATOR, PD, 3).moves[:, 0].tolist() == [0, 0, 1]


@pytest.fixture
def recorder(write_script, tmp_path):
    """A program, and a function that returns the first request of its latest match."""
    path = tmp_path / "request.json"
    body = f"""
        for index, line in enumerate(sys.stdin):
            if not index:
                with open({str(path)!r}, "w") as file:
                    file.write(line)
            print("C", flush=True)
    """
    return make_program(write_script(body)), lambda: json.loads(path.read_text())


@pytest.mark.parametrize("rounds", [None, 500])
def test_a_program_is_told_stop_and_not_the_drawn_length(recorder, rounds):
    bot, read_request = recorder
    cp.play(bot, ALTERNATOR, PD, rounds, seed=1, stop=0.1, tell_length=True)
    assert (read_request()["rounds"], read_request()["stop"]) == (rounds, 0.1)


def test_seats_with_the_same_seed_get_different_seeds(recorder):
    bot, read_request = recorder
    seeds = set()
    for seat in (0, 1):
        with closing(bot.start(PD, seat, seed=1)) as player:
            player.act()
        seeds.add(read_request()["seed"])
    assert len(seeds) == 2


def test_each_form_of_program_spec_runs(write_script, run, tmp_path):
    path = write_script(TIT_FOR_TAT, "my bot.py")
    executable = tmp_path / "bot"
    executable.write_text(f"#!{sys.executable}\n{path.read_text()}")
    executable.chmod(0o755)
    command = shlex.join([sys.executable, str(path), "--mode:a=1", "settings.json"])
    for spec in (path, executable, command, f"program:{command}"):
        result = run("play", spec, "always-D", "--game", "pd", "--rounds", 5, "--json")
        assert result["mean_payoffs"] == [0.8, 1.8]


def test_commands_bypass_the_shell_and_a_single_word_is_not_run(tmp_path):
    assert strategy_specs.parse_strategy("echo C; touch $HOME/x").command == (
        "echo",
        "C;",
        "touch",
        "$HOME/x",
    )
    with pytest.raises(cp.InputError, match="no strategy 'echo'"):
        strategy_specs.parse_strategy("echo")
    with pytest.raises(cp.InputError, match="no such executable"):
        strategy_specs.parse_strategy(f"program:{tmp_path / 'absent'}")


def test_the_chat_example_retries_and_reports_invalid_replies(write_script):
    body = f"""
        sys.path.append({str(Path(__file__).parents[2] / "examples")!r})
        from chat_player import serve

        replies = iter(["**C**", "Not C, I think.", "d.", *["I would rather\\nnot"] * 3])

        def generate_reply(messages):
            assert "If you play D and they play C, you get 5, they 0." in messages[0]["content"]
            assert len(messages) != 4 or "You played C and they played D" in messages[3]["content"]
            return next(replies)

        serve(generate_reply)
    """
    bot = make_program(write_script(body))
    defector = cp.strategy("always-D")
    assert cp.play(bot, defector, PD, 2).moves[:, 0].tolist() == [0, 1]
    with pytest.raises(cp.PlayerError, match=r"round 3.*I would rather"):
        cp.play(bot, defector, PD, 3)
