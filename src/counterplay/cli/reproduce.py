"""The `reproduce` command."""

import os
from pathlib import Path
from textwrap import fill

from counterplay.cli.outputs import Output, validate_outputs
from counterplay.cli.terminal import print_json, print_output, show_progress
from counterplay.utils.text_format import format_count

_LINE_WIDTH = 100
_INDENT = " " * 4


def run_reproduce(
    output_directory: Path,
    /,
    *,
    runs: int = 20,
    seed: int = 0,
    force: bool = False,
    json: bool = False,
) -> None:
    """Rerun the experiments of Mescheder (2011) and of Chakraborty and Stone (2013).

    Args:
        output_directory: Receives the figures, and claims.md: each claim beside its measurement.
        runs: The number of random runs of each experiment.
        seed: The same seed gives the same runs.
        force: Replace existing files that are not earlier outputs of the same kind.
        json: Print one JSON document.
    """
    with show_progress():
        from counterplay.cli.output_kinds import REPRODUCTION
        from counterplay.reproduce.runner import list_output_paths, run_experiments

        if os.path.isdir(output_directory):
            outputs = [Output(path, REPRODUCTION) for path in list_output_paths(output_directory)]
            validate_outputs(outputs, [], force)
        claims, paths = run_experiments(output_directory, runs, seed)
    if json:
        print_json(
            {
                "runs": runs,
                "seed": seed,
                "claims": [
                    {"topic": topic, "source": source, "measured": measured}
                    for topic, source, measured in claims
                ],
                "files": [str(path) for path in paths],
            }
        )
        return
    for topic, source, measured in claims:
        print_output(
            f"{topic}. {source}",
            fill(measured, _LINE_WIDTH, initial_indent=_INDENT, subsequent_indent=_INDENT),
        )
    *figure_paths, claims_path = paths
    figure_count = format_count(len(figure_paths), "figure")
    print_output("", f"Wrote {figure_count} and {claims_path.name} to {output_directory}")
