"""The readable form of a machine: its most used states, and edges labeled with sets of actions."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from counterplay.core.games import Labels, SeatView
from counterplay.core.ordinal_actions import parse_label_values
from counterplay.core.projection import UNKNOWN_CONTEXT
from counterplay.core.statistics import Statistic
from counterplay.diagrams.state_graph import (
    ANY_STATE,
    MIN_CERTAIN_PROBABILITY,
    Edge,
    StateNode,
    Subgraph,
    find_connecting_edges,
)
from counterplay.models.wording import Wording
from counterplay.utils.arrays import Bools, Floats, Ints

if TYPE_CHECKING:
    from counterplay.models.machine import Machine

# A larger diagram is slow to lay out and cannot be read.
MAX_DRAWN_STATES = 40
MAX_DRAWN_EDGES = 90

_MIN_BRANCH_PROBABILITY = 0.05
"""A less probable branch is *rare*. With all of those, a hidden-state model is a complete graph."""
_MIN_RARE_USAGE = 0.5
"""A rare branch whose expected count rounds to 0 is an artefact of smoothing."""
_MIN_RARE_INPUT_SHARE = 0.1
"""An input labels a rare edge if it has this fraction of the usage of the edge's main input."""
_MIN_STATES_FOR_SHARED_EDGES = 5
"""A smaller machine is clearer with all its edges."""
_MIN_SHARED_EDGE_COVERAGE = 0.75
"""An edge from ANY_STATE must be known in more than this fraction of the states."""
_MAX_LABEL_ITEMS = 4
"""A longer list of actions is replaced by its length."""
# With a mode above the first and every other action below the second, the others are slips.
_MIN_DOMINANT_PROBABILITY = 0.75
_MAX_SLIP_PROBABILITY = 0.05
_MIN_LISTED_PROBABILITY = 0.005
"""A lower probability would be printed as 0%."""
_MAX_PARAMETRIC_STATES = 6
"""A larger machine whose states only record the last moves is shown by its description."""
_MAX_CASES = 7
"""With more distinct contexts, an evenly spaced selection is shown."""
_MAX_CASE_DISTANCE = 0.08
"""Contexts whose outputs are within this total variation distance are shown as one case."""


def build_subgraph(machine: Machine, title: str) -> Subgraph:
    """Return the most used states and edges of `machine`. The title reports any omission."""
    is_cluster = bool(title)
    title = title or machine.description or ""
    view = machine.view
    has_usage = machine.usage is not None
    if is_parametric(machine):
        policy = compute_mean_policy(machine)
        node = StateNode(0, policy.mean(axis=0), 0.0, list_cases(policy, view))
        return Subgraph(title, view, [node], [], has_usage, is_cluster)
    states = _select_states(machine)
    all_edges = list_edges(machine, states)
    edges = _select_edges([edge for edge in all_edges if edge.target in states])
    if len(states) < machine.n_states:
        title += f" ({len(states)} of {machine.n_states:,} states)"
    elif len(edges) < len(all_edges):
        title += f" ({len(edges)} of {len(all_edges):,} arrows)"
    nodes = [
        StateNode(
            state,
            machine.policy[state].mean(axis=0),
            machine.opening[state],
            list_cases(machine.policy[state], view) if view.contexts else (),
        )
        for state in states
    ]
    return Subgraph(title, view, nodes, edges, has_usage, is_cluster)


def is_parametric(machine: Machine) -> bool:
    """Return whether `machine` has a description, and states that only record the last moves."""
    if not machine.description or (machine.successors != machine.successors[:1]).any():
        return False
    # A regression has a state for each own action, and one for the opening.
    is_regression = machine.view.contexts and machine.n_states == len(machine.view.own) + 1
    return machine.n_states > _MAX_PARAMETRIC_STATES or bool(
        is_regression and not machine.inputs.other
    )


def compute_mean_policy(machine: Machine) -> Floats:
    """Average `machine.policy` over the states, by their usage: shape (n_contexts, n_own)."""
    usage = machine.usage
    visits = usage.sum(axis=(1, 2)) if usage is not None and usage.any() else None
    return np.average(machine.policy, axis=0, weights=visits)


def list_cases(policy: Floats, view: SeatView) -> list[tuple[str, str]]:
    """Return the contexts and the play, in words, for each set of like rows of `policy`.

    `policy` has shape (n_contexts, n_own). The context before any move is seen is omitted.
    """
    labels = view.contexts or ("any",)
    if len(labels) > 1 and labels[-1] == UNKNOWN_CONTEXT:
        labels = labels[:-1]
    values = parse_label_values(labels)
    order = np.arange(len(labels)) if values is None else values.argsort()
    masks: list[Bools] = []
    is_remaining = np.ones(len(labels), dtype=bool)
    for context in order:
        if is_remaining[context] and len(masks) <= _MAX_CASES:
            distances = abs(policy[: len(labels)] - policy[context]).sum(axis=1) / 2
            masks.append(is_remaining & (distances <= _MAX_CASE_DISTANCE))
            is_remaining &= ~masks[-1]
    if len(masks) > _MAX_CASES:
        contexts = order[np.linspace(0, len(order) - 1, _MAX_CASES).round().astype(int)]
        masks = [np.arange(len(labels)) == context for context in contexts]
    plays = _format_plays(np.array([policy[mask.nonzero()].mean(0) for mask in masks]), view.own)
    return [
        (_format_action_set(mask, labels, "values"), play)
        for mask, play in zip(masks, plays, strict=True)
    ]


def _format_plays(policy: Floats, labels: Labels) -> list[str]:
    """Return each row's most probable actions, or its mean if most rows are spread over numbers."""
    values = parse_label_values(labels)
    if values is not None and np.median(policy.max(axis=1)) < _MIN_DOMINANT_PROBABILITY:
        return [f"{mean:.3g} on average" for mean in policy @ values]
    return [format_distribution(row, labels, max_count=2) for row in policy]


def describe_inputs(machine: Machine, wording: Wording | None = None) -> str:
    """Return what the labels of the edges of `machine` refer to, such as "the other's move"."""
    if machine.projection is None or not machine.inputs.other:
        return machine.inputs.description
    signal = _name_statistics(machine.projection.signal, wording or Wording.from_view(machine.view))
    return f"its own move/{signal}" if machine.inputs.own else signal


def describe_contexts(machine: Machine, wording: Wording | None = None) -> str:
    """Return what the contexts of `machine` refer to, such as "the state", or "" without any."""
    statistics = machine.projection.context if machine.projection else ()
    return _name_statistics(statistics, wording or Wording.from_view(machine.view))


def _name_statistics(statistics: Iterable[Statistic], wording: Wording) -> str:
    return " and ".join(
        f"the others' move ({item.argument} only if all played it)"
        if item.kind == "all"
        else wording.name_statistic(item)
        for item in statistics
    )


def _select_states(machine: Machine) -> list[int]:
    """Choose the most used states by best-first search, so that each is reached from a start."""
    if machine.n_states <= MAX_DRAWN_STATES:
        return list(range(machine.n_states))
    visits = np.zeros(machine.n_states) if machine.usage is None else machine.usage.sum((1, 2))
    is_reached = machine.opening > 0
    remaining = np.argsort(-visits, kind="stable")
    is_known = ~machine.unknown
    states = []
    for _ in range(MAX_DRAWN_STATES):
        index = is_reached[remaining].argmax()
        state = int(remaining[index])
        remaining = np.delete(remaining, index)
        is_reached[machine.branches[0][state][is_known[state]]] = True
        states.append(state)
    return sorted(states)


def _select_edges(edges: list[Edge]) -> list[Edge]:
    """Keep the connecting edges, each state's main edge in and out, and the most used others."""
    if len(edges) <= MAX_DRAWN_EDGES:
        return edges
    by_usage = sorted(edges, key=lambda edge: edge.usage)
    main_outgoing = {edge.source: edge for edge in by_usage}
    main_incoming = {edge.target: edge for edge in by_usage if edge.source != edge.target}
    main_edges = {*main_outgoing.values(), *main_incoming.values()}
    connecting_edges = find_connecting_edges(edges)
    ranked = sorted(by_usage, key=lambda edge: (edge in connecting_edges, edge in main_edges))
    selected = set(ranked[-MAX_DRAWN_EDGES:])
    return [edge for edge in edges if edge in selected]


def format_distribution(probabilities: Floats, labels: Labels, max_count: int = 4) -> str:
    """Return up to `max_count` of the most probable actions, such as "C" or "C 70%, D 30%"."""
    order = np.argsort(-probabilities, kind="stable")
    if probabilities[order[0]] >= MIN_CERTAIN_PROBABILITY:
        return labels[order[0]]
    actions = [action for action in order if probabilities[action] >= _MIN_LISTED_PROBABILITY]
    if (
        len(actions) > 2
        and probabilities[order[0]] > _MIN_DOMINANT_PROBABILITY
        and probabilities[order[1]] < _MAX_SLIP_PROBABILITY
    ):
        actions = actions[:1]
    template = "{} ({:.0%})" if labels[0][-1].isdigit() else "{} {:.0%}"
    items = [template.format(labels[action], probabilities[action]) for action in actions]
    if len(items) > max_count:
        items[max_count:] = ["..."]
    return ", ".join(items)


def list_edges(machine: Machine, states: Iterable[int]) -> list[Edge]:
    """Return the edges out of `states`. Inputs with the same target share an edge.

    In a large machine, an input with the same target in every state has one edge, from ANY_STATE.
    A rare branch is listed only if the other edges do not lead from its source to its target.
    """
    shape = machine.successors.shape[:3]
    usage = np.ones(machine.unknown.shape) if machine.usage is None else machine.usage
    usage = usage.sum(machine.ignored_axes, keepdims=True)
    is_unknown = np.asarray(machine.unknown.all(machine.ignored_axes, keepdims=True))
    # Omit the own actions that a visited state never played.
    is_unplayed = is_unknown.all(axis=2, keepdims=True)
    is_unvisited = is_unknown.all(axis=(1, 2), keepdims=True)
    is_listed = np.broadcast_to(~is_unplayed | is_unvisited, shape)

    edges = []
    rare_edges: list[Edge] = []
    if machine.n_states >= _MIN_STATES_FOR_SHARED_EDGES and not machine.hidden:
        targets, is_shared = _find_shared_targets(machine.successors[..., 0], is_unknown)
        for target in np.unique(targets[is_shared]).tolist():
            mask = is_shared & (targets == target)
            label = _format_inputs(machine, mask)
            edges.append(Edge(ANY_STATE, target, label, 1, float(usage[:, mask].sum()), False))
        is_listed = is_listed & ~is_shared
    for state in states:
        masks = _group_inputs(machine, state, is_listed[state], is_unknown[state])
        for (target, probability, unknown), mask in masks.items():
            label = _format_inputs(machine, mask)
            count = probability * usage[state][mask].sum()
            edges.append(Edge(state, target, label, probability, count, unknown))
        if machine.hidden:
            rare_edges += _list_rare_edges(machine, state, usage[state])
    connecting_edges = find_connecting_edges(rare_edges, required=edges)
    return edges + [edge for edge in rare_edges if edge in connecting_edges]


def _list_rare_edges(machine: Machine, state: int, usage: Floats) -> Iterator[Edge]:
    """Yield one edge for all the rare branches from `state` to each target."""
    chances = machine.chances[state]
    counts = np.where(chances < _MIN_BRANCH_PROBABILITY, chances * usage[..., None], 0)
    totals = np.bincount(machine.successors[state].ravel(), counts.ravel())
    min_total = 0 if machine.usage is None else _MIN_RARE_USAGE
    for target in np.flatnonzero(totals > min_total).tolist():
        input_counts = counts.sum(axis=-1, where=machine.successors[state] == target)
        mask = input_counts >= _MIN_RARE_INPUT_SHARE * input_counts.max()
        probability = input_counts[mask].sum() / usage[mask].sum()
        yield Edge(state, target, _format_inputs(machine, mask), probability, totals[target], False)


def _find_shared_targets(table: Ints, is_unknown: Bools) -> tuple[Ints, Bools]:
    """Return a target for each input, and whether all its known transitions lead there."""
    targets = np.where(is_unknown, -1, table).max(axis=0)
    is_consistent = (is_unknown | (table == targets)).all(axis=0)
    return targets, is_consistent & ((~is_unknown).mean(axis=0) > _MIN_SHARED_EDGE_COVERAGE)


def _group_inputs(
    machine: Machine, state: int, is_listed: Bools, is_unknown: Bools
) -> dict[tuple[int, float, bool], Bools]:
    """Return a mask of inputs for each (target, rounded probability, is unknown) of `state`."""
    masks: dict[tuple[int, float, bool], Bools] = defaultdict(lambda: np.zeros_like(is_listed))
    for index in zip(*is_listed.nonzero(), strict=True):
        probabilities = np.bincount(machine.successors[state][index], machine.chances[state][index])
        unknown = bool(is_unknown[index])
        # The most probable target is always kept, and for an unknown transition only that.
        threshold = min(1 if unknown else _MIN_BRANCH_PROBABILITY, probabilities.max())
        for target in np.flatnonzero(probabilities >= threshold).tolist():
            probability = 1 if unknown else round(probabilities[target], 2)
            masks[target, probability, unknown][index] = True
    return masks


def _format_inputs(machine: Machine, mask: Bools) -> str:
    """Return the label for a `mask` over the machine's input axes, such as "D" or "C/any"."""
    view = machine.view
    if mask.all():
        return ""
    if machine.inputs.count < 2:
        return _format_action_set(mask.ravel(), view.own if machine.inputs.own else view.other)
    distinct_rows = dict.fromkeys(tuple(row) for row in mask.tolist() if any(row))
    if len(distinct_rows) >= _MAX_LABEL_ITEMS:
        return f"{np.count_nonzero(mask)} pairs"
    items = []
    for row in distinct_rows:
        own_label = _format_action_set((mask == row).all(axis=1), view.own)
        other_label = _format_action_set(np.array(row), view.other)
        items.append(f"{own_label}/{other_label}")
    return "; ".join(items)


def _format_action_set(mask: Bools, labels: Labels, noun: str = "moves") -> str:
    """Return a short label for a set of actions, such as "any", "1 to 7" or "not rock"."""
    if mask.all():
        return "any"
    included = _list_action_ranges(mask, labels)
    excluded = _list_action_ranges(~mask, labels)
    if len(included) > max(len(excluded), 2) and len(excluded) <= _MAX_LABEL_ITEMS:
        return f"not {', '.join(excluded)}"
    if len(included) > _MAX_LABEL_ITEMS:
        return f"{np.count_nonzero(mask)} {noun}"
    return ", ".join(included)


def _list_action_ranges(mask: Bools, labels: Labels) -> list[str]:
    """Return the labels in `mask`, with consecutive numeric labels joined into ranges."""
    values = parse_label_values(labels)
    if values is None:
        return [labels[action] for action in np.flatnonzero(mask)]
    ranges = []
    for is_included, actions in groupby(values.argsort(), key=lambda action: mask[action]):
        if is_included:
            run = [labels[action] for action in actions]
            ranges.append(run[0] if len(run) == 1 else f"{run[0]} to {run[-1]}")
    return ranges
