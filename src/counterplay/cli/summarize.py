"""The `summarize` command."""

from pathlib import Path

import counterplay as cp
from counterplay.cli.log_options import LogOptions, format_log_summary
from counterplay.cli.outputs import Output, validate_outputs
from counterplay.cli.terminal import print_json, print_output, print_warning
from counterplay.utils.atomic_write import write_text_atomically
from counterplay.utils.errors import InputError
from counterplay.utils.image_export import get_image_format
from counterplay.utils.text_format import format_list


def run_summarize(
    *logs: str,
    by: str | None = None,
    cluster: str | None = None,
    supergame: str | None = None,
    player: str | None = None,
    seat: int | None = None,
    game: str | None = None,
    csv: Path | None = None,
    latex: Path | None = None,
    chart: Path | None = None,
    force: bool = False,
    json: bool = False,
    reading: LogOptions | None = None,
) -> None:
    """Cooperation or mean action by treatment, supergame and round.

    Args:
        logs: Files of recorded play, or patterns such as "runs/*.csv".
        by: The column, or columns, whose values make the groups, such as treatment or player.
        cluster: The columns that identify a session or matching group, or none. By default, the
            log's.
        supergame: The column that numbers each player's matches. By default the log's, and
            otherwise their order.
        player: Use only this player's matches.
        seat: Use only this seat, counted from 0.
        game: A name such as pd, or a TOML file. By default, the payoffs in the log.
        csv: Write every estimate as a row of CSV.
        latex: Write the tables as LaTeX.
        chart: Draw the means by supergame and round, as PNG, SVG or PDF.
        force: Replace existing files that are not earlier outputs of the same kind.
        json: Print one JSON document.
    """
    from counterplay.cli import output_kinds

    if not logs:
        raise InputError("Name a log, as in: counterplay summarize play.csv --by treatment")
    if chart:
        get_image_format(chart)
    outputs = [
        Output(csv, output_kinds.SUMMARY_TABLE),
        Output(latex, output_kinds.SUMMARY_LATEX),
        Output(chart, output_kinds.SUMMARY_CHART),
    ]
    validate_outputs(outputs, [*LogOptions.list_files(logs), game], force)
    full_log = (reading or LogOptions()).read_log(logs, game)
    if not json:
        print_output(*format_log_summary(full_log), "")
    summary = cp.summarize_log(full_log.select(player, seat), by, cluster, supergame=supergame)
    if chart:  # first, because it can refuse
        summary.save_chart(chart)
    if csv:
        write_text_atomically(csv, summary.to_csv())
    if latex:
        write_text_atomically(latex, summary.to_latex())
    if json:
        print_json(summary.to_dict() | {"notes": [*full_log.notes, *summary.notes]})
        return
    print_output(str(summary))
    written_paths = [output.path for output in outputs if output.path]
    if written_paths:
        print_warning(f"Wrote {format_list(written_paths)}")
