"""Mescheder's Figures 1 and 2, and his model-free baselines."""

from itertools import cycle, product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.special import expit, logit

from counterplay.agents.q_learning import QLearning
from counterplay.catalog import strategy
from counterplay.core import named_games
from counterplay.core.games import BaseGame, Game
from counterplay.core.match import play
from counterplay.reproduce.experiment import (
    PD,
    Claim,
    ExperimentConfig,
    ExperimentOutputs,
    compute_mean_payoff,
    format_success_count,
    play_in_segments,
)
from counterplay.reproduce.plotting import PanelRow
from counterplay.utils.arrays import Bools, Floats

_BATTLE_OF_THE_SEXES = named_games.game("bos")
_INITIAL_POLICIES = list(product([0.1, 0.3, 0.5, 0.7, 0.9], repeat=2))
"""Each seat's initial probability of action 0."""
_MATCHES_PER_RUN = 5
_CHECKPOINTS = np.unique(np.geomspace(1, 20_000, 24).round()).astype(int)
_TRAINING_ROUNDS = 18_000
_EVALUATION_ROUNDS = 2000


def compute_first_action_probability(player: Any) -> float:
    """Return the policy of a stateless Boltzmann Q-learner with two actions."""
    q_values = player.state.q[0]
    return float(expit((q_values[0] - q_values[1]) / player.state.learner.temperature))


def run_self_play(config: ExperimentConfig) -> ExperimentOutputs:
    """Figures 1 and 2: the policy trajectories of two Boltzmann Q-learners."""
    conditions = {
        "Q starts near 0": (PD, 0.0),
        "Q starts near 5": (PD, 5.0),
        "payoffs / 5, Q near 0.5": (Game(PD.payoffs / 5), 0.5),
    }
    plot = PanelRow([*conditions], "P(C), seat 0", "P(C), seat 1")
    outcomes = []
    for axes, (title, (game, initial_q)) in zip(plot.axes, conditions.items(), strict=True):
        policies = _trace_policies(game, config, initial_q, alpha=0.01, temperature=0.01)
        _plot_policies(axes, policies)
        outcomes.append(f"{format_success_count(_ends_in_action(policies, 1))} ({title})")
    yield plot.render_svg("figure-01")
    yield Claim("Figure 1", "Two Q-learners end in mutual defection", "; ".join(outcomes))

    plot = PanelRow(["Battle of the Sexes"], "P(opera), seat 0", "P(opera), seat 1")
    policies = _trace_policies(_BATTLE_OF_THE_SEXES, config, 0.0, alpha=0.001, temperature=0.05)
    _plot_policies(plot.axes[0], policies)
    yield plot.render_svg("figure-02")
    opera = format_success_count(_ends_in_action(policies, 0))
    football = format_success_count(_ends_in_action(policies, 1))
    yield Claim("Figure 2", "The start decides the venue", f"{opera} opera, {football} football")


def run_baselines(config: ExperimentConfig) -> ExperimentOutputs:
    """Hyper-Q and fictitious play against TF2T, and the adversary of Theorem 2."""
    hyper_q_payoff = np.mean([_evaluate_hyper_q(seed) for seed in config.get_seeds()])
    players = strategy("fictitious-play"), strategy("tit-for-2-tat")
    match = play(*players, PD, _EVALUATION_ROUNDS, seed=config.seed)
    yield Claim(
        "Baselines",
        "Neither Hyper-Q nor fictitious play can represent TF2T",
        f"They earn {hyper_q_payoff:.2f} and {match.mean_payoffs[0]:.2f} a round; "
        "the best response earns 4",
    )
    players = strategy("tit-for-tat"), strategy("adversary:tit-for-tat")
    match = play(*players, _BATTLE_OF_THE_SEXES, _EVALUATION_ROUNDS, seed=config.seed)
    yield Claim(
        "Theorem 2",
        "An opponent that simulates a learner holds it to 0",
        f"TFT earns {match.mean_payoffs[0]:.2f} a round in Battle of the Sexes",
    )


def _trace_policies(
    game: BaseGame, config: ExperimentConfig, initial_q: float, alpha: float, temperature: float
) -> Floats:
    """Return both seats' probabilities of action 0, shape (n_matches, 1 + n_checkpoints, 2)."""

    def make_learner(probability: float) -> QLearning:
        q_values = [initial_q + temperature * logit(probability), initial_q]
        return QLearning(alpha, gamma=0.0, temperature=temperature, memory=0, initial=q_values)

    traces = []
    for seed, initial_policies in zip(config.get_seeds(_MATCHES_PER_RUN), cycle(_INITIAL_POLICIES)):
        first, second = map(make_learner, initial_policies)
        trace = [list(initial_policies)]
        for *players, _ in play_in_segments(first, second, game, _CHECKPOINTS, seed):
            trace.append([compute_first_action_probability(player) for player in players])
        traces.append(trace)
    return np.array(traces)


def _ends_in_action(policies: Floats, action: int) -> Bools:
    """Return, for each match, whether both final policies prefer `action`."""
    is_preferred = policies[:, -1] > 0.5 if action == 0 else policies[:, -1] < 0.5
    return np.asarray(is_preferred.all(axis=1))


def _plot_policies(axes: Axes, policies: Floats) -> None:
    """Draw one trajectory for each initial policy, colored by its outcome."""
    shown = policies[: len(_INITIAL_POLICIES)]
    for trace, ends_in_second_action in zip(shown, _ends_in_action(shown, 1), strict=True):
        axes.plot(*trace.T, color="C0" if ends_in_second_action else "C1", lw=0.8, alpha=0.5)
    axes.plot(*shown[:, 0].T, "k.", ms=3)
    axes.set(xlim=(-0.05, 1.05), ylim=(-0.05, 1.05))


def _evaluate_hyper_q(seed: int) -> float:
    """Return the mean payoff against TF2T after training, with exploration turned off."""
    checkpoints = [_TRAINING_ROUNDS, _TRAINING_ROUNDS + _EVALUATION_ROUNDS]
    players = strategy("hyper-q"), strategy("tit-for-2-tat")
    segments = play_in_segments(*players, PD, checkpoints, seed)
    learner, _, _ = next(segments)
    learner.state = learner.state._replace(epsilon=0.0)
    _, _, moves = next(segments)
    return compute_mean_payoff(PD, moves)
