"""The `predict` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from counterplay.cli.log_options import LogOptions, format_log_summary
from counterplay.cli.outputs import Output, validate_outputs
from counterplay.cli.terminal import print_json, print_output, show_progress
from counterplay.utils.atomic_write import write_atomically
from counterplay.utils.text_format import escape_formula, format_count
from counterplay.utils.text_table import format_table

if TYPE_CHECKING:
    import polars as pl

    from counterplay.core.log import Log
    from counterplay.models.model import Forecast
    from counterplay.utils.arrays import Ints

_PROBABILITY_PREFIX = "p_"


def run_predict(
    model: str,
    log: str,
    /,
    *more: str,
    player: str | None = None,
    game: str | None = None,
    out: Path | None = None,
    force: bool = False,
    json: bool = False,
    reading: LogOptions | None = None,
) -> None:
    """Predict each move of a log from the rounds before it.

    Args:
        model: A model file, or the name of a machine such as tit-for-tat.
        log: A file of recorded play, or a pattern such as 'runs/*.csv'.
        more: Further files.
        player: Predict only this player's moves.
        game: A name such as pd, or a TOML file, to which the log's moves are matched.
        out: Write the rows to this CSV file, and print only the score.
        force: Replace existing files that are not earlier outputs of the same kind.
        json: Print one JSON document.
    """
    import polars as pl

    from counterplay.cli import strategy_specs
    from counterplay.cli.output_kinds import PREDICTIONS
    from counterplay.models.model import Score, require_model

    log_paths = LogOptions.list_files([log, *more])
    inputs = [*log_paths, *strategy_specs.list_input_paths(model), game]
    validate_outputs([Output(out, PREDICTIONS)], inputs, force)
    with show_progress():
        predictor = require_model(strategy_specs.parse_strategy(model))
        full_log = (reading or LogOptions()).read_log(log_paths, game)
        selected_log = full_log.select(player)
        forecasts = predictor.compute_forecasts(selected_log)
    score = Score.from_scores(
        [
            Score.from_probabilities(forecast.probabilities, forecast.chosen)
            for _, forecast in forecasts
        ]
    )
    seat_tables = [_build_table(selected_log, indices, forecast) for indices, forecast in forecasts]
    table = pl.concat(seat_tables, how="diagonal").sort("index").drop("index")
    if out:
        _write_table(table, out)
    if json:
        print_json(
            {
                "log_loss": score.log_loss,
                "accuracy": score.accuracy,
                "moves": score.moves,
                "warnings": selected_log.notes,
                "predictions": _serialize_table(table),
            }
        )
        return
    print_output(*format_log_summary(full_log), "")
    summary = (
        f"Predicted {format_count(score.moves, 'move')}: {score.accuracy:.1%} right, "
        f"log-loss {score.log_loss:.3f}"
    )
    if out:
        print_output(f"{summary}. Wrote {out}")
    else:
        rows = ([_format_cell(cell) for cell in row] for row in table.iter_rows())
        print_output(*format_table([table.columns, *rows]), "", summary)


def _build_table(log: Log, move_indices: Ints, forecast: Forecast) -> pl.DataFrame:
    """Return one row for each of `move_indices`. Matches and rounds count from 1."""
    import polars as pl

    trajectories = log.trajectory_indices[move_indices]
    probabilities = zip(forecast.actions, forecast.probabilities.T, strict=True)
    return pl.DataFrame(
        {
            "index": move_indices,
            "match": log.match[trajectories] + 1,
            "player": pl.Series(log.player.tolist()).gather(trajectories),
            "seat": log.seat[trajectories],
            "round": log.rounds[move_indices] + 1,
            # A missing move is -1, which selects the null.
            "move": pl.Series([None, *forecast.actions]).gather(forecast.chosen + 1),
            "state": forecast.states,
            **{_PROBABILITY_PREFIX + label: column for label, column in probabilities},
        }
    )


def _write_table(table: pl.DataFrame, path: Path) -> None:
    escaped_columns = [
        column.replace({text: escape_formula(text) for text in column.drop_nulls().unique()})
        for column in (table["player"], table["move"])
    ]
    with write_atomically(path) as temporary_path:
        table.with_columns(escaped_columns).write_csv(temporary_path)


def _serialize_table(table: pl.DataFrame) -> list[dict[str, Any]]:
    """Return one object per row, with the probabilities nested by action label."""
    import polars as pl

    names = [name for name in table.columns if name.startswith(_PROBABILITY_PREFIX)]
    fields = [pl.col(name).alias(name.removeprefix(_PROBABILITY_PREFIX)) for name in names]
    return table.select(pl.exclude(names), probabilities=pl.struct(fields)).to_dicts()


def _format_cell(value: object) -> str:
    if value is None:
        return ""
    return f"{value:.3f}" if isinstance(value, float) else str(value)
