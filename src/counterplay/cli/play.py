"""The `play` command."""

from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import counterplay as cp
from counterplay.adapters import DEFAULT_TIMEOUT
from counterplay.cli.outputs import Output, validate_outputs
from counterplay.cli.terminal import print_json, print_output, print_warning, show_progress
from counterplay.utils.text_format import format_count
from counterplay.utils.text_table import format_table

if TYPE_CHECKING:
    from counterplay.core.match import Match

# What fits one line, as initials and as full labels.
_MAX_INITIALS = 60
_MAX_LABELS = 12
_INACTIVE_LABEL = "."


def run_play(
    a: str,
    b: str,
    /,
    *further_seats: str,
    game: str | None = None,
    rounds: int | None = None,
    noise: float = 0.0,
    stop: float = 0.0,
    tell_length: bool = False,
    seed: int | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    log: Path | None = None,
    force: bool = False,
    json: bool = False,
) -> None:
    """Play one match.

    Args:
        a: In seat 0: NAME[:OPTION=VALUE], a model file, module:object, bot.py or "node bot.js".
        b: The strategy in seat 1.
        further_seats: The strategies in seats 2 and above, if the game has them.
        game: A name such as pd, or a TOML file. By default, the game of a fitted model.
        rounds: The length of the match; 200 by default.
        noise: The probability that a move is replaced by a different one.
        stop: The probability that the match ends after each round.
        tell_length: Tell the players --rounds and --stop. A length drawn by --stop stays hidden.
        seed: Repeats a match exactly. By default a random one is drawn and printed.
        timeout: The seconds that a program may take for one move.
        log: Write each round, as it is played, to this CSV file, which fit reads.
        force: Replace existing files that are not earlier outputs of the same kind.
        json: Print one JSON document.
    """
    from counterplay.cli import strategy_specs
    from counterplay.cli.output_kinds import make_play_log_kind
    from counterplay.core.match import get_player_names
    from counterplay.files.writing import MatchLogWriter

    with show_progress():
        specs = [a, b, *further_seats]
        parsed = {
            spec: strategy_specs.parse_strategy(spec, timeout) for spec in dict.fromkeys(specs)
        }
        strategies = [parsed[spec] for spec in specs]
        names = get_player_names(*strategies)
        inputs = [*strategy_specs.list_input_paths(*specs), game]
        validate_outputs([Output(log, make_play_log_kind(names))], inputs, force)
        resolved_game = strategy_specs.resolve_game(game, *strategies)
        play_match = partial(
            cp.play_match,
            strategies,
            resolved_game,
            rounds,
            noise,
            seed,
            stop=stop,
            tell_length=tell_length,
        )
        if log is None:
            match = play_match()
        else:
            with closing(MatchLogWriter(log, resolved_game, names)) as writer:
                try:
                    match = play_match(on_rounds=writer.write_rounds)
                except KeyboardInterrupt, cp.PlayerError:
                    if writer.round_count:
                        print_warning(f"Wrote {format_count(writer.round_count, 'round')} to {log}")
                    raise
    if json:
        print_json(
            {
                "players": match.names,
                "rounds": len(match.moves),
                "seed": match.seed,
                "mean_payoffs": match.mean_payoffs,
            }
        )
    else:
        print_output(*_format_match(match))


def _format_match(match: Match) -> list[str]:
    round_count = len(match.moves)
    rows = [("player", "a round", "moves" if round_count <= _MAX_INITIALS else "first moves")]
    for seat, name in enumerate(match.names):
        rows.append((name, f"{match.mean_payoffs[seat]:.3f}", _format_moves(match, seat)))
    title = f"{format_count(round_count, 'round')} of {match.game.name}, seed {match.seed}"
    return [title, *format_table(rows)]


def _format_moves(match: Match, seat: int) -> str:
    """Format the first moves of `seat`, as initials if those are unambiguous."""
    labels = [*match.game.actions[seat], _INACTIVE_LABEL]  # An inactive seat's move is -1.
    distinct_labels = labels if match.game.has_turns else labels[:-1]
    if len({label[0] for label in distinct_labels}) == len(distinct_labels):
        return "".join(labels[move][0] for move in match.moves[:_MAX_INITIALS, seat])
    return " ".join(labels[move] for move in match.moves[:_MAX_LABELS, seat])
