"""Runs every experiment, and writes the figures and the table of claims."""

from collections.abc import Sequence
from pathlib import Path

from counterplay.reproduce import baum_welch, lcm, q_learning, state_splitting
from counterplay.reproduce.experiment import Claim, ExperimentConfig
from counterplay.utils import progress
from counterplay.utils.atomic_write import write_text_atomically
from counterplay.utils.errors import InputError
from counterplay.utils.validation import validate_int

MAX_RUNS = 1000
MAX_SEED = 2**32
"""Keeps the seeds of the runs, which are multiples of this one, within 64 bits."""
CLAIMS_PREFIX = "| Topic | The source | Measured (runs: "
SVG_MARKER = "<!-- Written by counterplay reproduce -->"
"""The last line of every figure, by which a later run recognizes it."""

_EXPERIMENTS = (
    q_learning.run_self_play,
    q_learning.run_baselines,
    baum_welch.run_learning_curves,
    baum_welch.run_estimator_comparison,
    state_splitting.run_against_machines,
    state_splitting.run_against_q_learners,
    state_splitting.run_closed_loop,
    lcm.run_variant_comparison,
    lcm.run_sensitivity_analysis,
    lcm.run_against_adversary,
)
_FIGURE_NAMES = (*(f"figure-{number:02}" for number in range(1, 11)), "lcm-return", "lcm-size")


def list_output_paths(output_directory: Path) -> list[Path]:
    """Return every file that `run_experiments` writes: the figures, then the table of claims."""
    figures = [output_directory / f"{name}.svg" for name in _FIGURE_NAMES]
    return [*figures, output_directory / "claims.md"]


def is_earlier_output(path: Path) -> bool:
    """Return whether the existing file `path` is a figure or table from `run_experiments`."""
    content = path.read_bytes()
    if path.suffix == ".svg":
        return content.rstrip().endswith(SVG_MARKER.encode())
    return content.startswith(CLAIMS_PREFIX.encode())


def run_experiments(output_directory: Path, runs: int, seed: int) -> tuple[list[Claim], list[Path]]:
    """Run every experiment, and write or replace the files of `list_output_paths`.

    Args:
        output_directory: Created if it does not exist.
        runs: The number of random runs of each experiment.
        seed: Selects the runs.

    Returns:
        The claims with their measurements, and the paths written.
    """
    config = ExperimentConfig(
        runs=validate_int("runs", runs, 1, MAX_RUNS),
        seed=validate_int("seed", seed, maximum=MAX_SEED),
    )
    try:
        output_directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        message = f"Cannot create the directory {output_directory}: {error.strerror}"
        raise InputError(message) from error
    paths = list_output_paths(output_directory)
    figure_paths = {path.stem: path for path in paths[:-1]}
    claims = []
    for experiment in progress.track_items(_EXPERIMENTS, "Experiments", len(_EXPERIMENTS)):
        for output in experiment(config):
            if isinstance(output, Claim):
                claims.append(output)
            else:
                content = f"{output.svg.rstrip()}\n{SVG_MARKER}\n"
                write_text_atomically(figure_paths[output.name], content)
    write_text_atomically(paths[-1], _format_claims(claims, config))
    return claims, paths


def _format_claims(claims: Sequence[Claim], config: ExperimentConfig) -> str:
    header = f"{CLAIMS_PREFIX}{config.runs}, seed: {config.seed}) |\n| --- | --- | --- |\n"
    return header + "".join(f"| {' | '.join(claim)} |\n" for claim in claims)
