"""Mescheder's Figures 8 to 10, and the closed loop that he proposes.

A round's *error* is the absolute difference between the predicted and the true P(cooperate).
"""

from collections.abc import Mapping, Sequence
from itertools import islice

import numpy as np

from counterplay.agents.q_learning import QLearning
from counterplay.catalog import strategy
from counterplay.core.log import Log
from counterplay.core.match import play
from counterplay.learn.iohmm.state_splitting import (
    DEFAULT_WINDOW,
    StateSplitter,
    draw_initial_model,
    split_into_windows,
)
from counterplay.learn.moving_average import moving_average
from counterplay.models.classic_strategies import make_classic
from counterplay.models.machine import Inputs
from counterplay.reproduce.experiment import (
    PD,
    Claim,
    ExperimentConfig,
    ExperimentOutputs,
    SvgFigure,
    compute_mean_payoff,
    format_numbers,
    format_success_count,
    record_opponent,
    record_tit_for_n_tat,
)
from counterplay.reproduce.plotting import PanelRow
from counterplay.reproduce.q_learning import compute_first_action_probability
from counterplay.responses.best_response import best_response
from counterplay.utils.arrays import Floats

ROUNDS = 2500
_MEMORIES = 1, 2, 3
"""The values of n in Tit-for-n-Tat."""
_INITIAL_STATES = 2
_LEARNING_RATES = 0.01, 0.1, 0.5
_FIGURE_10_LEARNING_RATE = 0.1
_SPLIT_TEST_CLAIMS = {
    "printed": "Splitting finds the missing states",
    "repaired": "Not in the source",
    "return": "Proposed as future work",
}
_SOLVED_ERROR = 0.01
_ROUNDS_PER_BIN = 100
_BIN_CENTERS = np.arange(_ROUNDS_PER_BIN // 2, ROUNDS, _ROUNDS_PER_BIN)
_CLOSED_LOOP_ROUNDS = 3000
_CLOSED_LOOP_BURN_IN = 2000


def record_q_learner(alpha: float, seed: int) -> tuple[Log, Floats]:
    """Return a Boltzmann Q-learner's moves against random play, and its P(C) in each round."""
    learner = QLearning(alpha, gamma=0.0, temperature=1.0, memory=0)
    log = record_opponent(learner, ROUNDS, seed)
    replay = learner.start(PD, 1, seed)
    probabilities = []
    for own, other in zip(log.own.tolist(), log.other.tolist(), strict=True):
        probabilities.append(compute_first_action_probability(replay))
        replay.observe(own, other)
    return log, np.array(probabilities)


def run_against_machines(config: ExperimentConfig) -> ExperimentOutputs:
    """Figure 8: the error of each split test against Tit-for-n-Tat."""
    errors = {test: _compute_machine_errors(test, config) for test in _SPLIT_TEST_CLAIMS}
    plot = PanelRow([f"Tit-for-{n}-Tat" for n in _MEMORIES], "round", "error")
    for test, test_errors in errors.items():
        line_style = ":" if test == "return" else "-"  # it would hide the repaired test's line
        for axes, run_errors in zip(plot.axes, test_errors, strict=True):
            axes.plot(_BIN_CENTERS, _average_by_bin(run_errors), label=test, ls=line_style)
    yield plot.render_svg("figure-08")

    initial_error = errors["printed"][..., :DEFAULT_WINDOW].mean()
    second_window_errors = errors["printed"][..., DEFAULT_WINDOW : 2 * DEFAULT_WINDOW].mean(
        axis=(1, 2)
    )
    yield Claim(
        "Figure 8",
        "A large first drop in error, but convergence is not assured",
        f"From {initial_error:.2f} to {format_numbers(second_window_errors)} "
        "for TFT, TF2T, TF3T after one window",
    )
    for test, source in _SPLIT_TEST_CLAIMS.items():
        final_errors = errors[test][..., -DEFAULT_WINDOW:].mean(axis=-1)
        solved = ", ".join(format_success_count(row < _SOLVED_ERROR) for row in final_errors)
        yield Claim(
            f"Splitting, {test}",
            source,
            f"Error after four windows {format_numbers(final_errors.mean(axis=1))}; "
            f"under {_SOLVED_ERROR} in {solved}",
        )


def run_against_q_learners(config: ExperimentConfig) -> ExperimentOutputs:
    """Figures 9 and 10: splitting against Q-learners, and beside a moving average."""
    errors: dict[float, list[Floats]] = {alpha: [] for alpha in _LEARNING_RATES}
    baseline_errors: list[Floats] = []
    has_split = []
    for alpha in _LEARNING_RATES:
        for seed in config.get_seeds():
            log, expected = record_q_learner(alpha, seed)
            predictions, n_states = _predict_online(log, "printed", seed)
            errors[alpha].append(abs(predictions - expected))
            has_split.append(n_states > _INITIAL_STATES)
            if alpha == _FIGURE_10_LEARNING_RATE:
                baseline_errors.append(abs(moving_average(log)[:, 0] - expected))

    curves = {f"rate {alpha}": run_errors for alpha, run_errors in errors.items()}
    yield _plot_errors("figure-09", "Splitting against Q-learners", curves)
    final_errors = [_average_last_window(run_errors) for run_errors in errors.values()]
    yield Claim(
        "Figure 9",
        "Error rises with the learning rate; mostly no state splits",
        f"{format_numbers(final_errors)} at rates {format_numbers(_LEARNING_RATES, 2)}; "
        f"a split in {format_success_count(has_split)}",
    )

    curves = {"splitting": errors[_FIGURE_10_LEARNING_RATE], "moving average": baseline_errors}
    title = f"Against a Q-learner of rate {_FIGURE_10_LEARNING_RATE}"
    yield _plot_errors("figure-10", title, curves)
    splitting_error, baseline_error = map(_average_last_window, curves.values())
    yield Claim(
        "Figure 10",
        "Splitting and a moving average err about equally",
        f"{splitting_error:.3f} against {baseline_error:.3f}",
    )


def run_closed_loop(config: ExperimentConfig) -> ExperimentOutputs:
    """The payoff of alternating between fitting and best-responding, relative to the optimum."""
    for test in ("printed", "repaired"):
        ratios = np.array([_compute_payoff_ratios(test, n, config) for n in _MEMORIES])
        yield Claim(
            f"Closed loop, {test}",
            "Proposed as future work",
            f"{format_numbers(ratios.mean(axis=1))} of the best payoff against TFT, TF2T, TF3T in "
            f"rounds {_CLOSED_LOOP_BURN_IN + 1:,} to {_CLOSED_LOOP_ROUNDS:,}; "
            f"worst run {ratios.min():.3f}",
        )


def _predict_online(log: Log, test: str, seed: int) -> tuple[Floats, int]:
    """Return each round's P(C) by the model of the earlier windows, and the last model's size."""
    models = [draw_initial_model(2, 2, seed)]
    for window in islice(
        split_into_windows(log, DEFAULT_WINDOW), log.n_moves // DEFAULT_WINDOW - 1
    ):
        models.append(StateSplitter(test).refit_window(window, models[-1]))
    predictions = [model.to_machine(log.view, Inputs.OTHER).predict(log)[:, 0] for model in models]
    return np.choose(log.rounds // DEFAULT_WINDOW, predictions), len(models[-1].opening)


def _compute_machine_errors(test: str, config: ExperimentConfig) -> Floats:
    """Return the errors against Tit-for-n-Tat, shape (n_memories, n_runs, n_rounds)."""
    errors = np.empty((len(_MEMORIES), config.runs, ROUNDS))
    for i, n in enumerate(_MEMORIES):
        for run, seed in enumerate(config.get_seeds()):
            log = record_tit_for_n_tat(n, ROUNDS, seed)
            predictions, _ = _predict_online(log, test, seed)
            errors[i, run] = np.where(log.own == 0, 1 - predictions, predictions)
    return errors


def _compute_payoff_ratios(test: str, n: int, config: ExperimentConfig) -> Floats:
    """Return each run's payoff against Tit-for-`n`-Tat, divided by the best response's."""
    agent = strategy("closed-loop", test=test)
    opponent = make_classic(f"tit-for-{n}-tat")
    payoffs = []
    for seed in config.get_seeds():
        moves = play(agent, opponent, PD, _CLOSED_LOOP_ROUNDS, seed=seed).moves
        payoffs.append(compute_mean_payoff(PD, moves[_CLOSED_LOOP_BURN_IN:]))
    return np.array(payoffs) / best_response(opponent, PD, seat=0, discount=1).mean_payoff


def _average_by_bin(run_errors: Floats) -> Floats:
    return run_errors.reshape(len(run_errors), -1, _ROUNDS_PER_BIN).mean(axis=(0, 2))


def _average_last_window(run_errors: Sequence[Floats]) -> float:
    return float(np.array(run_errors)[:, -DEFAULT_WINDOW:].mean())


def _plot_errors(name: str, title: str, curves: Mapping[str, Sequence[Floats]]) -> SvgFigure:
    plot = PanelRow([title], "round", "error")
    for label, run_errors in curves.items():
        plot.axes[0].plot(_BIN_CENTERS, _average_by_bin(np.array(run_errors)), label=label)
    return plot.render_svg(name)
