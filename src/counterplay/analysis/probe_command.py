"""The `probe` command that plays an untested response against the live player.

The command is self-contained: it spells out the response, and the game if no file holds it.
"""

import json
import shlex
from collections.abc import Sequence

import numpy as np

from counterplay.core.named_games import format_game_spec
from counterplay.models.machine import Machine
from counterplay.models.minimization import minimize_machine
from counterplay.responses.best_response import Response

PLAYER_PLACEHOLDER = "PLAYER"
_RESPONSE_FILE = "response.json"
_MAX_SPEC_LENGTH = 300
"""A longer machine would fill the screen, so only its most probable sequence of moves is given."""


def format_probe_command(
    response: Response,
    game_spec: str | None = None,
    player_spec: str = PLAYER_PLACEHOLDER,
    options: Sequence[str] = (),
) -> str:
    """Return a command for a POSIX shell.

    Args:
        response: The response to test.
        game_spec: The value of --game. By default it is derived from `response.game`.
        player_spec: The live player.
        options: Further arguments.
    """
    game = response.game
    words = ["counterplay", "probe", player_spec, "--game", game_spec or format_game_spec(game)]
    if response.seat == 1:
        words += ["--seat", "0"]
    if response.noise:
        words += ["--noise", str(response.noise)]
    return shlex.join([*words, "--experiment", _format_strategy_spec(response), *options])


def format_group_commands(
    response: Response, model_specs: Sequence[str], game_spec: str | None
) -> str:
    """Return shell commands that save `response` to a general game, and play it in a probe."""
    with_game = (
        spec for spec, model in zip(model_specs, response.models, strict=False) if model.game
    )
    shared = ["--game", game_spec or next(with_game)]
    if response.noise:
        shared += ["--noise", str(response.noise)]
    respond = ["counterplay", "respond", *model_specs, *shared, "--seat", str(response.seat)]
    respond += ["--discount", str(response.discount), "--untested", "--out", _RESPONSE_FILE]
    probed_seat, *fixed_seats = (s for s in range(response.game.n_seats) if s != response.seat)
    probe = ["counterplay", "probe", PLAYER_PLACEHOLDER, *shared, "--seat", str(probed_seat)]
    if fixed_seats:
        probe += ["--prober-seat", str(response.seat)]
        probe += [word for seat in fixed_seats for word in ("--others", f"PLAYER_IN_SEAT_{seat}")]
    return f"{shlex.join(respond)} && {shlex.join([*probe, '--experiment', _RESPONSE_FILE])}"


def _format_strategy_spec(response: Response) -> str:
    strategy = response.strategy
    actions = strategy.outputs.argmax(axis=1)
    cooperation = strategy.view.cooperation
    if cooperation and strategy.n_states == 1:
        return "always-cooperate" if actions[0] == cooperation[0] else "always-defect"
    # The spec has no transitions for the strategy's own slips.
    table = strategy.table[np.arange(strategy.n_states), actions]
    spec = _format_machine_spec(
        Machine.from_table(strategy.outputs, table, strategy.opening, view=strategy.view)
    )
    if len(spec) <= _MAX_SPEC_LENGTH:
        return spec
    opponent = response.model.to_machine(response.game.get_view(1 - response.seat))
    return _format_machine_spec(_restrict_to_modal_path(strategy, opponent))


def _format_machine_spec(machine: Machine) -> str:
    """Format a deterministic `machine` whose transitions ignore its own action."""
    machine = minimize_machine(machine)  # which also numbers the initial state 0
    outputs = machine.outputs.argmax(axis=1).tolist()
    transitions = [row if len(set(row)) > 1 else row[0] for row in machine.table[:, 0].tolist()]
    spec = f"machine:outputs={json.dumps(outputs)},transitions={json.dumps(transitions)}"
    return spec.replace(" ", "")


def _restrict_to_modal_path(strategy: Machine, opponent: Machine) -> Machine:
    """Return a machine for the moves of `strategy` if `opponent` always does what is likeliest."""
    strategy_table = strategy.table
    opponent_table = opponent.table
    pair = (int(strategy.opening.argmax()), int(opponent.opening.argmax()))
    first_visits: dict[tuple[int, int], int] = {}
    actions: list[int] = []
    while pair not in first_visits:
        first_visits[pair] = len(actions)
        node, state = pair
        own = int(strategy.outputs[node].argmax())
        other = int(opponent.outputs[state].argmax())
        actions.append(own)
        pair = (int(strategy_table[node, own, other]), int(opponent_table[state, other, own]))
    successors = [*range(1, len(actions)), first_visits[pair]]
    return Machine.deterministic(actions, np.c_[successors], view=strategy.view)
