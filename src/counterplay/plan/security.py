"""Security values: what one seat can guarantee when all other seats act as one adversary.

In a repeated game that is a linear program. In a Markov game, strategy iteration (Hoffman and Karp,
1966) alternates between the adversary's best response, an MDP, and a matrix game in each state.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from counterplay.core.game_tables import REDUCTIONS
from counterplay.core.games import BaseGame, Game, require_game
from counterplay.utils.arrays import Bools, Floats, Ints, normalize_rows, rescale_to_unit
from counterplay.utils.validation import validate_int

if TYPE_CHECKING:
    from counterplay.plan.mdp import MDP

_DISCOUNT = 1 - 1e-7
"""Stands for the long-run mean. Closer to 1, rounding errors would hide the payoffs."""
_VALUE_TOLERANCE = 1e-7
"""Strategy iteration stops within this share of the payoffs' range from the optimum."""
_MAX_ITERATIONS = 100
"""About 20 suffice. Convergence is sublinear only if no stationary strategy is optimal."""
_MIN_PROBABILITY = 1e-4
"""A smaller risk of an irreversible loss can pay under a discount, but not in the long run."""
_INITIAL_COLUMNS = 100
"""The linear program starts with this many opposing actions, and adds those that it violates."""
_CONSTRAINT_TOLERANCE = 1e-9


class MaximinSolution(NamedTuple):
    """A maximin strategy and its value.

    Attributes:
        value: The expected payoff per round that `mix` guarantees against any opponents.
        mix: The probability of each action, of shape (n_own,), or (n_states, n_own) in a
            `MarkovGame`. It selects action 0 in a state in which the seat is inactive.
    """

    value: float
    mix: Floats


class CoalitionGame(NamedTuple):
    """A zero-sum game of one seat against the others, whose joint actions are its *columns*.

    Attributes:
        payoffs: The seat's payoffs, of shape (n_states, n_own, n_columns).
        successors: Next states, of shape (n_states, n_own, n_columns, n_branches).
        chances: Their probabilities, of the same shape.
        initial: The distribution of the first state, of shape (n_states,).
        active: Whether the seat moves in each state, of shape (n_states,).
    """

    payoffs: Floats
    successors: Ints
    chances: Floats
    initial: Floats
    active: Bools

    @staticmethod
    def from_game(game: BaseGame, seat: int) -> CoalitionGame:
        """In an aggregative game, there is one column for each value of the others' aggregate."""
        tables = game.tables
        reduce = REDUCTIONS[tables.reduction]
        actions = [
            tables.active[:, [index]] * np.arange(count)
            for index, count in enumerate(game.action_counts)
        ]
        codes = [stride * moves for stride, moves in zip(tables.strides, actions, strict=True)]
        own_codes = codes.pop(seat)
        columns = codes.pop(0)
        for seat_codes in codes:
            columns = reduce(columns[:, :, None], seat_codes[:, None]).reshape(game.n_states, -1)
            if game.n_states == 1:
                columns = np.unique(columns)[None]
        outcomes = reduce(own_codes[:, :, None], columns[:, None])
        states = np.arange(game.n_states)[:, None, None]
        payoffs = tables.get_seat_payoffs(seat)
        own_actions = np.minimum(actions[seat], payoffs.shape[1] - 1)[..., None]
        rows = np.minimum(outcomes, tables.successors.shape[1] - 1)
        return CoalitionGame(
            payoffs[states, own_actions, outcomes],
            tables.successors[states, rows],
            tables.chances[states, rows],
            tables.initial,
            tables.active[:, seat],
        )

    def build_adversary_mdp(self, mix: Floats) -> MDP:
        """Return the coalition's problem against `mix`. Its rewards are the negated payoffs."""
        from counterplay.plan.mdp import MDP, build_transition_matrix  # slow to import

        n_states, _, n_columns = self.payoffs.shape
        shape = n_states * n_columns, -1
        successors = self.successors.swapaxes(1, 2).reshape(shape)
        chances = (self.chances * mix[:, :, None, None]).swapaxes(1, 2).reshape(shape)
        transitions = build_transition_matrix(successors, chances, n_states)
        return MDP(transitions, -_compute_column_values(mix, self.payoffs))

    def compute_guarantee(self, mix: Floats) -> float:
        """Return the long-run mean payoff of `mix` against the coalition's best response."""
        from counterplay.plan.mdp import compute_optimal_policy

        mdp = self.build_adversary_mdp(mix)
        gain, _ = mdp.apply_policy(compute_optimal_policy(mdp, 1.0)).solve_gain_and_bias()
        return 0.0 - float(self.initial @ gain)  # Negation alone could give -0.0.

    def solve_maximin(self) -> MaximinSolution:
        """Return a stationary maximin strategy, with a row of `mix` for each state."""
        mix = _iterate_strategies(self._replace(payoffs=rescale_to_unit(self.payoffs)))
        mix[~self.active] = np.eye(1, mix.shape[1])
        pruned_mix = normalize_rows(np.where(mix < _MIN_PROBABILITY, 0.0, mix))
        candidates = [pruned_mix] if ((pruned_mix > 0) == (mix > 0)).all() else [pruned_mix, mix]
        solutions = (MaximinSolution(self.compute_guarantee(item), item) for item in candidates)
        return max(solutions, key=lambda solution: solution.value)


def security(game: BaseGame, seat: int = 0) -> MaximinSolution:
    """Compute the payoff that a seat can guarantee, even if all other seats coordinate against it.

    In a Markov game, the guarantee is the long-run mean over all rounds, including those in which
    the seat is inactive, of a mixed action for each state. Where the game has irreversible moves,
    a strategy that depends on the whole history can sometimes guarantee more.

    Args:
        game: Any game.
        seat: The index of the seat.

    Returns:
        The pair (value, mix): the maximin value and a strategy that attains it.
    """
    seat = validate_int("seat", seat, maximum=require_game(game).n_seats - 1)
    coalition_game = CoalitionGame.from_game(game, seat)
    if not isinstance(game, Game):
        return coalition_game.solve_maximin()
    mix = _solve_matrix_games(coalition_game.payoffs)[0]
    return MaximinSolution(float((mix @ coalition_game.payoffs[0]).min()), mix)


def _iterate_strategies(game: CoalitionGame) -> Floats:
    """Return a mix for each state that is maximin under `_DISCOUNT`, for payoffs in [0, 1]."""
    from counterplay.plan.mdp import compute_optimal_policy

    mix = _improve_mix(game.payoffs)
    adversary_policy = None
    for _ in range(_MAX_ITERATIONS):
        mdp = game.build_adversary_mdp(mix)
        adversary_policy = compute_optimal_policy(mdp, _DISCOUNT, adversary_policy)
        values = -mdp.apply_policy(adversary_policy).solve_discounted(_DISCOUNT)
        # Relative to the present state, because the values themselves reach 1 / (1 - discount).
        increments = values[game.successors] - values[:, None, None, None]
        action_values = game.payoffs + _DISCOUNT * (game.chances * increments).sum(axis=-1)
        next_mix = _improve_mix(action_values)
        current, improved = (
            _compute_column_values(item, action_values).min(axis=1) for item in (mix, next_mix)
        )
        is_improved = improved > current + _VALUE_TOLERANCE
        if not is_improved.any():
            break
        mix[is_improved] = next_mix[is_improved]
    return mix


def _improve_mix(action_values: Floats) -> Floats:
    """Return each state's maximin mix. Only states without a saddle point need a linear program."""
    row_minima = action_values.min(axis=2)
    mix = np.eye(action_values.shape[1])[row_minima.argmax(axis=1)]
    is_mixed = row_minima.max(axis=1) < action_values.max(axis=1).min(axis=1)
    if is_mixed.any():
        mix[is_mixed] = _solve_matrix_games(action_values[is_mixed])
    return mix


def _solve_matrix_games(payoffs: Floats) -> Floats:
    """Return the maximin mix of each of `payoffs`, (n_games, n_own, n_columns).

    A coalition can have millions of columns, of which at most n_own are binding. They are found by
    constraint generation.
    """
    # The solver's tolerances are absolute.
    payoffs = np.array([rescale_to_unit(matrix) for matrix in payoffs])
    n_games, _, n_columns = payoffs.shape
    is_included = np.tile(np.arange(n_columns) < _INITIAL_COLUMNS, (n_games, 1))
    while True:
        mix = _solve_linear_program(payoffs, is_included)
        column_values = _compute_column_values(mix, payoffs)
        bounds = column_values.min(axis=1, where=is_included, initial=np.inf)
        is_violated = column_values.min(axis=1) < bounds - _CONSTRAINT_TOLERANCE
        if not is_violated.any():
            return mix
        is_included[is_violated, column_values[is_violated].argmin(axis=1)] = True


def _solve_linear_program(payoffs: Floats, is_included: Bools) -> Floats:
    """Maximize the sum of v[g] subject to mix[g] . payoffs[g, :, c] >= v[g] for included c."""
    from scipy import sparse  # slow to import
    from scipy.optimize import linprog

    n_games, n_own, _ = payoffs.shape
    games, columns = np.nonzero(is_included)
    # Each game's variables are its mix, and then its value.
    coefficients = np.c_[-payoffs[games, :, columns], np.ones(len(games))]
    rows, offsets = np.nonzero(coefficients)
    inequalities: Any = sparse.coo_array(
        (coefficients[rows, offsets], (rows, games[rows] * (n_own + 1) + offsets)),
        shape=(len(games), n_games * (n_own + 1)),
    )
    mix_games, actions = np.indices((n_games, n_own)).reshape(2, -1)
    equalities: Any = sparse.coo_array(
        (np.ones(len(actions)), (mix_games, mix_games * (n_own + 1) + actions)),
        shape=(n_games, n_games * (n_own + 1)),
    )
    solution = linprog(
        c=np.tile(np.r_[np.zeros(n_own), -1.0], n_games),
        A_ub=inequalities,
        b_ub=np.zeros(len(games)),
        A_eq=equalities,
        b_eq=np.ones(n_games),
        method="highs",
    )
    return normalize_rows(
        np.maximum(np.reshape(np.asarray(solution.x), (n_games, -1))[:, :n_own], 0.0)
    )


def _compute_column_values(mix: Floats, payoffs: Floats) -> Floats:
    """Return the expected payoff against each column, of shape (n_states, n_columns)."""
    return (mix[:, None] @ payoffs)[:, 0]
