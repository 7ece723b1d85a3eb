"""Players of general games, and their optimum by a value iteration that uses only the game."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import sparse

import counterplay as cp


@dataclass(frozen=True)
class RandomTeammate:
    """A player whose mix is `table[values of inputs]`. An input is "state" or (seat, lag)."""

    inputs: tuple
    table: np.ndarray

    def get_distribution(self, state, history):
        values = (state if key == "state" else history[key[1] - 1][key[0]] for key in self.inputs)
        return self.table[tuple(values)]

    def to_machine(self, game, seat):
        names = [key if key == "state" else f"seat{key[0]}-{key[1]}" for key in self.inputs]
        return cp.markov_teammate(names, lambda *values: self.table[values], game, seat)


def make_random_team(rng, n_seats, n_states, n_actions, memory, concentration=0.3):
    """Return a game of shared payoffs, the agent's seat, and the teammates by seat."""
    shape = (n_states, *[n_actions] * n_seats)
    payoffs = rng.random(shape)[:, None].repeat(n_seats, axis=1)
    game = cp.Game(payoffs[0])
    if n_states > 1:
        game = cp.MarkovGame(payoffs, rng.dirichlet([0.5] * n_states, size=shape))
    own_seat = int(rng.integers(n_seats))
    lags = list(product(range(n_seats), range(1, memory + 1)))
    teammates = {}
    for seat in range(n_seats):
        if seat != own_seat:
            inputs = ["state"] * (n_states > 1) + [lags[i] for i in rng.permutation(len(lags))[:2]]
            sizes = [n_states if key == "state" else n_actions for key in inputs]
            table = rng.dirichlet([concentration] * n_actions, size=sizes)
            teammates[seat] = RandomTeammate(tuple(inputs), table)
    return game, own_seat, teammates


def play_with_team(strategy, game, teammates, rounds, seed):
    players = [
        teammates[seat].to_machine(game, seat) if seat in teammates else strategy
        for seat in range(game.n_seats)
    ]
    return cp.play_match(players, game, rounds, seed=seed)


class RulePlayer:
    """An external strategy that plays `rule(state, each seat's latest move, seat)`."""

    def __init__(self, rule, opening=0, seat=None, n_seats=0):
        self.rule = rule
        self.opening = opening
        self.seat = seat
        self.latest_moves = [opening] * n_seats
        self.state = 0

    def start(self, game, seat, seed, **_):
        return RulePlayer(self.rule, self.opening, seat, game.n_seats)

    def observe_context(self, state):
        self.state = state

    def act(self):
        return int(self.rule(self.state, self.latest_moves, self.seat))

    def observe(self, own, other):
        moves = np.insert(np.atleast_1d(other), self.seat, own)
        self.latest_moves = np.where(moves < 0, self.latest_moves, moves).tolist()


def compute_team_optimum(game, seat, teammates, memory):
    def list_moves(other_seat, state, history):
        return list(enumerate(teammates[other_seat].get_distribution(state, history)))

    return compute_optimum(game, seat, list_moves, ((0,) * game.n_seats,) * memory)


def compute_rule_optimum(game, seat, players):
    """`players` has a RulePlayer in each other seat, all with the same opening."""

    def list_moves(other_seat, state, history):
        return [(int(players[other_seat].rule(state, list(history[0]), other_seat)), 1.0)]

    opening = players[seat - 1].opening
    return compute_optimum(game, seat, list_moves, ((opening,) * game.n_seats,))


def compute_optimum(game, seat, list_moves, initial_history, n_sweeps=3000):
    """Return the best long-run mean payoff of `seat`, from the game's first state.

    A history holds each seat's latest moves, the most recent first. `list_moves(seat, state,
    history)` returns another seat's pairs of an action and its probability.
    """
    has_states = isinstance(game, cp.MarkovGame)
    n_own = game.action_counts[seat]
    nodes = [(0, initial_history)]
    indices = {nodes[0]: 0}
    edges = []
    for index, (state, history) in enumerate(nodes):
        is_active = game.active[state] if has_states else np.ones(game.n_seats, dtype=bool)
        choices = [
            list_moves(other, state, history) if is_active[other] and other != seat else [(0, 1.0)]
            for other in range(game.n_seats)
        ]
        for action, pairs in product(range(n_own), product(*choices)):
            moves = [move for move, _ in pairs]
            moves[seat] = action if is_active[seat] else 0
            payoff = game.tables.compute_payoffs(state, np.array(moves))[seat]
            latest = tuple(np.where(is_active, moves, history[0]).tolist())
            chances = game.transitions[state, *moves] if has_states else [1.0]
            for next_state in np.flatnonzero(chances).tolist():
                node = next_state, (latest, *history[:-1])
                if indices.setdefault(node, len(nodes)) == len(nodes):
                    nodes.append(node)
                weight = chances[next_state] * math.prod(chance for _, chance in pairs)
                edges.append((index * n_own + action, indices[node], weight, payoff))
    rows, columns, weights, payoffs = map(np.array, zip(*edges, strict=True))
    transitions = sparse.csr_array((weights, (rows, columns)), (len(nodes) * n_own, len(nodes)))
    rewards = np.bincount(rows, weights * payoffs)
    values = np.zeros(len(nodes))
    for _ in range(n_sweeps):  # Half steps, so that the increments converge on a cycle too.
        increments = (rewards + transitions @ values).reshape(-1, n_own).max(axis=1) - values
        values += increments / 2
    return float(increments[0])
