"""The `fit` command."""

import re
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from counterplay.cli.log_options import LogOptions, format_log_summary
from counterplay.cli.option_parser import parse_options
from counterplay.cli.outputs import Output, validate_outputs
from counterplay.cli.terminal import print_json, print_output, print_warning, show_progress
from counterplay.utils import progress
from counterplay.utils.atomic_write import fold_file_name
from counterplay.utils.errors import InputError
from counterplay.utils.text_format import format_list
from counterplay.utils.validation import validate_float

if TYPE_CHECKING:
    from counterplay.analysis.fit_summary import FitSummary
    from counterplay.analysis.partitions import Partition
    from counterplay.core.clusters import Clusters
    from counterplay.core.log import Log
    from counterplay.models.model import Model

type ModelKey = tuple[str | None, str | None]
"""A player and a group. The models of all seats share one file."""

# In UTF-8 this is at most 192 bytes, within the usual limit of 255 for a file name.
_MAX_SLUG_LENGTH = 48
# A general log needs a search over inputs for each fit, and so many models would be only counted.
_MAX_UNPOOLED_PLAYERS = 30


def run_fit(
    *logs: str,
    player: str | None = None,
    pool: bool = False,
    by: str | None = None,
    cluster: str | None = None,
    game: str | None = None,
    out: Path | None = None,
    report: Path | None = None,
    diagram: Path | None = None,
    method: str | None = None,
    states: int | None = None,
    discount: float = 0.95,
    seed: int = 0,
    force: bool = False,
    json: bool = False,
    reading: LogOptions | None = None,
) -> None:
    """A model of each player in a log, its traits, and the best response to it.

    Args:
        logs: Files of recorded play, or patterns such as "runs/*.csv".
        player: Fit only this player. By default each named player gets a model.
        pool: Fit one model to all the players together.
        by: Fit each value of this column separately, and test whether the groups differ.
        cluster: The columns that identify a session or matching group, or none. By default, the
            log's. Intervals and the test between groups allow for its players being alike.
        game: A name such as pd, or a TOML file. By default, the payoffs in the log.
        out: Save the model as JSON. Several models get a file each, named after their players.
        report: Write a self-contained HTML report.
        diagram: Draw the model, to a name that ends in .svg or .dot. Several get a file each.
        method: auto, machine, population, ordinal, context, baum-welch, baum-welch-stepwise,
            state-splitting, us-lstar or chain. Options follow, as in state-splitting:test=printed.
        states: Fit exactly this many states, by baum-welch unless --method says otherwise.
        discount: The weight of the next round in the best response. 1 asks for the best mean.
        seed: The seed of the search's random starts.
        force: Replace existing files that are not earlier outputs of the same kind.
        json: Print one JSON document.
    """
    from counterplay.analysis.fit_summary import summarize_fit
    from counterplay.analysis.partitions import (
        compare_groups,
        has_one_player_per_group,
        is_between_subjects,
    )
    from counterplay.cli.format_fit import format_results, serialize_comparison, serialize_fit
    from counterplay.cli.output_kinds import DIAGRAM, FIT_REPORT, FITTED_MODEL
    from counterplay.core.clusters import resolve_clusters, set_clusters
    from counterplay.diagrams.graphviz import validate_diagram_path

    if not logs:
        raise InputError("Name a log to fit, as in: counterplay fit matches.csv")
    if pool and player:
        raise InputError("--pool fits everyone and --player fits one. Choose one of the two")
    log_paths = LogOptions.list_files(logs)
    inputs = [*log_paths, game]
    outputs = [Output(out, FITTED_MODEL), Output(diagram, DIAGRAM), Output(report, FIT_REPORT)]
    validate_outputs(outputs, inputs, force)
    validate_diagram_path(diagram)
    validate_float("discount", discount)
    fit_options = _parse_method(method, states) | {"seed": seed}

    with show_progress():
        full_log = (reading or LogOptions()).read_log(logs, game)
        log = set_clusters(full_log.select(player), cluster, [by] if by else None)
        clusters = resolve_clusters(log)
        notes = []
        compares_players = bool(by and has_one_player_per_group(log, by))
        if by and not pool and not compares_players and is_between_subjects(log, by):
            pool = True
            notes.append(f"Each player has a single {by}, so the players of each are pooled.")
        if log.observations and not pool and len(log.players) > _MAX_UNPOOLED_PLAYERS:
            pool = True
            notes.append(f"The {len(log.players):,} players are pooled. --player NAME fits one.")
        partitions, partition_notes = _list_partitions(log, pool, by)
        notes += partition_notes
        notes += _describe_clustering(clusters, partitions)

        # The names of per-player files are known only now.
        model_paths = _assign_paths(out, partitions)
        diagram_paths = _assign_paths(diagram, partitions)
        outputs = [
            *(Output(path, FITTED_MODEL) for path in model_paths.values()),
            *(Output(path, DIAGRAM) for path in diagram_paths.values()),
            Output(report, FIT_REPORT),
        ]
        validate_outputs(outputs, inputs, force)
        log_summary = format_log_summary(full_log)
        if not json:
            print_output(*log_summary)

        # A single fit shows the progress of its own search.
        tracked = progress.track_items(partitions, "Fitting", len(partitions))
        fits = [
            summarize_fit(partition, discount, game, **fit_options)
            for partition in (tracked if len(partitions) > 1 else partitions)
        ]
        comparisons = compare_groups(log, pool or compares_players, by, seed) if by else []
        if by and not comparisons:
            notes.append(f"Nobody has more than one {by}. To compare players, add --pool.")
        for key, path in model_paths.items():
            _combine_seats(fits, key).save(path)
        for key, path in diagram_paths.items():
            _combine_seats(fits, key).draw(path)
        if report:
            from counterplay.report.fit_report import write_report

            write_report(report, fits, comparisons, notes, log_paths, log_summary)

    if json:
        file_names = {key: str(path) for key, path in model_paths.items()}
        print_json(
            {
                "fits": [
                    serialize_fit(fit) | {"file": file_names.get(_get_key(fit))} for fit in fits
                ],
                "comparisons": [serialize_comparison(comparison) for comparison in comparisons],
                "clusters": clusters.to_dict() if clusters.columns else None,
                "notes": [*full_log.notes, *notes],
            }
        )
        return
    print_output(*format_results(fits, comparisons, notes))
    written_paths = [output.path for output in outputs if output.path]
    if written_paths:
        print_warning(f"Wrote {format_list(written_paths, max_count=6)}")


def _parse_method(spec: str | None, states: int | None) -> dict[str, object]:
    """Convert --method and --states to keyword arguments of `counterplay.fit`."""
    default_method = "auto" if states is None else "baum-welch"
    name, _, option_text = (spec or default_method).partition(":")
    options = parse_options(option_text)
    for reserved in ("log", "player", "seat"):
        if reserved in options:
            raise InputError(f"--method cannot set {reserved}")
    if states is not None:
        options["states"] = states
    return options | {"method": name.strip().lower()}


def _list_partitions(log: Log, pool: bool, by: str | None) -> tuple[list[Partition], list[str]]:
    """Return the partitions that have an observed move, and a note if any have none."""
    from counterplay.analysis.partitions import partition_log

    partitions = partition_log(log, pool, by)
    empty_titles = [partition.title for partition in partitions if not partition.n_observed_moves]
    if not empty_titles:
        return partitions, []
    note = f"No model of {format_list(empty_titles)}: every move is missing."
    if len(empty_titles) == len(partitions):
        raise InputError(note)
    return [partition for partition in partitions if partition.n_observed_moves], [note]


def _describe_clustering(clusters: Clusters, partitions: list[Partition]) -> list[str]:
    """Return notes on `clusters`, and on the pooled `partitions` that lie within one cluster."""
    from counterplay.core.clusters import resolve_clusters

    if not clusters.columns:
        return []
    unreplicated = [part for part in partitions if resolve_clusters(part.log).count == 1]
    notes = []
    if len(unreplicated) < len(partitions):
        notes.append(f"The traits' intervals are {clusters.format_description()}.")
    if titles := [partition.title for partition in unreplicated if partition.player is None]:
        notes.append(
            f"With a single {clusters.unit}, the intervals of {format_list(titles)} treat players "
            f"as independent, and hold for that {clusters.unit} only."
        )
    return notes


def _get_key(partition: Partition) -> ModelKey:
    return partition.player, partition.group


def _assign_paths(path: Path | None, partitions: list[Partition]) -> dict[ModelKey, Path]:
    """Return `path` for a single model. For several, append the player and group to its stem."""
    if path is None:
        return {}
    keys = list(dict.fromkeys(map(_get_key, partitions)))
    if len(keys) == 1:
        return {keys[0]: path}
    paths = {}
    used_suffixes = set()
    for key in keys:
        slug = re.sub(r"\W+", "-", "-".join(filter(None, key)))[:_MAX_SLUG_LENGTH].strip("-")
        candidates = (slug if number == 1 else f"{slug}-{number}" for number in count(1))
        suffix = next(name for name in candidates if fold_file_name(name) not in used_suffixes)
        used_suffixes.add(fold_file_name(suffix))
        paths[key] = path.with_stem(f"{path.stem}-{suffix}")
    return paths


def _combine_seats(fits: list[FitSummary], key: ModelKey) -> Model:
    from counterplay.learn.registry import combine_seat_models

    seat_fits = [fit for fit in fits if _get_key(fit) == key]
    return combine_seat_models({fit.log.seats[0]: fit.model for fit in seat_fits}, seat_fits[0].log)
