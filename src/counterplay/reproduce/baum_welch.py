"""Mescheder's Figures 3 to 7 and Theorem 7: learning Tit-for-n-Tat from uniformly random play.

A model's *agreement* is the fraction of the moves of an independent test log that it predicts.
"""

from itertools import chain

import numpy as np

from counterplay.core.log import Log
from counterplay.learn.deterministic.us_lstar import fit_us_lstar
from counterplay.learn.iohmm.em import Corpus, HMMParameters, run_em
from counterplay.learn.iohmm.stepwise_em import fit_stepwise_baum_welch, iterate_stepwise_updates
from counterplay.models.machine import Inputs
from counterplay.reproduce.experiment import (
    Claim,
    ExperimentConfig,
    ExperimentOutputs,
    SvgFigure,
    format_numbers,
    format_success_count,
    record_tit_for_n_tat,
)
from counterplay.reproduce.plotting import PanelRow
from counterplay.utils.arrays import Floats
from counterplay.utils.errors import InputError

_TRAIN_ROUNDS = 500
_TEST_ROUNDS = 3000
_US_LSTAR_ROUNDS = 30
_STATE_COUNTS = range(1, 6)
_PSEUDO_COUNT = 0.01
_MAX_EM_ITERATIONS = 200
_EM_TOLERANCE = 1e-3
_EXACT_AGREEMENT = 0.998
"""Allows errors only in the first rounds, since one match does not determine the initial state."""
_CHECKPOINTS = [1, 3, 5, 10, 15, 20, 30, 50, 75, 100, 150, 200, 300, _TRAIN_ROUNDS]
_FIGURES = {
    1: (3, "Agreement with TFT is exact from 2 states"),
    2: (4, "TF2T is learned likewise"),
    3: (6, "TF3T is much slower; 3 states reach almost 90%"),
}
"""For each n, the number of the figure with its learning curves, and the source's claim."""


def run_learning_curves(config: ExperimentConfig) -> ExperimentOutputs:
    """Figures 3 to 7: the agreement of stepwise Baum-Welch, by round and number of states."""
    for n, (figure_number, source) in _FIGURES.items():
        logs = {seed: _record_train_and_test(n, seed) for seed in config.get_seeds()}
        curves = np.array(
            [
                [_compute_learning_curve(*logs[seed], n_states, seed) for seed in logs]
                for n_states in _STATE_COUNTS
            ]
        )
        plot = PanelRow([f"Tit-for-{n}-Tat"], "round", "agreement", xscale="log")
        for n_states, curve in zip(_STATE_COUNTS, curves.mean(axis=1), strict=True):
            plot.axes[0].plot(_CHECKPOINTS, curve, label=f"size {n_states}")
        yield plot.render_svg(f"figure-{figure_number:02}")

        undersized, sufficient = np.split(curves[..., -1], [n])
        yield Claim(
            f"Figure {figure_number}",
            source,
            f"Below {n + 1} states: {format_numbers(undersized.mean(axis=1))}. "
            f"Exact from there in {format_success_count(sufficient > _EXACT_AGREEMENT)}",
        )
        if n > 1:
            yield from _draw_learned_machine(n, figure_number + 1, config.get_seeds()[0])


def run_estimator_comparison(config: ExperimentConfig) -> ExperimentOutputs:
    """The effect of pseudo-counts, the iterations of batch EM, and the size of US-L* models."""
    seeds = config.get_seeds()
    unsmoothed = format_success_count([_is_tf2t_learned(seed, 0.0) for seed in seeds])
    smoothed = format_success_count([_is_tf2t_learned(seed, _PSEUDO_COUNT) for seed in seeds])
    yield Claim(
        "Pseudo-counts",
        "One update a round, with no pseudo-count",
        f"TF2T is learned in {unsmoothed}; with a pseudo-count of {_PSEUDO_COUNT}, in {smoothed}",
    )
    medians = [np.median([_count_em_iterations(n, seed) for seed in seeds]) for n in _FIGURES]
    yield Claim(
        "Batch EM",
        "Longer memories take longer to learn",
        f"Median E-steps for TFT, TF2T, TF3T: {format_numbers(medians, 0)}",
    )
    logs = [record_tit_for_n_tat(1, _US_LSTAR_ROUNDS, seed) for seed in seeds]
    printed = np.median([fit_us_lstar(log, revise=False).n_states for log in logs])
    revised = np.median([fit_us_lstar(log, revise=True).n_states for log in logs])
    yield Claim(
        "Theorem 7",
        "US-L* can need more states than observations",
        f"Median on {_US_LSTAR_ROUNDS} rounds of TFT: {printed:g} states as printed, "
        f"{revised:g} with revision",
    )


def _record_train_and_test(n: int, seed: int) -> tuple[Log, Log]:
    train_log = record_tit_for_n_tat(n, _TRAIN_ROUNDS, 2 * seed)
    test_log = record_tit_for_n_tat(n, _TEST_ROUNDS, 2 * seed + 1)
    return train_log, test_log


def _draw_initial_parameters(n_states: int, seed: int) -> HMMParameters:
    return HMMParameters.from_random(np.random.default_rng(seed), n_states, 2, 2)


def _compute_learning_curve(train_log: Log, test_log: Log, n_states: int, seed: int) -> Floats:
    """Return the agreement at each of `_CHECKPOINTS`."""
    initial = _draw_initial_parameters(n_states, seed)
    updates = iterate_stepwise_updates(train_log, initial, pseudo_count=_PSEUDO_COUNT)
    agreements = [
        parameters.to_machine(test_log.view, Inputs.OTHER).score(test_log).accuracy
        for round_number, parameters in enumerate(chain([initial], updates), 1)
        if round_number in _CHECKPOINTS
    ]
    return np.array(agreements)


def _draw_learned_machine(n: int, figure_number: int, seed: int) -> ExperimentOutputs:
    train_log, test_log = _record_train_and_test(n, seed)
    model = fit_stepwise_baum_welch(train_log, seed, states=n + 1)
    yield SvgFigure(f"figure-{figure_number:02}", model.to_svg())
    yield Claim(
        f"Figure {figure_number}",
        f"{n + 1} states recover the machine of TF{n}T",
        f"The machine drawn agrees on {model.score(test_log).accuracy:.1%} of moves",
    )


def _is_tf2t_learned(seed: int, pseudo_count: float) -> bool:
    train_log, test_log = _record_train_and_test(2, seed)
    try:
        model = fit_stepwise_baum_welch(train_log, seed, states=3, pseudo_count=pseudo_count)
    except InputError:  # the model gave probability 0 to an observed move
        return False
    return model.score(test_log).accuracy > _EXACT_AGREEMENT


def _count_em_iterations(n: int, seed: int) -> int:
    corpus = Corpus.from_log(record_tit_for_n_tat(n, _TRAIN_ROUNDS, seed), n + 1)
    initial = _draw_initial_parameters(n + 1, seed)
    result = run_em(corpus, Inputs.OTHER, initial, _MAX_EM_ITERATIONS, _EM_TOLERANCE)
    return len(result.objectives)
