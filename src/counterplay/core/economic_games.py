"""Standard games of experimental economics and of research on algorithmic pricing."""

from collections.abc import Iterable

import numpy as np

from counterplay.core.game_tables import MIN, SUM
from counterplay.core.games import MAX_ACTIONS, MAX_SEATS, BaseGame, Game, validate_table_size
from counterplay.core.markov_games import MarkovGame, make_aggregative_game
from counterplay.utils.validation import validate_float, validate_int

# The baseline of Calvano, Calzolari, Denicolò and Pastorello (2020).
_COST = 1.0
_QUALITY = 2.0
_DIFFERENTIATION = 0.25
_GRID_MARGIN = 0.1
"""The price grid extends beyond the Nash and monopoly prices by this share of their distance."""
_BISECTION_STEPS = 60
_DECIMALS = 12
"""Rounding keeps equal payoffs equal, and prints 1.2 in place of 1.2000000000000002."""


def _format_labels(values: Iterable[float]) -> list[str]:
    return [f"{value:.4g}" for value in values]


def make_public_goods(*, name: str, players: int, multiplier: float, levels: int) -> Game:
    """Each player gives part of an endowment of 1, and all share `multiplier` times the total."""
    players = validate_int("players", players, 2, MAX_SEATS)
    multiplier = validate_float("multiplier", multiplier, maximum=1e6)
    levels = validate_int("levels", levels, 2, MAX_ACTIONS)
    contributions = np.linspace(0, 1, levels)
    totals = np.linspace(0, players, players * (levels - 1) + 1)
    payoffs = np.round(1 - contributions[:, None] + multiplier * totals / players, _DECIMALS)
    return make_aggregative_game(players, SUM, payoffs, _format_labels(contributions), name)


def make_minimum_effort(*, name: str, players: int, levels: int) -> Game:
    """The coordination game of Van Huyck, Battalio and Beil (1990)."""
    players = validate_int("players", players, 2, MAX_SEATS)
    efforts = np.arange(1, validate_int("levels", levels, 2, MAX_ACTIONS) + 1)
    payoffs = (6 + 2 * efforts - efforts[:, None]) / 10
    return make_aggregative_game(players, MIN, payoffs, _format_labels(efforts), name)


def make_logit_pricing(*, name: str, firms: int, prices: int, shock: float) -> BaseGame:
    """Bertrand competition with logit demand. `shock` shifts the quality of the outside good."""
    firms = validate_int("firms", firms, 2, MAX_SEATS)
    prices = validate_int("prices", prices, 2, MAX_ACTIONS)
    shock = validate_float("shock", shock, maximum=10)
    outside_qualities = [-shock, 0.0, shock] if shock else [0.0]
    validate_table_size(name, len(outside_qualities) * firms * prices**firms, "payoffs")
    nash_price = _solve_symmetric_price(firms, cartel_size=1)
    monopoly_price = _solve_symmetric_price(firms, cartel_size=firms)
    margin = _GRID_MARGIN * (monopoly_price - nash_price)
    grid = np.linspace(nash_price - margin, monopoly_price + margin, prices)
    joint_prices = grid[np.indices((prices,) * firms, np.int8)]
    weights = np.exp((_QUALITY - joint_prices) / _DIFFERENTIATION)
    profits = [
        (joint_prices - _COST)
        * weights
        / (weights.sum(axis=0) + np.exp(quality / _DIFFERENTIATION))
        for quality in outside_qualities
    ]
    labels = [f"{price:.3f}" for price in grid]
    if not shock:
        return Game(profits[0], labels, name)
    transitions = np.full((3, 3), 1 / 3)
    states = ["high", "medium", "low"]  # of demand, which falls as the outside good improves
    return MarkovGame(
        np.array(profits), transitions, transitions[0], actions=labels, states=states, name=name
    )


def _solve_symmetric_price(n_firms: int, cartel_size: int) -> float:
    """Solve (price - cost) * (1 - cartel_size * share) = differentiation, by bisection."""
    low = _COST
    high = _COST + _QUALITY
    for _ in range(_BISECTION_STEPS):
        price = (low + high) / 2
        weight = np.exp((_QUALITY - price) / _DIFFERENTIATION)
        share = weight / (n_firms * weight + 1)
        if (price - _COST) * (1 - cartel_size * share) < _DIFFERENTIATION:
            low = price
        else:
            high = price
    return price


def make_sequential_pricing(*, name: str, prices: int) -> MarkovGame:
    """The duopoly of Maskin and Tirole (1988). A state is the mover and its rival's price."""
    n_prices = validate_int("prices", prices, 2, 50)  # The transitions take 4 * prices**4 entries.
    grid = np.linspace(0, 1, n_prices)
    # The profit of a firm, by its own price and its rival's.
    shares = np.where(grid[:, None] < grid, 1.0, np.where(grid[:, None] == grid, 0.5, 0.0))
    profits = shares * (grid * (1 - grid))[:, None]
    # The axes begin with the mover and the standing price.
    payoffs = np.zeros((2, n_prices, 2, n_prices, n_prices))
    payoffs[0] = np.stack([profits.T, profits], axis=1)[..., :, None]
    payoffs[1] = np.stack([profits, profits.T], axis=1)[..., None, :]
    transitions = np.zeros((2, n_prices, n_prices, n_prices, 2, n_prices))
    transitions[0, ..., 1, :] = np.eye(n_prices)[:, None]
    transitions[1, ..., 0, :] = np.eye(n_prices)
    labels = _format_labels(grid)
    return MarkovGame(
        payoffs.reshape(2 * n_prices, 2, n_prices, n_prices),
        transitions.reshape(2 * n_prices, n_prices, n_prices, 2 * n_prices),
        initial=np.repeat([1 / n_prices, 0], n_prices),
        active=np.eye(2).repeat(n_prices, axis=0),
        actions=labels,
        states=[f"seat {seat} faces {label}" for seat in (0, 1) for label in labels],
        name=name,
    )


def make_stochastic_pd(*, name: str) -> MarkovGame:
    """The donation game of Hilbe et al. (2018), in which only mutual cooperation keeps it rich."""
    matrices = [np.round([[benefit - 1, -1], [benefit, 0]], _DECIMALS) for benefit in (2.0, 1.2)]
    transitions = np.eye(2)[[[0, 1], [1, 1]]]
    return MarkovGame(
        np.array([[matrix, matrix.T] for matrix in matrices]),
        np.array([transitions] * 2),
        actions=["C", "D"],
        states=["rich", "poor"],
        name=name,
    )


def make_ultimatum(*, name: str, total: int) -> MarkovGame:
    """An offer and its response are two rounds. The states are the proposal and each offer."""
    total = validate_int("total", total, 1, MAX_ACTIONS - 1)
    offers = np.arange(total + 1)
    n_states = len(offers) + 1
    payoffs = np.zeros((n_states, 2, len(offers), 2))
    payoffs[1:, :, :, 0] = np.c_[total - offers, offers][..., None]
    transitions = np.zeros((n_states, len(offers), 2, n_states))
    transitions[0, offers, :, offers + 1] = 1
    transitions[1:, :, :, 0] = 1
    return MarkovGame(
        payoffs,
        transitions,
        active=np.eye(2)[np.minimum(np.arange(n_states), 1)],
        actions=[list(map(str, offers)), ["accept", "reject"]],
        states=["proposal", *(f"offer {offer}" for offer in offers)],
        name=name,
    )
