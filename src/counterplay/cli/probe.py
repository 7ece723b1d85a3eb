"""The `probe` command."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING
from uuid import uuid4

import counterplay as cp
from counterplay.adapters import DEFAULT_TIMEOUT
from counterplay.cli.outputs import Output, is_nonempty_file, validate_outputs
from counterplay.cli.terminal import print_json, print_output, print_warning, show_progress
from counterplay.utils.atomic_write import translate_write_errors
from counterplay.utils.text_format import format_count

if TYPE_CHECKING:
    from counterplay.active_learning.result import Probe


def run_probe(
    player: str,
    /,
    *,
    game: str | None = None,
    rounds: int = 500,
    no_restarts: bool = False,
    noise: float = 0.0,
    seat: int = 1,
    others: list[str] | None = None,
    prober_seat: int | None = None,
    horizon: int | None = None,
    seed: int = 0,
    name: str | None = None,
    experiment: str | None = None,
    log: Path | None = None,
    resume: bool = False,
    out: Path | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    force: bool = False,
    json: bool = False,
) -> None:
    """Experiments on a live player, then its model.

    Args:
        player: A name, name:option=value, a model file, module:object or a program.
        game: A name such as pd, a TOML file or a model file. By default, a fitted model's game.
        rounds: The maximum number of rounds. The probe stops sooner if the model is settled.
        no_restarts: Play a single match.
        noise: The probability that a move is replaced by a different one.
        seat: The player's seat.
        others: With more than two seats, the fixed strategy of a remaining seat. Give it once for
            each in seat order, or once for all. By default they play at random.
        prober_seat: The seat whose moves the probe chooses. By default, the first other one.
        horizon: The longest run of one move to test, and the length of a best-response test; 30 by
            default.
        seed: The same seed repeats the same experiments.
        name: The player's name in the log and the output.
        experiment: A strategy that plays first, for 200 rounds or half of --rounds.
        log: The CSV file that receives each round as it is played. By default a new probe.csv.
        resume: Continue the run in --log, whose rounds count towards --rounds.
        out: Save the model to this file.
        timeout: The seconds that a program may take for one move.
        force: Replace an existing --log, and an --out that is not a fitted model.
        json: Print one JSON document.
    """
    from counterplay.active_learning.experiment import MAX_EXPERIMENT_ROUNDS
    from counterplay.active_learning.learner import MAX_BUDGET
    from counterplay.analysis.probe_command import format_probe_command
    from counterplay.cli import strategy_specs
    from counterplay.cli.format_response import format_response, serialize_response
    from counterplay.cli.output_kinds import FITTED_MODEL

    if log is None and not resume:
        log = _find_unused_log_path()
    inputs = [
        *strategy_specs.list_input_paths(*filter(None, [player, experiment, *(others or [])])),
        game,
    ]
    validate_outputs([Output(log, None), Output(out, FITTED_MODEL)], inputs, force)
    # A live player's rounds may be costly and unrepeatable, so an earlier log is protected too.
    if log and is_nonempty_file(log) and not (resume or force):
        raise cp.InputError(
            f"{log} already exists. Continue that run with --resume, choose another name, "
            "or add --force to replace it"
        )
    with show_progress():
        strategy = strategy_specs.parse_strategy(player, timeout)
        opening = strategy_specs.parse_strategy(experiment, timeout) if experiment else None
        fixed = [strategy_specs.parse_strategy(spec, timeout) for spec in others or []]
        resolved_game = strategy_specs.resolve_game(game, strategy, opening)
        with nullcontext() if resume or log is None else _replace_once_written(log):
            try:
                result = cp.probe(
                    strategy,
                    resolved_game,
                    rounds,
                    not no_restarts,
                    noise,
                    seed,
                    seat=seat,
                    others=fixed or None,
                    prober_seat=prober_seat,
                    horizon=horizon,
                    log=log,
                    resume=resume,
                    name=name,
                    experiment=opening,
                )
            except KeyboardInterrupt, cp.PlayerError:
                if log and is_nonempty_file(log):
                    print_warning(
                        f"The rounds so far are in {log}. To go on, add: --log {log} --resume"
                    )
                raise
        # In a general game a response needs a model of every seat, so it is left to `respond`.
        response = None
        if resolved_game.is_matrix_game:
            response = cp.best_response(result.model, resolved_game, 1 - seat)
        command = None
        if response and not response.is_supported:
            budget = min(result.log.n_moves + 2 * MAX_EXPERIMENT_ROUNDS, MAX_BUDGET)
            options = [f"--rounds={budget}", f"--log={log}", "--resume"]
            if name:
                options.append(f"--name={name}")
            if noise:
                options.append(f"--noise={noise}")
            if no_restarts:
                options.append("--no-restarts")
            if timeout != DEFAULT_TIMEOUT:
                options.append(f"--timeout={timeout}")
            command = format_probe_command(response, game, player, options)
    if out:
        result.model.save(out)
    if json:
        print_json(
            {
                "player": result.log.players[0],
                "seat": seat,
                "rounds": result.rounds,
                "matches": result.log.n_matches,
                "settled": result.settled,
                "n_states": result.model.n_states,
                "name": result.model.name,
                "description": result.model.description,
                "not_ruled_out": result.not_ruled_out,
                "left_for_good": result.left_for_good,
                "experiment": result.experiment._asdict() if result.experiment else None,
                "best_response": serialize_response(response, command) if response else None,
                "log": str(log),
            }
        )
    else:
        response_lines = format_response(response, command) if response else []
        print_output(*_format_result(result, log), *response_lines)


def _format_result(result: Probe, log_path: Path | None) -> Iterator[str]:
    from counterplay.cli.format_model import format_machine

    state_count = format_count(result.model.n_states, "state")
    title = result.model.name or result.model.description or "a machine"
    yield f"{result.log.players[0]}: {title}, {state_count}"
    yield from format_machine(result.model)
    status = "Settled" if result.settled else "Not settled"
    round_count = format_count(result.rounds, "round")
    match_count = format_count(result.log.n_matches, "match", "matches")
    yield f"{status} after {round_count} in {match_count}, saved in {log_path}."
    if result.experiment:
        length = format_count(result.experiment.rounds, "round")
        yield f"The experiment earned {result.experiment.mean_payoff:.3g} a round, in {length}."
    if result.left_for_good:
        noun = "state" if len(result.left_for_good) == 1 else "states"
        yield f"Left for good: {noun} {', '.join(map(str, result.left_for_good))}."
    yield "Not ruled out:"
    yield from (f"  {alternative}" for alternative in result.not_ruled_out)


def _find_unused_log_path() -> Path:
    names = chain(["probe.csv"], (f"probe-{number}.csv" for number in count(2)))
    return Path(next(name for name in names if not os.path.lexists(name)))


@contextmanager
def _replace_once_written(path: Path) -> Iterator[None]:
    """Rename an existing file for the block, and restore it unless the block writes a new one."""
    if not is_nonempty_file(path):
        yield
        return
    target = path.resolve()
    backup_path = target.with_name(f"{target.name}.{uuid4().hex[:8]}.old")
    with translate_write_errors(path):
        target.rename(backup_path)
    try:
        yield
    finally:
        if is_nonempty_file(target):
            backup_path.unlink()
        else:
            backup_path.replace(target)
