"""Best responses in general games, against independent value iteration and long matches."""

import itertools
import json
import math
import pickle

import numpy as np
import pytest

import counterplay as cp
from counterplay.core.statistics import Projection, Statistic
from counterplay.plan import product_mdp
from tests.support.general_games import make_projected_machine, make_random_markov_game

STATE = Statistic("state")


def make_problem(seed, n_seats, has_turns, n_states=3):
    """Return a game, a seat, and opponents that each read one seat, and the state in some way."""
    rng = np.random.default_rng(seed)
    game = make_random_markov_game(rng, n_states, n_seats, has_turns=has_turns)
    seat = int(rng.integers(n_seats))
    machines = {}
    for other in sorted(set(range(n_seats)) - {seat}):
        move = Statistic("other", int(rng.integers(n_seats - 1)))
        projections = [((move,), ()), ((move,), (STATE,)), ((move, STATE), ()), ((STATE,), (move,))]
        projection = Projection(*projections[rng.integers(len(projections))])
        machines[other] = make_projected_machine(rng, game, other, projection, n_states=2)
    return game, seat, machines


def compute_symbol(statistics, game, seat, latest_moves, state):
    """Return the mixed-radix value of `statistics`, or None if a move has not been seen."""
    others = latest_moves[:seat] + latest_moves[seat + 1 :]
    symbol = 0
    for kind, argument, _ in statistics:
        value, radix = (state, game.n_states) if kind == "state" else (others[argument], 2)
        if value is None:
            return None
        symbol = symbol * radix + value
    return symbol


def iterate_values(game, seat, machines, discount, noise):
    """Return the optimal value, by value iteration on whole configurations.

    A configuration is the state, every seat's latest move, and for each machine its node and the
    state of its last turn.
    """

    def list_steps(state, latest_moves, memories):
        memories = dict(zip(machines, memories, strict=True))
        intended = {}
        for other, machine in machines.items():
            if not game.active[state, other]:
                continue
            node, last_state = memories[other]
            signal_statistics, context_statistics = machine.projection
            if last_state is not None:
                signal = compute_symbol(signal_statistics, game, other, latest_moves, last_state)
                node = node if signal is None else machine.table[node, latest_moves[other], signal]
            context = compute_symbol(context_statistics, game, other, latest_moves, state)
            intended[other] = machine.policy[node, -1 if context is None else context].argmax()
            memories[other] = (node, state)
        active = np.flatnonzero(game.active[state]).tolist()
        for action, moves in itertools.product(
            range(2), itertools.product(range(2), repeat=len(active))
        ):
            played = dict(zip(active, moves, strict=True))
            chance = math.prod(
                1 - noise if move == intended.get(mover, action) else noise
                for mover, move in played.items()
            )
            joint = tuple(played.get(mover, 0) for mover in range(game.n_seats))
            latest = tuple(played.get(mover, move) for mover, move in enumerate(latest_moves))
            row = game.transitions[state][joint]
            for next_state in np.flatnonzero(row * chance).tolist():
                successor = (next_state, latest, tuple(memories.values()))
                yield action, successor, chance * row[next_state], game.payoffs[state, seat][joint]

    queue = [(0, (None,) * game.n_seats, ((0, None),) * len(machines))]
    indices = {queue[0]: 0}
    edges = []
    for source, configuration in enumerate(queue):
        for action, successor, chance, payoff in list_steps(*configuration):
            if successor not in indices:
                indices[successor] = len(queue)
                queue.append(successor)
            edges.append((2 * source + action, indices[successor], chance, payoff))
    rows, targets, chances, payoffs = map(np.array, zip(*edges, strict=True))
    values = np.zeros(len(queue))
    for _ in range(250):
        returns = np.bincount(rows, chances * (payoffs + discount * values[targets]))
        values = returns.reshape(-1, 2).max(axis=1)
    return values[0]


def play_response(reply, rounds, seed=0, strategy=None):
    strategies = list(reply.models)
    strategies.insert(reply.seat, strategy or reply.strategy)
    return cp.play_match(strategies, reply.game, rounds, reply.noise, seed)


def estimate_payoff(reply, n_matches=30, rounds=3000):
    """Return the mean payoff per step in simulated matches, and four of its standard errors."""
    means = [play_response(reply, rounds, i).mean_payoffs[reply.seat] for i in range(n_matches)]
    return np.mean(means), 4 * np.std(means) / math.sqrt(n_matches) + 5 / rounds


@pytest.mark.parametrize("noise", [0.0, 0.1])
@pytest.mark.parametrize("has_turns", [False, True])
@pytest.mark.parametrize("n_seats", [2, 3, 4])
def test_value_is_that_of_value_iteration_and_payoff_that_of_play(n_seats, has_turns, noise):
    for seed in range(3):
        game, seat, machines = make_problem(seed, n_seats, has_turns)
        reply = cp.best_response(list(machines.values()), game, seat, 0.9, noise=noise)
        assert reply.exact
        assert reply.value == pytest.approx(iterate_values(game, seat, machines, 0.9, noise))
        mean, tolerance = estimate_payoff(reply)
        assert reply.mean_payoff == pytest.approx(mean, abs=tolerance)


@pytest.mark.parametrize("discount", [0.9, 1.0])
@pytest.mark.parametrize(
    "limits",
    [
        {"_MAX_CLOSURE_EDGES": 0},
        {"_MAX_DIRECT_SITUATIONS": 0},
        {"_MAX_EXPLICIT_ENTRIES": 0},
        {"_MAX_EXPLICIT_ENTRIES": 0, "_MAX_CLOSURE_EDGES": 0},
    ],
)
def test_methods_for_large_products_agree_with_the_direct_one(monkeypatch, limits, discount):
    problems = [make_problem(seed, 3, has_turns=seed % 2) for seed in range(4)]

    def compute_values():
        return [
            cp.best_response(list(machines.values()), game, seat, discount).value
            for game, seat, machines in problems
        ]

    expected = compute_values()
    for name, limit in limits.items():
        monkeypatch.setattr(product_mdp, name, limit)
    assert compute_values() == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("max_bandwidth", [0, 300])
def test_slowly_mixing_chain_is_solved_exactly(monkeypatch, max_bandwidth):
    monkeypatch.setattr(product_mdp, "_MAX_DIRECT_BANDWIDTH", max_bandwidth)
    n_states = 1200
    payoffs = np.random.default_rng(0).random((n_states, 2, 2, 2))
    ring = cp.MarkovGame(payoffs, (np.eye(n_states) + np.roll(np.eye(n_states), 1, axis=1)) / 2)
    reply = cp.best_response(cp.Machine.deterministic([0], [[0, 0]]), ring, 0, discount=1)
    assert reply.mean_payoff == pytest.approx(payoffs[:, 0, :, 0].max(axis=1).mean())


def make_hidden_models():
    rng = np.random.default_rng(1)
    outputs = [[0.9, 0.1], [0.1, 0.9], [0.5, 0.5]]
    hidden = cp.Machine.stochastic(outputs, rng.dirichlet([0.3] * 3, (3, 2)), [0.5, 0.3, 0.2])
    noisy_types = [
        cp.Machine.from_table([[0.95, 0.05], [0.05, 0.95]], table)
        for table in ([[0, 1], [0, 1]], [[0, 0], [0, 0]])
    ]
    return [hidden, cp.Population(tuple(noisy_types), [0.5, 0.5])]


@pytest.mark.parametrize("model", make_hidden_models())
def test_hidden_state_plan_is_as_good_as_the_two_player_solver(model):
    matrix_game = cp.game("pd")
    game = cp.MarkovGame([matrix_game.payoffs], [[1]], actions=matrix_game.actions)
    reply = cp.best_response(model, game)
    assert reply.value == pytest.approx(cp.best_response(model, matrix_game).value, rel=0.003)


@pytest.mark.parametrize("has_turns", [False, True])
def test_payoff_against_hidden_states_is_that_of_play(has_turns):
    game = make_random_markov_game(np.random.default_rng(2), 3, 3, has_turns=has_turns)
    reply = cp.best_response(make_hidden_models(), game, 0, noise=0.02)
    assert not reply.exact
    mean, tolerance = estimate_payoff(reply, n_matches=100)
    assert reply.mean_payoff == pytest.approx(mean, abs=tolerance)


def test_known_answers_in_named_games():
    ultimatum = cp.game("ultimatum")
    responder = cp.Machine.from_rule(
        lambda offer: "accept" if offer >= 4 else "reject",
        ultimatum,
        [Statistic("other", 0)],
        seat=1,
    )
    reply = cp.best_response(responder, ultimatum)
    assert (reply.seat, reply.description, reply.mean_payoff) == (0, "always play 4", 3.0)
    assert reply.is_supported
    assert reply.interval == (3.0, 3.0)
    assert reply.upper_bound == 3.0

    reply = cp.best_response(cp.strategy("tit-for-tat"), cp.game("stochastic-pd"))
    assert (reply.description, reply.mean_payoff) == ("always cooperate", 1.0)
    assert play_response(reply, 100, strategy=reply.agent).mean_payoffs[0] == 1.0

    # The dense table would have 86 million joint actions, but few are reachable.
    game = cp.game("public-goods:players=6,levels=21")
    reply = cp.best_response(cp.strategy("match-min"), game, discount=1)
    assert reply.mean_payoff == pytest.approx(play_response(reply, 2000).mean_payoffs[0], abs=0.01)


def test_saved_and_pickled_strategies_play_alike(tmp_path):
    game, seat, machines = make_problem(1, 3, has_turns=True, n_states=12)
    reply = cp.best_response(list(machines.values()), game, seat, noise=0.1)
    assert not isinstance(reply.strategy, cp.Machine)
    path = tmp_path / "reply.json"
    reply.strategy.save(path)
    expected = play_response(reply, 500).moves
    for copy in (cp.load(path), pickle.loads(pickle.dumps(reply.strategy))):
        assert (play_response(reply, 500, strategy=copy).moves == expected).all()
    with pytest.raises(cp.InputError, match="was planned for seat"):
        reply.strategy.start(game, (seat + 1) % 3)

    document = json.loads(path.read_text())
    document["model"]["trackers"][0]["table"][0][0][0][0] = 99
    path.write_text(json.dumps(document))
    with pytest.raises(cp.InputError, match="table"):
        cp.load(path)


def test_wrong_number_of_models_and_large_products_are_refused():
    game = cp.game("public-goods:players=6,levels=21")
    with pytest.raises(cp.InputError, match="one for all, not 2"):
        cp.best_response([cp.strategy("match-min")] * 2, game)
    with pytest.raises(cp.InputError, match="at least 85,766,121 transitions"):
        cp.best_response(cp.strategy("random"), game)


def test_plan_that_repairs_slips_is_not_described_as_constant():
    game = cp.game("public-goods")
    count = [Statistic("count", "1")]
    models = [
        cp.Machine.from_rule(lambda n: n >= 2, game, count, seat=seat, opening="1", slip=0.05)
        for seat in (1, 2, 3)
    ]
    reply = cp.best_response(models, game, seat=0)
    assert reply.description == "play 0, except after a slip or in a rare state"
    assert 1 in cp.play_match([reply.strategy, *models], game, 1000, seed=0).moves[:, 0]
