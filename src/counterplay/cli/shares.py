"""The `shares` command."""

import re
from pathlib import Path
from typing import Any, Literal

import counterplay as cp
from counterplay.cli.log_options import LogOptions, format_log_summary
from counterplay.cli.option_parser import OPTION_KEY
from counterplay.cli.outputs import Output, validate_outputs
from counterplay.cli.terminal import print_json, print_output, print_warning, show_progress
from counterplay.utils.atomic_write import write_text_atomically
from counterplay.utils.errors import InputError
from counterplay.utils.text_format import format_list


def run_shares(
    *logs: str,
    strategies: str | None = None,
    by: str | None = None,
    cluster: str | None = None,
    tremble: Literal["shared", "group", "strategy"] = "group",
    estimate: str | None = None,
    covariates: str | None = None,
    select: Literal["aic", "bic"] | None = None,
    bootstrap: int = 0,
    per: Literal["player", "match"] | None = None,
    player: str | None = None,
    seat: int | None = None,
    game: str | None = None,
    csv: Path | None = None,
    latex: Path | None = None,
    posteriors: Path | None = None,
    report: Path | None = None,
    out: Path | None = None,
    seed: int = 0,
    force: bool = False,
    json: bool = False,
    reading: LogOptions | None = None,
) -> None:
    """The share of a population that follows each strategy.

    Args:
        logs: Files of recorded play, or patterns such as "runs/*.csv".
        strategies: Names or model files, as in ALLD,TFT,mine.json. By default they are discovered.
        by: The column, or columns, whose values make the groups, such as treatment.
        cluster: The columns that identify a session or matching group, or none. By default, the
            log's. Errors and tests allow for its subjects being alike.
        tremble: One for all groups, one for each group, or one for each strategy in each group.
        estimate: The listed strategies whose mixing probabilities are to be estimated.
        covariates: Columns on which a subject's strategy depends.
        select: Keep only the strategies that this criterion supports.
        bootstrap: Take errors and intervals from this many resamplings of subjects and clusters.
        per: Who keeps one strategy: a player, or a player in one match.
        player: Use only this player's matches.
        seat: Use only this seat, counted from 0.
        game: A name such as pd, or a TOML file. By default, the payoffs in the log.
        csv: Write the table as CSV.
        latex: Write the table as LaTeX.
        posteriors: Write each subject's probability of following each strategy, as CSV.
        report: Write a self-contained HTML report.
        out: Save the population as a model file, which train, respond and play accept.
        seed: The seed of the bootstrap and the random starts.
        force: Replace existing files that are not earlier outputs of the same kind.
        json: Print one JSON document.
    """
    from counterplay.cli import output_kinds, strategy_specs
    from counterplay.cli.format_model import format_machine

    if not logs:
        raise InputError("Name a log, as in: counterplay shares play.csv --strategies ALLD,TFT")
    specs = _split_specs(strategies or "")
    outputs = [
        Output(csv, output_kinds.SHARES_TABLE),
        Output(latex, output_kinds.LATEX_TABLE),
        Output(posteriors, output_kinds.POSTERIORS),
        Output(report, output_kinds.SHARES_REPORT),
        Output(out, output_kinds.POPULATION),
    ]
    inputs = [*LogOptions.list_files(logs), *strategy_specs.list_input_paths(*specs), game]
    validate_outputs(outputs, inputs, force)
    with show_progress():
        candidates = None if strategies is None else _parse_candidates(specs)
        full_log = (reading or LogOptions()).read_log(logs, game)
        log_summary = format_log_summary(full_log)
        if not json:
            print_output(*log_summary, "")
        result = cp.shares(
            full_log.select(player, seat),
            candidates,
            by,
            cluster=cluster,
            tremble=tremble,
            estimate=estimate,
            covariates=covariates,
            select=select,
            bootstrap=bootstrap,
            per=per,
            seed=seed,
        )
        population = result.population() if out else None  # first, because it can refuse
        if csv:
            write_text_atomically(csv, result.to_csv())
        if latex:
            write_text_atomically(latex, result.to_latex())
        if posteriors:
            write_text_atomically(posteriors, result.posteriors_to_csv())
        if report:
            result.write_report(report, log_summary=log_summary)
        if out and population:
            population.save(out)
    if json:
        document = result.to_dict()
        print_json(document | {"notes": [*full_log.notes, *document["notes"]]})
        return
    if result.discovered and result.discovered.projection is None:  # else the notes describe them
        for name, machine in result.strategies.items():
            print_output(name, *format_machine(machine), "")
    print_output(str(result))
    written_paths = [output.path for output in outputs if output.path]
    if written_paths:
        print_warning(f"Wrote {format_list(written_paths)}")


def _split_specs(text: str) -> list[str]:
    """Split at commas, except between the options of one strategy, as in M1BF:cd=0.3,dc=0.5."""
    return [spec.strip() for spec in re.split(f",(?!{OPTION_KEY})", text) if spec.strip()]


def _parse_candidates(specs: list[str]) -> dict[str, Any]:
    """Return strategies by name: the stem of a model file, or else the spec itself."""
    from counterplay.cli import strategy_specs

    candidates = {}
    for spec in specs:
        name = strategy_specs.shorten_spec(spec)
        if name in candidates:
            raise InputError(f"{name} is listed twice. Each strategy needs a name of its own")
        candidates[name] = strategy_specs.parse_strategy(spec)
    return candidates
