"""Simple predictors that a fit must not lose to, and players who are lookup tables."""

from collections import Counter, defaultdict

import numpy as np

import counterplay as cp
from counterplay.core.log import MISSING

# The fields of the log that make up a table's key, and how many rounds of them.
LOOKUP_TABLES = {
    "frequencies": ((), 0),
    "own 1": (("own",), 1),
    "own 2": (("own",), 2),
    "other 1": (("other",), 1),
    "other 2": (("other",), 2),
    "joint 1": (("own", "other"), 1),
    "joint 2": (("own", "other"), 2),
}


def score_baselines(train_log, test_log):
    """Return the accuracy on `test_log` of each lookup table, and of repeating the last move."""
    predictions = {
        name: predict_by_lookup(train_log, test_log, *key) for name, key in LOOKUP_TABLES.items()
    }
    is_opening = test_log.rounds == 0
    predictions["repeat"] = np.where(is_opening, predictions["own 1"], np.roll(test_log.own, 1))
    is_observed = test_log.chosen != MISSING
    return {
        name: float(np.mean((actions == test_log.chosen)[is_observed]))
        for name, actions in predictions.items()
    }


def predict_by_lookup(train_log, test_log, fields, depth):
    """Predict each key's most frequent action, or that of the whole log for an unseen key."""
    counts = defaultdict(Counter)
    keys = list_keys(train_log, fields, depth)
    for key, action in zip(keys, train_log.chosen.tolist(), strict=True):
        if action != MISSING:
            counts[key][action] += 1
    default = np.bincount(train_log.chosen[train_log.chosen != MISSING]).argmax()
    table = {key: counter.most_common(1)[0][0] for key, counter in counts.items()}
    return np.array([table.get(key, default) for key in list_keys(test_log, fields, depth)])


def list_keys(log, fields, depth):
    """Return, for each move, the last `depth` values of `fields` within its match."""
    columns = [getattr(log, field).tolist() for field in fields]
    return [
        tuple(tuple(column[t - min(depth, age) : t]) for column in columns)
        for t, age in enumerate(log.rounds.tolist())
    ]


def play_memory_one_pair(rng, policies, rounds, trembles, start=(0, 0)):
    """Return the log of the first of two players, who play `policies[seat][own][other]`.

    With probability `trembles[seat]`, a player's action is uniformly random instead.
    """
    n_actions = policies.shape[1]
    is_tremble = rng.random((rounds, 2)) < trembles
    moves = rng.integers(n_actions, size=(rounds, 2))
    own, other = start
    for t in range(rounds):
        intended = policies[0, own, other], policies[1, other, own]
        moves[t] = np.where(is_tremble[t], moves[t], intended)
        own, other = moves[t]
    game = cp.Game(np.zeros((2, n_actions, n_actions)))
    return cp.Log.from_moves([moves[:, 0]], [moves[:, 1]], game)


def make_lookup_player(rng, n_actions, own, other, depth, concentration=None):
    """Return a random table of the last `depth` rounds: pure, or else with Dirichlet rows."""
    shape = n_actions if own else 1, n_actions if other else 1
    n_inputs = shape[0] * shape[1]
    n_states = n_inputs**depth
    table = (np.arange(n_states)[:, None] * n_inputs + np.arange(n_inputs)) % n_states
    if concentration:
        outputs = rng.dirichlet(np.full(n_actions, concentration), n_states)
    else:
        outputs = np.eye(n_actions)[rng.integers(n_actions, size=n_states)]
    table = np.broadcast_to(table.reshape(n_states, *shape), (n_states, n_actions, n_actions))
    return cp.Machine.from_table(outputs, table)
