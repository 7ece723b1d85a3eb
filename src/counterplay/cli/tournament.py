"""The `tournament` command."""

import math
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

import counterplay as cp
from counterplay.adapters import DEFAULT_TIMEOUT
from counterplay.cli.outputs import Output, is_nonempty_file, validate_outputs
from counterplay.cli.terminal import print_json, print_output, print_warning, show_progress
from counterplay.utils.atomic_write import translate_write_errors
from counterplay.utils.text_format import format_count
from counterplay.utils.text_table import format_table

if TYPE_CHECKING:
    from counterplay.tournaments.results import Tournament

# The columns of the payoff matrix that fit one line.
_MAX_OPPONENT_COLUMNS = 12


def run_tournament(
    *players: str,
    against: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    game: str | None = None,
    rounds: int | None = None,
    repetitions: int = 10,
    groups: int | None = None,
    noise: float = 0.0,
    stop: float = 0.0,
    tell_length: bool = False,
    seed: int = 0,
    jobs: int = 1,
    scheduler: str | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    out: Path | None = None,
    log: Path | None = None,
    heat_map: Path | None = None,
    force: bool = False,
    json: bool = False,
) -> None:
    """A round robin, or some players against a pool, in pairs or in groups.

    Args:
        players: Strategies, as for play. axelrod:all and roshambo:all stand for many.
        against: A pool. The players then meet its members, and not each other.
        game: A name such as pd, or a TOML file. By default, the game of a fitted model.
        rounds: The length of a match; 200 by default.
        repetitions: How often each pair or group meets, in each seat if the game is asymmetric.
        groups: With more than two seats, the most groups per player and repetition; 128 by default.
        noise: The probability that a move is replaced by a different one.
        stop: The probability that a match ends after each round.
        tell_length: Tell the players --rounds and --stop. A length drawn by --stop stays hidden.
        seed: The same seed gives the same results, wherever they are computed.
        jobs: How many threads or processes to use; -1 for one a core.
        scheduler: Play on the Dask cluster at this address.
        timeout: The seconds that a program may take for one move.
        out: Write a row per match to this CSV or Parquet file. Rerun to resume.
        log: Write a row per round to this CSV file, which fit reads.
        heat_map: Draw the payoff matrix in this PNG, SVG or PDF file.
        force: Replace existing files that are not earlier outputs of the same kind.
        json: Print one JSON document.
    """
    from counterplay.cli import output_kinds, strategy_specs
    from counterplay.tournaments.checkpoint import get_checkpoint_path
    from counterplay.tournaments.runner import TournamentError

    if not players:
        raise cp.InputError("Name some players, as in: tournament grim tit-for-tat --game pd")
    if heat_map:
        from counterplay.report.heat_map import save_heat_map
        from counterplay.utils.image_export import get_image_format

        get_image_format(heat_map)
    against = against or []
    with show_progress():
        (roster, pool), resolved_game = strategy_specs.parse_rosters(
            [players, against], game, timeout
        )
        checkpoint_path = get_checkpoint_path(out, log)
        outputs = [
            Output(out, output_kinds.TOURNAMENT_TABLE),
            Output(log, output_kinds.make_tournament_log_kind([*roster, *pool])),
            Output(heat_map, output_kinds.HEAT_MAP),
            Output(checkpoint_path, output_kinds.CHECKPOINT),
        ]
        inputs = [*strategy_specs.list_input_paths(*players, *against), game]
        validate_outputs(outputs, inputs, force)
        if force and checkpoint_path:
            _remove_unless_checkpoint(checkpoint_path)
        try:
            result = cp.tournament(
                roster,
                resolved_game,
                rounds,
                repetitions,
                noise,
                seed,
                jobs,
                against=pool or None,
                groups=groups,
                stop=stop,
                tell_length=tell_length,
                scheduler=scheduler,
                out=out,
                log=log,
            )
        except TournamentError as error:
            advice = _save_partial_result(error.finished, is_resumable=checkpoint_path is not None)
            raise cp.PlayerError(f"{error}{advice}") from error
    if result.resumed:
        print_warning(f"Resumed after {format_count(result.resumed, 'match', 'matches')}.")
    if heat_map:
        save_heat_map(result, heat_map)
    if json:
        print_json(_serialize_result(result, seed))
        return
    match_count = format_count(result.n_matches, "match", "matches")
    print_output(
        f"{match_count} of {resolved_game.name}, seed {seed}",
        *_format_ranking(result, has_pool=bool(pool)),
        *_format_group_notes(result),
    )


def _remove_unless_checkpoint(path: Path) -> None:
    from counterplay.tournaments.checkpoint import is_checkpoint

    with translate_write_errors(path):
        if is_nonempty_file(path) and not is_checkpoint(path):
            path.unlink()


def _save_partial_result(result: Tournament, is_resumable: bool) -> str:
    """Save the matches finished before a failure. Return text to append to the error message."""
    if not result.n_matches:
        return ""
    path = Path(tempfile.mkdtemp(prefix="counterplay-"), "finished.csv")
    result.save(path)
    match_count = format_count(result.n_matches, "match", "matches")
    advice = "The same command resumes" if is_resumable else "With --out, a run can be resumed"
    return f"\n{match_count} finished: see {path}. {advice}."


def _serialize_result(result: Tournament, seed: int) -> dict[str, Any]:
    document: dict[str, Any] = {
        "players": result.names,
        "opponents": result.opponents,
        "matches": result.n_matches,
        "seed": seed,
        "ranking": [
            {"name": name, "mean_payoff": mean_payoff, "low": low, "high": high}
            for name, mean_payoff, low, high in result.ranking
        ],
        "mean_payoffs": result.mean_payoffs,
    }
    if result.schedule.lineups is not None:
        document["groups"] = len(result.schedule.lineups)
        document["possible_groups"] = _count_possible_groups(result)
    return document


def _count_possible_groups(result: Tournament) -> int:
    return int(len(result.opponents) ** (result.schedule.n_seats - 1))


def _format_group_notes(result: Tournament) -> list[str]:
    """Describe the groups of a game with more than two seats."""
    if result.schedule.lineups is None:
        return []
    group_count = len(result.schedule.lineups)
    possible_count = _count_possible_groups(result)
    seats = "" if result.rules.game.symmetric else ", in every seat"
    if group_count < possible_count:
        groups = f"the same {group_count:,} of {possible_count:,} groups, drawn for each repetition"
    else:
        groups = f"every possible group ({group_count:,})"
    notes = [f"Each player joined {groups}{seats}."]
    if len(result.opponents) <= _MAX_OPPONENT_COLUMNS:
        notes.append("A column v is the payoff with that opponent in one other seat.")
    return notes


def _format_ranking(result: Tournament, has_pool: bool) -> list[str]:
    """Format the ranking and, if there are few opponents, the payoff against each."""
    index_by_name = {name: index for index, name in enumerate(result.names)}
    ranked_indices = [index_by_name[standing.name] for standing in result.ranking]
    if len(result.opponents) > _MAX_OPPONENT_COLUMNS:
        column_titles = {}
    elif has_pool:
        column_titles = {index: f"v {name}" for index, name in enumerate(result.opponents)}
    else:
        column_titles = {index: f"v {rank}" for rank, index in enumerate(ranked_indices, 1)}
    rows = [["", "player", "a round", "95% interval", *column_titles.values()]]
    for rank, (name, mean_payoff, low, high) in enumerate(result.ranking, 1):
        interval = "-" if math.isnan(low) else f"{low:.3f} to {high:.3f}"
        payoffs = result.mean_payoffs[index_by_name[name]]
        cells = [f"{payoffs[column]:.2f}" for column in column_titles]
        rows.append([str(rank), name, f"{mean_payoff:.3f}", interval, *cells])
    return format_table(rows)
