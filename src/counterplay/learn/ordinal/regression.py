"""An ordered logit (McCullagh, 1980) with inertia, focal actions and slips, for several types.

A type repeats its last action, slips, or follows its *rule*. The rule plays the action nearest to

    location + scale * (a standard logistic variable),

where the location is linear in the regressors. The ends of the range censor it, as in a Tobit
model, and with two actions it is a logistic threshold. Rule and slips are reweighted by how focal
each action is, which all types share. Where a regressor is unknown, as in the first round, location
and scale have a term of their own.

Actions and regressors are standardized to [-1/2, 1/2], so that one prior suits any units. Arrays
have the cells on their last axis, where NumPy is fastest.
"""

import math
from typing import NamedTuple

import numpy as np

from counterplay.learn.ordinal.design import Design
from counterplay.utils.arrays import Bools, Floats, Ints

RULE, SLIP, REPEAT = range(3)
"""The indices of a type's components."""
N_SCALE_TERMS = 2
"""The log scale is a constant, plus a term for cells with an unknown regressor."""

# The normal priors. A scale of a tenth of the range is typical of people, and programs have less.
_LOCATION_PRIOR_SD = 0.7
_LOG_SCALE_PRIOR_MEANS = math.log(0.07), 0.0
_LOG_SCALE_PRIOR_SD = 1.5
_MIN_PROBABILITY = 1e-13
"""A floor on differences of the logistic function, which are rounding errors below it."""
_INITIAL_LOG_SCALE = math.log(0.15)
_INITIAL_COMPONENT_WEIGHTS = 0.65, 0.05, 0.3


class Rules(NamedTuple):
    """The parameters of all types.

    Attributes:
        coefficients: Shape (n_types, n_coefficients): the location's constant, its slope on each
            regressor and its term for unknown regressors, and then the log scale's terms.
        weights: The probability of each component, of shape (n_types, n_components). REPEAT exists
            only if the own last action is an input.
        focal: The log weight of each action, of shape (n_actions,), or None if all are equal.
    """

    coefficients: Floats
    weights: Floats
    focal: Floats | None = None

    def take_types(self, indices: list[int]) -> Rules:
        return Rules(self.coefficients[indices], self.weights[indices], self.focal)


class CellTable(NamedTuple):
    """Some cells of a design, in standard units.

    Attributes:
        terms: The regressor of each coefficient, of shape (n_coefficients, n_cells).
        cuts: The midpoints between neighboring actions, ascending, of shape (n_actions - 1,).
        ranks: Each action's rank by value, of shape (n_actions,).
        is_repeat: Marks the own last action, of shape (n_actions, n_cells).
    """

    terms: Floats
    cuts: Floats
    ranks: Ints
    is_repeat: Bools

    @staticmethod
    def from_design(design: Design, cells: Ints | slice = slice(None)) -> CellTable:
        inputs = design.cell_inputs[cells].T
        is_start = design.is_start[cells]
        slope_terms = [
            np.nan_to_num(standardize_values(row, regressor.values))
            for row, regressor in zip(inputs, design.regressors, strict=True)
        ]
        ones = np.ones(len(is_start))
        levels = np.sort(standardize_values(design.values, design.values))
        last_values = inputs[0] if design.uses_own else ones * np.nan
        return CellTable(
            terms=np.array([ones, *slope_terms, is_start, ones, is_start]),
            cuts=(levels[1:] + levels[:-1]) / 2,
            ranks=np.argsort(np.argsort(design.values)),
            is_repeat=design.values[:, None] == last_values,
        )


class Emissions(NamedTuple):
    """The probabilities of the actions. Shapes are (n_types, n_actions, n_cells) unless stated.

    Attributes:
        total: Those of the mixture of components.
        rule: Those of the rule.
        slip: Those of a slip, of shape (n_actions,).
        scores: The derivatives of log `rule` by the location and by the log scale.
    """

    total: Floats
    rule: Floats
    slip: Floats
    scores: tuple[Floats, Floats]


def standardize_values(values: Floats, reference: Floats) -> Floats:
    """Apply to `values` the affine map that takes the range of `reference` to [-1/2, 1/2]."""
    return (values - reference.min()) / np.ptp(reference) - 0.5


def create_initial_rules(design: Design) -> Rules:
    """Return one diffuse type that ignores its regressors."""
    coefficients = np.zeros((1, len(design.regressors) + 2 + N_SCALE_TERMS))
    coefficients[0, -N_SCALE_TERMS] = _INITIAL_LOG_SCALE
    weights = np.array([_INITIAL_COMPONENT_WEIGHTS[: None if design.uses_own else REPEAT]])
    return Rules(coefficients, weights / weights.sum())


def get_prior(n_coefficients: int) -> tuple[Floats, Floats]:
    """Return the prior mean and precision of each coefficient."""
    n_location_terms = n_coefficients - N_SCALE_TERMS
    deviations = [_LOCATION_PRIOR_SD] * n_location_terms + [_LOG_SCALE_PRIOR_SD] * N_SCALE_TERMS
    return np.r_[np.zeros(n_location_terms), _LOG_SCALE_PRIOR_MEANS], np.array(deviations) ** -2


def compute_locations_and_scales(rules: Rules, table: CellTable) -> tuple[Floats, Floats]:
    """Return both in standard units, each of shape (n_types, n_cells)."""
    locations = rules.coefficients[:, :-N_SCALE_TERMS] @ table.terms[:-N_SCALE_TERMS]
    log_scales = rules.coefficients[:, -N_SCALE_TERMS:] @ table.terms[-N_SCALE_TERMS:]
    return locations, np.exp(log_scales)


def compute_emissions(rules: Rules, table: CellTable) -> Emissions:
    """Evaluate each type's distribution over actions in each cell of `table`."""
    locations, scales = compute_locations_and_scales(rules, table)
    z = (table.cuts[:, None] - locations[:, None]) / scales[:, None]
    cdf = 0.5 + 0.5 * np.tanh(0.5 * z)
    density = cdf * (1 - cdf)

    def difference_by_action(values: Floats, upper_limit: float = 0.0) -> Floats:
        """Return `values` at each action's upper cut less those at its lower cut."""
        differences = np.empty((len(values), len(table.ranks), values.shape[2]))
        differences[:, :-1] = values
        differences[:, -1] = upper_limit
        differences[:, 1:] -= values
        return differences[:, table.ranks]

    masses = difference_by_action(cdf, 1.0) + _MIN_PROBABILITY
    slip = np.ones(len(table.ranks)) if rules.focal is None else np.exp(rules.focal)
    slip /= slip.sum()
    rule = masses * slip[:, None]
    rule /= rule.sum(axis=1, keepdims=True)
    location_score = difference_by_action(density / -scales[:, None]) / masses
    scale_score = difference_by_action(density * -z) / masses
    for score in location_score, scale_score:
        score -= np.einsum("kac,kac->kc", score, rule)[:, None]

    weights = rules.weights.T[..., None, None]
    total = weights[RULE] * rule + weights[SLIP] * slip[:, None]
    if len(weights) > REPEAT:
        # With no last action to repeat, the rule applies.
        total += weights[REPEAT] * np.where(table.is_repeat.any(axis=0), table.is_repeat, rule)
    return Emissions(total, rule, slip, (location_score, scale_score))
