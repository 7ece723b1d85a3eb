"""The `train` command."""

import glob
import os
import re
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import counterplay as cp
from counterplay.adapters import DEFAULT_TIMEOUT
from counterplay.cli.log_options import LogOptions, format_log_summary
from counterplay.cli.outputs import Output, validate_outputs
from counterplay.cli.terminal import print_json, print_output, show_progress
from counterplay.utils.text_format import format_count, format_list

_DEFAULT_LOG_OPTIONS = LogOptions()
# Not .json, which denotes a model file here.
_LOG_SUFFIX = re.compile(r"\.(csv|tsv|txt|xlsx?|parquet|dta|jsonl|gz|rda|rds|arrow|feather)\Z")


def run_train(
    *opponents: str,
    out: Path,
    game: str | None = None,
    log: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    player: str | None = None,
    noise: Annotated[list[float] | None, Parameter(consume_multiple=True)] = None,
    seat: int | None = None,
    seed: int = 0,
    timeout: float = DEFAULT_TIMEOUT,
    force: bool = False,
    json: bool = False,
    reading: LogOptions = _DEFAULT_LOG_OPTIONS,
) -> None:
    """An adaptive agent prepared for a population.

    Args:
        opponents: Strategies as for play, axelrod:all, model files, or logs of their play.
        out: The JSON file for the agent, which play and tournament accept as a strategy.
        game: A name such as pd, or a TOML file. By default, the game of the log or of a model.
        log: Logs whose names alone do not show that they are logs, such as JSON ones.
        player: The one player of the log to prepare for. By default, all of them.
        noise: The levels of noise to plan for; 0 by default.
        seat: The agent's seat. By default both, if they differ.
        seed: The same seed gives the same agent.
        timeout: The seconds that a program may take for one move.
        force: Replace existing files that are not earlier outputs of the same kind.
        json: Print one JSON document.
    """
    from counterplay.cli import strategy_specs
    from counterplay.cli.output_kinds import AGENT

    logs = [*(log or ()), *filter(_is_log, opponents)]
    specs = [spec for spec in opponents if not _is_log(spec)]
    if bool(logs) == bool(specs):
        raise cp.InputError(
            "Name either some strategies or some logs, as in: "
            "train grim tit-for-tat --game pd --out agent.json"
        )
    if specs and (player or reading != _DEFAULT_LOG_OPTIONS):
        raise cp.InputError("--player and the reading options apply to logs only")
    if out.suffix.lower() != ".json":
        raise cp.InputError(f"--out must end in .json, or other commands could not load {out}")
    inputs = reading.list_files(logs) if logs else strategy_specs.list_input_paths(*specs)
    validate_outputs([Output(out, AGENT)], [*inputs, game], force)
    noise_levels = noise or [0.0]
    with show_progress():
        if logs:
            training_log = reading.read_log(logs, game).select(player)
            resolved_game = training_log.game or strategy_specs.resolve_game(game)
            agent = cp.train(training_log, resolved_game, noise_levels, seed, seat=seat)
            opponent_count = len(training_log.players)
        else:
            (roster,), resolved_game = strategy_specs.parse_rosters([specs], game, timeout)
            agent = cp.train(list(roster.values()), resolved_game, noise_levels, seed, seat=seat)
            opponent_count = len(roster)
    agent.save(out)
    state_count = sum(prior.types.n_states for prior in agent.priors)
    if json:
        print_json(
            {
                "opponents": opponent_count,
                "n_states": state_count,
                "noise": noise_levels,
                "out": str(out),
            }
        )
        return
    if logs:
        print_output(*format_log_summary(training_log), "")
    print_output(
        f"Trained for {format_count(opponent_count, 'opponent')} "
        f"({format_count(state_count, 'state')}) in {resolved_game.name}, "
        f"at noise {format_list(f'{level:g}' for level in noise_levels)}",
        f"Saved as {out}, which play and tournament accept as a strategy",
    )


def _is_log(spec: str) -> bool:
    """Return whether `spec` names logs. With a space it may be a command, as in "bot rules.txt"."""
    if not _LOG_SUFFIX.search(spec.lower()):
        return False
    return " " not in spec or os.path.exists(spec) or bool(glob.glob(spec))
