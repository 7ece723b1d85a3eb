"""Logs of players with known traits, simulated independently of the project's machines.

A rule is a function of the player's history, the other's history and a random generator. Each
history has shape (n_matches, n_rounds_so_far), and the result is the next action in every match.
In the prisoner's dilemma, action 0 is cooperation and action 1 is defection.
"""

import csv
from dataclasses import replace
from typing import NamedTuple

import numpy as np

import counterplay as cp

PD = cp.game("pd")


def simulate_log(player, partner, n_matches, n_rounds, seed=0, game=PD):
    """Return the log of the rule `player` against the rule `partner`."""
    rng = np.random.default_rng(seed)
    own, other = np.zeros((2, n_matches, n_rounds), dtype=int)
    for t in range(n_rounds):
        own[:, t] = player(own[:, :t], other[:, :t], rng)
        other[:, t] = partner(other[:, :t], own[:, :t], rng)
    return cp.Log.from_moves(list(own), list(other), game)


def make_memoryless_rule(defection_rate):
    """Defect with probability `defection_rate`, which is one number or one per match."""
    return lambda own, other, rng: rng.random(len(own)) < defection_rate


def make_memory_one_rule(cc, cd, dc, dd, opening=0.0):
    """Defect with the probability given for the last joint action, own action first."""

    def choose_actions(own, other, rng):
        if not own.shape[1]:
            return rng.random(len(own)) < opening
        return rng.random(len(own)) < np.choose(2 * own[:, -1] + other[:, -1], [cc, cd, dc, dd])

    return choose_actions


def make_reciprocator(forgiveness=0.0, slip=0.0):
    """Play generous tit-for-tat, with errors at the rate `slip`."""
    retaliation_rate = 1 - forgiveness - slip
    return make_memory_one_rule(slip, retaliation_rate, slip, retaliation_rate, opening=slip)


def make_switching_rule(first, second, switch_round):
    """Play the rule `first` for `switch_round` rounds, and the rule `second` afterwards."""

    def choose_actions(own, other, rng):
        rule = first if own.shape[1] < switch_round else second
        return rule(own, other, rng)

    return choose_actions


def add_slips(rule, slip, n_actions=2):
    """Replace the action of `rule` by a different one with probability `slip`."""

    def choose_actions(own, other, rng):
        is_slip = rng.random(len(own)) < slip
        offsets = np.where(is_slip, rng.integers(1, n_actions, len(own)), 0)
        return (rule(own, other, rng) + offsets) % n_actions

    return choose_actions


def make_punisher(n_rounds, high=0, low=1, is_cut=lambda moves: moves == 1):
    """Play `low` if the predicate holds for any of the other's last `n_rounds`, else `high`."""
    return lambda own, other, rng: np.where(is_cut(other[:, -n_rounds:]).any(axis=1), low, high)


def make_undercutter(cut_rate, high=8):
    """Play `high`, or with probability `cut_rate` a uniformly random lower action."""

    def choose_actions(own, other, rng):
        return np.where(rng.random(len(own)) < cut_rate, rng.integers(high, size=len(own)), high)

    return choose_actions


def make_price_game(n_prices=10):
    """Return Bertrand competition at prices 1 to `n_prices`. Equal prices split the market."""
    own, other = np.indices((n_prices, n_prices)) + 1
    profit = own * np.select([own < other, own == other], [1, 0.5])
    return cp.Game([profit, profit.T], [str(price + 1) for price in range(n_prices)])


def concatenate_logs(*logs, n_players=None):
    """Join `logs`, with a column "treatment" that holds t0, t1 and so on.

    If a number of players is given, they play equally many consecutive matches.
    """
    own = [match for log in logs for match in np.split(log.own, log.offsets[1:-1])]
    other = [match for log in logs for match in np.split(log.other, log.offsets[1:-1])]
    combined = cp.Log.from_moves(own, other, logs[0].game)
    treatments = np.repeat([f"t{i}" for i in range(len(logs))], [log.n_matches for log in logs])
    players = combined.player
    if n_players:
        players = [f"p{i * n_players // len(own)}" for i in range(len(own))]
    return replace(combined, player=players, columns={"treatment": treatments.astype(object)})


def write_log_csv(log, path):
    """Write a row per round to `path` and return `path`. The other player is named "rival"."""
    treatments = log.columns.get("treatment", ["t0"] * len(log.lengths))
    matches = log.repeat_per_move(log.match)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["treatment", "match", "round", "player1", "player2", "move1", "move2"])
        for match, t, own, other in zip(matches, log.rounds, log.own, log.other, strict=True):
            labels = [log.view.own[own], log.view.other[other]]
            writer.writerow(
                [treatments[match], match + 1, t + 1, log.player[match], "rival", *labels]
            )
    return path


def simulate_short_matches(make_rules, seed, n_people=39, n_matches=18, continuation=0.75):
    """Return the matches of people in three sessions, with geometrically distributed lengths.

    `make_rules` maps a `Propensities` to the rules of the player and the partner.
    """
    rng = np.random.default_rng([seed, 2])
    people, supergames = np.divmod(np.arange(n_people * n_matches), n_matches)
    propensities = Propensities(
        person=rng.uniform(0.05, 0.95, n_people)[people],
        session=np.array([0.1, 0.45, 0.85])[people % 3],
        supergame=np.linspace(0.9, 0.1, n_matches)[supergames],
        match=rng.uniform(0.05, 0.95, len(people)),
    )
    lengths = rng.geometric(1 - continuation, len(people))
    log = simulate_log(*make_rules(propensities), len(people), lengths.max(), seed)
    log = replace(log, player=people.astype(str))
    return log.take_trajectories(np.arange(len(people)), lengths)


class Propensities(NamedTuple):
    """Defection rates for each match, which are constant at the level that the field names."""

    person: np.ndarray
    session: np.ndarray
    supergame: np.ndarray
    match: np.ndarray


def make_session_reciprocators(rates):
    """Both cooperate at 98% after mutual cooperation and 39% after being exploited."""
    rule = make_memory_one_rule(0.02, 0.61, 0.6, 0.95, opening=rates.session)
    return rule, rule


def make_autocorrelated_rule(bias):
    """Ignore the other player, and tend to repeat the last action."""
    after_c = 0.3 * bias
    after_d = 0.7 + 0.3 * bias
    return make_memory_one_rule(after_c, after_c, after_d, after_d, opening=bias)


def make_drifting_rules(rates):
    """The player ignores a reciprocating partner, and both learn to cooperate."""
    bias = (rates.session + 2 * rates.supergame + rates.person) / 4
    partner = make_memory_one_rule(0.1 * bias, 0.9, 0.1 * bias, 0.9, opening=rates.supergame)
    return make_autocorrelated_rule(bias), partner


UNREACTIVE_PEOPLE = {
    "unlike people facing tit-for-tat": lambda rates: (
        make_autocorrelated_rule(rates.person),
        make_reciprocator(slip=0.05),
    ),
    "a new bias each match, facing tit-for-tat": lambda rates: (
        make_memoryless_rule(rates.match),
        make_reciprocator(slip=0.05),
    ),
    "both share the session's bias": lambda rates: [make_memoryless_rule(rates.session)] * 2,
    "both share the match's bias": lambda rates: [make_memoryless_rule(rates.match)] * 2,
    "both drift over supergames": lambda rates: [make_memoryless_rule(rates.supergame)] * 2,
    "drifting people, reciprocating partners": make_drifting_rules,
}
"""Arguments of `simulate_short_matches` in which the player ignores the partner."""
