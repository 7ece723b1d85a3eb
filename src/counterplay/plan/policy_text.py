"""Description of a deterministic strategy in words."""

from itertools import groupby

import numpy as np

from counterplay.core.games import BaseGame, SeatView
from counterplay.models.machine import Machine
from counterplay.models.operators import compute_next_beliefs, make_belief_key
from counterplay.plan.mdp import MarkovRewardProcess
from counterplay.utils.arrays import Bools, Floats, Ints, normalize_rows
from counterplay.utils.text_format import format_list

_MIN_MODAL_PROBABILITY = 0.75
"""If the opponent's modal action is at least this likely, its other actions count as slips."""
_MAX_CLAUSES = 6
"""A longer description is harder to read than the machine's diagram."""
_MAX_PATH_ROUNDS = 2000
"""Bounds the search for a cycle, since beliefs need not recur."""
_BELIEF_DECIMALS = 3
"""Beliefs that agree to this many decimals close a cycle."""
_MAX_GROUP_PATH_STEPS = 100
"""Each step multiplies by the whole transition matrix."""
_MAX_SUMMARIZED_SITUATIONS = 2_000
"""Counting the commonest action of a larger plan would take as long as finding the plan."""


def describe_policy(strategy: Machine, opponent: Machine) -> str:
    """Describe `strategy` by its play against `opponent`, as a reactive rule, or by its size."""
    phrases = _format_actions(strategy.view)
    actions = strategy.outputs.argmax(axis=1)
    if len(set(actions)) == 1:
        return f"always {phrases[actions[0]]}"

    path = _trace_modal_path(strategy, opponent)
    description = _describe_path(*path, phrases) if path else None
    if description:
        return description

    # replies[state, opponent's action] is the strategy's next action.
    replies = actions[strategy.table[np.arange(len(actions)), actions]]
    if (replies == replies[0]).all() and len(replies[0]) <= _MAX_CLAUSES:
        return ", ".join(
            f"after its {label} {phrases[action]}"
            for label, action in zip(strategy.view.other, replies[0], strict=True)
        )
    return f"follow a plan of {strategy.n_states} states"


def describe_group_policy(
    game: BaseGame,
    seat: int,
    process: MarkovRewardProcess,
    opening: Floats,
    situations: Ints,
    actions: Ints,
) -> str:
    """Describe a policy in a general game by the moves that it plays against the models.

    Args:
        game: The game.
        seat: The responder's seat.
        process: The policy's Markov chain on `situations`.
        opening: The chain's initial distribution.
        situations: The states of the chain, which modulo `game.n_states` are those of the game.
        actions: The policy's action in each situation.
    """
    cooperation = game.find_cooperative_label(seat)
    phrases = [_format_group_action(label, cooperation) for label in game.actions[seat]]
    states = situations % game.n_states
    is_turn = game.tables.active[states, seat]
    is_decision = is_turn & _find_reachable(process, opening)
    played_actions, counts = np.unique(actions[is_decision], return_counts=True)
    if len(played_actions) <= 1:
        return f"always {phrases[played_actions[0]]}" if len(counts) else "never move"

    rule_states, rule_actions = np.unique([states[is_decision], actions[is_decision]], axis=1)
    is_state_rule = len(set(rule_states)) == len(rule_states)
    if is_state_rule and len(played_actions) <= _MAX_CLAUSES:
        *exceptions, default = sorted(played_actions, key=lambda a: (rule_actions == a).sum())
        if (rule_actions != default).sum() <= _MAX_CLAUSES:
            clauses = [
                f"{phrases[action]} in state "
                + format_list(game.states[state] for state in rule_states[rule_actions == action])
                for action in exceptions
            ]
            return "; ".join([*clauses, f"otherwise {phrases[default]}"])
    if is_state_rule:
        return f"follow a rule for each of {len(rule_states):,} states of the game"
    path = _trace_group_path(process, opening, actions, is_turn)
    if path and not path[0] and len(path[1]) == 1:
        # "Always" would hide its other actions, which can earn much of its payoff.
        return f"{phrases[path[1][0]]}, except after a slip or in a rare state"
    description = _describe_path(*path, phrases) if path else None
    if description:
        return description
    description = f"follow a plan for {counts.sum():,} situations"
    if len(opening) > _MAX_SUMMARIZED_SITUATIONS:
        return description
    visits = _count_visits(process, opening)
    shares = normalize_rows(np.bincount(actions[is_turn], visits[is_turn]) + np.finfo(float).tiny)
    return f"{description} ({phrases[shares.argmax()]} in {shares.max():.0%} of turns)"


def _count_visits(process: MarkovRewardProcess, opening: Floats) -> Floats:
    """Return the expected visits to each situation in a match of `_MAX_GROUP_PATH_STEPS`."""
    visits = np.zeros(len(opening))
    distribution = opening
    for _ in range(_MAX_GROUP_PATH_STEPS):
        visits += distribution
        distribution = distribution @ process.transitions
    return visits


def _format_group_action(label: str, cooperation: str | None) -> str:
    if cooperation is None or not cooperation.isalpha():
        return f"play {label}"
    return "cooperate" if label == cooperation else "defect"


def _find_reachable(process: MarkovRewardProcess, opening: Floats) -> Bools:
    is_reached = frontier = opening > 0
    while frontier.any():
        frontier = (frontier.astype(float) @ process.transitions > 0) & ~is_reached
        is_reached = is_reached | frontier
    return is_reached


def _trace_group_path(
    process: MarkovRewardProcess, opening: Floats, actions: Ints, is_turn: Bools
) -> tuple[list[int], list[int]] | None:
    """Return the prefix and cycle of the responder's turns without slips, or None if random."""
    distribution = opening
    path: list[int] = []
    first_visits: dict[int, int] = {}
    while (
        distribution.max() >= _MIN_MODAL_PROBABILITY and len(first_visits) < _MAX_GROUP_PATH_STEPS
    ):
        situation = int(distribution.argmax())
        if situation in first_visits:
            start = first_visits[situation]
            return _minimize_cycle(path, start) if start < len(path) else None
        first_visits[situation] = len(path)
        if is_turn[situation]:
            path.append(int(actions[situation]))
        distribution = np.eye(1, len(opening), situation)[0] @ process.transitions
    return None


def _format_actions(view: SeatView) -> list[str]:
    if view.cooperation:
        return ["cooperate" if action == view.cooperation[0] else "defect" for action in range(2)]
    return [f"play {label}" for label in view.own]


def _format_runs(actions: list[int], phrases: list[str]) -> list[str]:
    """Return a clause such as "defect twice" for each run of equal actions."""
    clauses = []
    for action, run in groupby(actions):
        length = len(list(run))
        clauses.append(phrases[action] + {1: "", 2: " twice"}.get(length, f" {length} times"))
    return clauses


def _describe_path(prefix: list[int], cycle: list[int], phrases: list[str]) -> str | None:
    """Describe an eventually periodic sequence of actions, or return None if it is too long."""
    prefix_clauses = _format_runs(prefix, phrases)
    cycle_clauses = _format_runs(cycle, phrases)
    if len(prefix_clauses) + len(cycle_clauses) > _MAX_CLAUSES:
        return None
    if len(cycle_clauses) == 1:
        return ", then ".join([*prefix_clauses, f"always {phrases[cycle[0]]}"])
    cycle_text = f"{', then '.join(cycle_clauses)}, repeat"
    return f"{', then '.join(prefix_clauses)}; after that {cycle_text}" if prefix else cycle_text


def _trace_modal_path(strategy: Machine, opponent: Machine) -> tuple[list[int], list[int]] | None:
    """Return the prefix and cycle of play without slips, or None if that play is random."""
    node = int(strategy.opening.argmax())
    belief = opponent.opening
    actions: list[int] = []
    first_visits: dict[tuple[int, bytes], int] = {}
    while len(actions) <= _MAX_PATH_ROUNDS:
        key = (node, make_belief_key(belief, _BELIEF_DECIMALS))
        if key in first_visits:
            return _minimize_cycle(actions, first_visits[key])
        first_visits[key] = len(actions)

        action = int(strategy.outputs[node].argmax())
        forecast = belief @ opponent.outputs
        opponent_action = int(forecast.argmax())
        next_nodes = strategy.table[node, action]
        is_random = forecast[opponent_action] < _MIN_MODAL_PROBABILITY
        if is_random and np.ptp(next_nodes[forecast > 0]) > 0:
            return None
        actions.append(action)
        node = int(next_nodes[opponent_action])
        belief = compute_next_beliefs(opponent, belief)[opponent_action, action]
    return None


def _minimize_cycle(actions: list[int], start: int) -> tuple[list[int], list[int]]:
    """Return the shortest prefix and cycle of a sequence that repeats `actions[start:]`."""
    cycle = actions[start:]
    period = next(
        shift for shift in range(1, len(cycle) + 1) if cycle == cycle[shift:] + cycle[:shift]
    )
    while start and actions[start - 1] == actions[start - 1 + period]:
        start -= 1
    return actions[:start], actions[start : start + period]
