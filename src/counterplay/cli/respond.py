"""The `respond` command."""

from pathlib import Path

import counterplay as cp
from counterplay.cli.outputs import Output, validate_outputs
from counterplay.cli.terminal import print_json, print_output, print_warning


def run_respond(
    model: str,
    /,
    *more_models: str,
    game: str | None = None,
    seat: int | None = None,
    discount: float = 0.95,
    noise: float = 0.0,
    out: Path | None = None,
    untested: bool = False,
    force: bool = False,
    json: bool = False,
) -> None:
    """The best response to a model, its value, and whether the fitted log supports it.

    Args:
        model: A model file, or the name of a machine such as tit-for-2-tat.
        more_models: With more than two seats, the models of the further seats in order. Without
            them, the first model stands for every other seat.
        game: A name such as pd, or a TOML file. By default, the game that the model was fitted in.
        seat: The responder's seat. By default, the first to which no model was fitted.
        discount: The weight of the next round. 1 asks for the best long-run mean.
        noise: The probability that a move is replaced by a different one.
        out: Save the best supported response as a model file, which can play.
        untested: Make --out save the model's optimum, even if the log does not support it.
        force: Replace existing files that are not earlier outputs of the same kind.
        json: Print one JSON document.
    """
    from counterplay.analysis.probe_command import format_group_commands, format_probe_command
    from counterplay.cli import format_model, strategy_specs
    from counterplay.cli.format_response import format_response, serialize_response
    from counterplay.cli.output_kinds import BEST_RESPONSE

    specs = (model, *more_models)
    inputs = [*strategy_specs.list_input_paths(*specs), game]
    validate_outputs([Output(out, BEST_RESPONSE)], inputs, force)
    opponents = list(map(strategy_specs.parse_strategy, specs))
    resolved_game = strategy_specs.resolve_game(game, *opponents)
    response = cp.best_response(opponents, resolved_game, seat, discount, noise=noise)
    leading = response.best_supported or response
    saved = response if untested else leading
    if out:
        saved.strategy.save(out)
    command = None
    if not (response.is_supported or resolved_game.is_matrix_game):
        command = format_group_commands(response, specs, game)
    elif not response.is_supported:  # so `model` is a file, which holds the game
        command = format_probe_command(response, game or model)
    if json:
        saved_description = saved.description if out else None
        print_json(serialize_response(response, command) | {"saved": saved_description})
        return
    print_output(*format_response(response, command))
    is_machine = isinstance(leading.strategy, cp.Machine)
    if is_machine and 1 < leading.strategy.n_states <= format_model.MAX_TABLE_STATES:
        title = [] if response.is_supported else [f"As a machine ({leading.description}):"]
        print_output("", *title, *format_model.format_machine(leading.strategy))
    if out and not response.is_supported:
        status = "supported" if saved.is_supported else "untested"
        print_warning(f"Wrote the {status} response to {out}")
