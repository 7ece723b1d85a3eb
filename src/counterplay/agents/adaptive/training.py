"""Training the adaptive agent on a population of opponents.

Each opponent becomes one type of the prior. An opponent without a model is played against random
probes, and a type is fitted to the rollouts. The agent then plays it, which adds data where errors
of the fit mislead the plan, and the types are fitted and planned for again.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial

import numpy as np

from counterplay.agents.adaptive.agent import Adaptive
from counterplay.agents.adaptive.rollouts import RolloutBuffer, draw_probes
from counterplay.agents.adaptive.type_fitting import fit_type
from counterplay.agents.adaptive.type_prior import Prior, make_shaped_planner
from counterplay.core.games import BaseGame, require_matrix_game
from counterplay.core.log import MISSING, Log
from counterplay.core.player import Playable
from counterplay.models.machine import Machine
from counterplay.models.model import Model
from counterplay.models.population import Population
from counterplay.plan.point_based_policy_iteration import PlanningBudget, improve_controller
from counterplay.utils import parallel, progress
from counterplay.utils.arrays import normalize_rows
from counterplay.utils.errors import InputError
from counterplay.utils.validation import validate_float, validate_int

MAX_OPPONENTS = 1000
MAX_TRANSITIONS = 400_000
"""The limit on the states of all the types, times the outcomes of the game."""
_MIN_MOVES_PER_TYPE = 500
"""Players with fewer moves in a log are pooled into one type."""
_MAX_INDIVIDUAL_TYPES = 250
"""Keeps the types of a log, of up to 16 states each, within `MAX_TRANSITIONS` in most games."""
_N_ON_POLICY_ITERATIONS = 2
_ON_POLICY_ROUNDS = [150] * 16 + [500] * 4
"""The lengths of the matches in one iteration. Only long ones reveal slow changes of state."""

_MAX_BUDGET = PlanningBudget(
    n_beliefs=3000, max_nodes=128, n_samples=6, max_sweeps=3, tolerance=2e-3
)
_MIN_BELIEFS = 300
_BELIEFS_PER_STATE = 5


def train(
    opponents: Log | Playable | Iterable[Playable],
    game: BaseGame | None = None,
    noise: float | Sequence[float] = 0.0,
    seed: int = 0,
    *,
    seat: int | None = None,
) -> Adaptive:
    """Train an adaptive agent whose prior is uniform over `opponents`.

    Args:
        opponents: A log of the opponents' play, or any mix of strategies, fitted models and
            populations, at most 1,000.
        game: The game to train for. By default, that of the log or of the first model.
        noise: The noise level, or several. A match uses the plan for the nearest level.
        seed: The seed of all random choices. The same seed gives the same agent.
        seat: The agent's seat, 0 or 1. By default both, if they differ.

    Returns:
        A strategy for any game whose outcomes both players rank as in `game`. `save` writes it.

    Raises:
        InputError: If there is no two-player matrix game, or the types' states times the game's
            outcomes exceed 400,000.
    """
    noise_levels = [validate_float("noise", x) for x in np.ravel(np.array(noise, dtype=object))]
    if not noise_levels:
        raise InputError("noise must hold at least one level")
    source = opponents if isinstance(opponents, Log) else _validate_opponents(opponents)
    game = game or getattr(source if isinstance(source, Log) else source[0], "game", None)
    if not isinstance(game, BaseGame):
        raise InputError('train needs a game, such as counterplay.game("pd")')
    require_matrix_game(game, "train")
    seed = validate_int("seed", seed)
    if seat is None:
        opponent_seats = _infer_opponent_seats(source, game)
    else:
        opponent_seats = [1 - validate_int("seat", seat, maximum=1)]

    priors = []
    for opponent_seat in opponent_seats:
        if isinstance(source, Log):
            log = source if game.symmetric else source.select(seat=opponent_seat)
            population = _fit_population(log, seed)
            priors.append(_plan_prior(population, game, opponent_seat, noise_levels, seed))
        else:
            priors.append(_train_on_strategies(source, game, opponent_seat, noise_levels, seed))
    return Adaptive(priors=tuple(priors))


def _validate_opponents(opponents: Playable | Iterable[Playable]) -> list[Playable]:
    if isinstance(opponents, Mapping):
        opponents = opponents.values()
    strategies = list(opponents) if isinstance(opponents, Iterable) else [opponents]
    has_names = any(isinstance(strategy, str) for strategy in strategies)
    if has_names or not 1 <= len(strategies) <= MAX_OPPONENTS:
        raise InputError(
            f"opponents must be a Log, or from 1 to {MAX_OPPONENTS:,} strategies such as "
            'counterplay.strategy("grim")'
        )
    return strategies


def _infer_opponent_seats(opponents: Log | list[Playable], game: BaseGame) -> list[int]:
    """Return the seats of the log or of the fitted models, or else all that differ."""
    if game.symmetric:
        return [1]
    if isinstance(opponents, Log):
        return list(opponents.seats)
    models = [opponent for opponent in opponents if isinstance(opponent, Model)]
    return sorted({model.seat for model in models if model.seat is not None}) or [0, 1]


def _fit_population(log: Log, seed: int) -> Population:
    """Fit a type to each player with enough moves, and one to all the others."""
    subjects = log.player_indices
    move_counts = np.bincount(log.repeat_per_move(subjects), log.chosen != MISSING)
    candidates = np.argsort(-move_counts)[:_MAX_INDIVIDUAL_TYPES]
    individuals = candidates[move_counts[candidates] >= _MIN_MOVES_PER_TYPE]
    masks = [subjects == subject for subject in individuals]
    if move_counts.sum() > move_counts[individuals].sum():
        masks.append(~np.isin(subjects, individuals))
    if not masks:
        raise InputError("Every move of the log is missing, so no type can be fitted")
    types = _fit_types([log.take_trajectories(mask) for mask in masks], seed)
    subject_counts = np.array([len(np.unique(subjects[mask])) for mask in masks])
    return Population(tuple(types), normalize_rows(subject_counts))


def _train_on_strategies(
    opponents: list[Playable],
    game: BaseGame,
    opponent_seat: int,
    noise_levels: list[float],
    seed: int,
) -> Prior:
    rng = np.random.default_rng([seed, opponent_seat])
    known_types = []
    buffers = []
    for opponent in opponents:
        if isinstance(opponent, Model):
            known_types.append(opponent.to_machine(game.get_view(opponent_seat)))
        else:
            buffers.append(RolloutBuffer(opponent, game, opponent_seat))

    def run_iteration(agent: Adaptive | None) -> Prior:
        """Add rollouts of `agent`, or of random probes if it is None, then refit and replan."""
        for buffer in progress.track_items(buffers, "Playing", len(buffers)):
            matches: list[tuple[Playable, int]]
            if agent:
                matches = [(agent, rounds) for rounds in _ON_POLICY_ROUNDS]
            else:
                matches = draw_probes(game.get_view(1 - opponent_seat), rng)
            for i, (strategy, rounds) in enumerate(matches):
                noise = noise_levels[i % len(noise_levels)]
                buffer.add_match(strategy, rounds, noise, int(rng.integers(2**32)))
        types = (*known_types, *_fit_types([buffer.to_log() for buffer in buffers], seed))
        population = Population(types, np.full(len(types), 1 / len(types)))
        return _plan_prior(population, game, opponent_seat, noise_levels, seed)

    prior = run_iteration(None)
    for _ in range(_N_ON_POLICY_ITERATIONS if buffers else 0):
        prior = run_iteration(Adaptive(priors=(prior,)))
    return prior


def _fit_types(logs: list[Log], seed: int) -> list[Machine]:
    types = parallel.map_in_threads(partial(fit_type, seed=seed), logs)
    return list(progress.track_items(types, "Fitting", len(logs)))


def _plan_prior(
    population: Population, game: BaseGame, opponent_seat: int, noise_levels: list[float], seed: int
) -> Prior:
    max_states = MAX_TRANSITIONS // game.payoffs[0].size
    if population.n_states > max_states:
        raise InputError(
            f"The opponents have {population.n_states:,} states in all, and in this game the limit "
            f"is {max_states:,}. Train on fewer opponents, or on smaller models"
        )
    types = population.to_machine(game.get_view(opponent_seat)).with_metadata(usage=None)
    n_beliefs = min(_MAX_BUDGET.n_beliefs, _MIN_BELIEFS + _BELIEFS_PER_STATE * types.n_states)
    budget = _MAX_BUDGET._replace(n_beliefs=n_beliefs)
    plans = {}
    for noise in progress.track_items(noise_levels, "Planning", len(noise_levels)):
        planner = make_shaped_planner(types, game, 1 - opponent_seat, noise)
        plans[noise] = improve_controller(planner, budget, seed)
    return Prior(types, plans)
