"""LCM against four Markov teammates and an adversary. Its paper has proofs but no experiments."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from counterplay.catalog import strategy
from counterplay.core import named_games
from counterplay.core.games import BaseGame
from counterplay.core.match import run_rounds
from counterplay.core.player import Player, start_player
from counterplay.models.teammates import TEAM_GAME
from counterplay.reproduce.experiment import (
    Claim,
    ExperimentConfig,
    ExperimentOutputs,
    compute_mean_payoff,
    format_numbers,
    format_success_count,
    play_in_segments,
)
from counterplay.reproduce.plotting import PanelRow
from counterplay.utils.arrays import Floats, Ints

COORDINATION = named_games.game("coordination")
_CHECKPOINTS = [100, 200, 400, 700, 1000, 2000, 3000, 5000, 7000, *range(10_000, 50_001, 10_000)]
_EARLY_CHECKPOINT = _CHECKPOINTS.index(2000)
_ADVERSARY_ROUNDS = 20_000


class TeammateCase(NamedTuple):
    """A teammate and the correct result for it.

    Attributes:
        name: The strategy's name, without "-teammate".
        game: The stage game.
        features: The feature list that LCM is given.
        size: The length of the shortest prefix of `features` that models the teammate.
        optimum: The best response's mean payoff.
    """

    name: str
    game: BaseGame
    features: str
    size: int
    optimum: float


class _LearningCurves(NamedTuple):
    """Mean payoffs since the last checkpoint, and model sizes; shape (n_runs, n_checkpoints)."""

    returns: Floats
    sizes: Ints


TEAMMATES = [
    TeammateCase("strong", TEAM_GAME, "joint-1+joint-2+joint-3", 2, 0.9),
    TeammateCase("weak", TEAM_GAME, "joint-1+joint-2+joint-3", 2, 0.7),
    TeammateCase("parity", COORDINATION, "own-parity+joint-1+joint-2", 1, 1.0),
    TeammateCase("noisy-parity", COORDINATION, "own-parity+joint-1+joint-2", 1, 0.9),
]
_VARIANTS: dict[str, tuple[str, dict[str, Any]]] = {
    **{f"published, m = {m}": ("lcm-published", {"threshold": m}) for m in (10, 20, 50, 200)},
    "published, m = 50, no exploring": ("lcm-published", {"threshold": 50, "explore": False}),
    "practical, Model-Select": ("lcm", {"select": "model-select"}),
    "practical, no exploring": ("lcm", {"explore": False, "optimism": 0}),
    "practical": ("lcm", {}),
}
_CONVERGENT_VARIANTS = "practical", "practical, Model-Select", "published, m = 200"
_PLOTTED_VARIANTS = *_CONVERGENT_VARIANTS, "published, m = 50", "published, m = 10"


def run_variant_comparison(config: ExperimentConfig) -> ExperimentOutputs:
    """The return and the selected model size of each variant of LCM with each teammate."""
    results = {
        label: [_compute_curves(teammate, config, name, **options) for teammate in TEAMMATES]
        for label, (name, options) in _VARIANTS.items()
    }
    yield from _plot_curves(results)

    optima = format_numbers([teammate.optimum for teammate in TEAMMATES], 1)
    for label, teammate_curves in results.items():
        cells = []
        for teammate, curves in zip(TEAMMATES, teammate_curves, strict=True):
            correct_sizes = format_success_count(curves.sizes[:, -1] == teammate.size)
            cells.append(f"{curves.returns[:, -1].mean():.3f} ({correct_sizes})")
        yield Claim(f"LCM, {label}", f"Near-optimal return: {optima}", ", ".join(cells))

    early_returns = "; ".join(
        f"{results[label][0].returns[:, _EARLY_CHECKPOINT].mean():.3f} ({label})"
        for label in _CONVERGENT_VARIANTS
    )
    yield Claim(
        "LCM, speed",
        "A polynomial number of rounds suffices",
        f"Strong teammate, rounds 1,001 to 2,000: {early_returns}",
    )


def run_sensitivity_analysis(config: ExperimentConfig) -> ExperimentOutputs:
    """The effects of the planning horizon and of the order of the features."""
    strong, *_, noisy_parity = TEAMMATES
    returns = [
        _compute_curves(strong, config, "lcm", horizon=horizon).returns[:, -1].mean()
        for horizon in range(1, 5)
    ]
    yield Claim(
        "LCM, horizon",
        "The horizon must cover the mixing time",
        f"Horizons 1 to 4 earn {format_numbers(returns)} with the strong teammate",
    )
    reordered = noisy_parity._replace(features="joint-1+joint-2+own-parity")
    reordered_return = _compute_curves(reordered, config, "lcm").returns[:, -1].mean()
    yield Claim(
        "LCM, order",
        "Any order works if it holds the relevant features",
        f"{reordered_return:.3f} with noisy parity listed last",
    )


def run_against_adversary(config: ExperimentConfig) -> ExperimentOutputs:
    """The return that each safety mechanism secures."""
    variants = {
        "unprotected": {"guard": False, "fallback": False},
        "with the guard": {"fallback": False},
        "with regret matching too": {},
    }
    returns = ", ".join(
        f"{play_against_miscoordinator(_ADVERSARY_ROUNDS, config.seed, **options):.3f} {label}"
        for label, options in variants.items()
    )
    yield Claim(
        "LCM, safety",
        "The return ends near the security value, 0.5",
        f"Against an adversary that sees its mixed action: {returns}",
    )


@dataclass(frozen=True)
class _MiscoordinatorState:
    """An adversary that reads the mixed action of `target` and avoids its likelier action."""

    target: Player

    def act(self, u: float) -> int:
        # With two actions, the median of the distribution is its mode.
        return 1 - self.target.state.act(0.5)

    def observe(self, own: int, other: int) -> None:
        pass


def play_against_miscoordinator(rounds: int, seed: int, **options: Any) -> float:
    """Return the mean payoff of LCM with `options` against an adversary that miscoordinates."""
    lcm = start_player(strategy("lcm", **options), COORDINATION, 0, seed, noise=0.0, rounds=None)
    adversary = Player(_MiscoordinatorState(lcm), COORDINATION.get_view(1), seed)
    moves = np.empty((rounds, 2), dtype=np.int16)
    run_rounds(lcm, adversary, moves, 0.0, seed)
    return compute_mean_payoff(COORDINATION, moves)


def _compute_curves(
    teammate: TeammateCase, config: ExperimentConfig, learner_name: str, **options: Any
) -> _LearningCurves:
    learner = strategy(learner_name, features=teammate.features, **options)
    partner = strategy(f"{teammate.name}-teammate")
    returns = np.empty((config.runs, len(_CHECKPOINTS)))
    sizes = np.empty(returns.shape, dtype=np.int64)
    for run, seed in enumerate(config.get_seeds()):
        segments = play_in_segments(learner, partner, teammate.game, _CHECKPOINTS, seed)
        for checkpoint, (player, _, moves) in enumerate(segments):
            returns[run, checkpoint] = compute_mean_payoff(teammate.game, moves)
            sizes[run, checkpoint] = player.selected
    return _LearningCurves(returns, sizes)


def _plot_curves(results: Mapping[str, Sequence[_LearningCurves]]) -> ExperimentOutputs:
    titles = [f"{teammate.name} teammate" for teammate in TEAMMATES]
    return_plot = PanelRow(titles, "round", "return", xscale="log")
    size_plot = PanelRow(titles, "round", "selected model size", xscale="log")
    for i, teammate in enumerate(TEAMMATES):
        for label in _PLOTTED_VARIANTS:
            curves = results[label][i]
            return_plot.axes[i].plot(_CHECKPOINTS, curves.returns.mean(axis=0), label=label)
            size_plot.axes[i].plot(_CHECKPOINTS, curves.sizes.mean(axis=0), label=label)
        return_plot.axes[i].axhline(teammate.optimum, color="grey", ls=":", label="optimum")
        size_plot.axes[i].axhline(teammate.size, color="grey", ls=":", label="true size")
    yield return_plot.render_svg("lcm-return")
    yield size_plot.render_svg("lcm-size")
