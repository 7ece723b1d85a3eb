"""Formatting of machines as text."""

from collections import defaultdict
from itertools import batched

from counterplay.diagrams.state_graph import (
    ANY_STATE,
    Edge,
    find_connecting_edges,
    format_probability,
)
from counterplay.models.machine import Machine
from counterplay.models.state_graph import (
    compute_mean_policy,
    describe_contexts,
    describe_inputs,
    format_distribution,
    is_parametric,
    list_cases,
    list_edges,
)
from counterplay.models.wording import Wording
from counterplay.utils.text_table import format_table

# What fits one screen.
MAX_TABLE_STATES = 24
_MAX_EDGES_PER_ROW = 5
# A probability within this distance of 0 or 1 is displayed as 0 or 1.
_NEGLIGIBLE_PROBABILITY = 0.05


def format_machine(machine: Machine, wording: Wording | None = None) -> list[str]:
    """Return a table with one row per state: its action distribution and its transitions.

    A state has a row for each set of contexts. A parametric machine has only its response curve.
    `wording` names the inputs in a general game.
    """
    view = machine.view
    contexts = describe_contexts(machine, wording)
    if is_parametric(machine) or (contexts and machine.n_states == 1):
        cases = list_cases(compute_mean_policy(machine), view)
        return (
            format_table([(contexts, "plays"), *cases]) if contexts else [f"  plays {cases[0][1]}"]
        )
    if machine.n_states == 1:
        return [f"  plays {format_distribution(machine.outputs[0], machine.view.own)}"]
    states = range(min(machine.n_states, MAX_TABLE_STATES))
    edges = list_edges(machine, states)
    connecting_edges = find_connecting_edges(edges)
    rows = [
        (
            "state",
            f"plays, by {contexts}" if contexts else "plays",
            f"then, after {describe_inputs(machine, wording)}",
        )
    ]
    for state in states:
        initial_marker = "*" if machine.opening[state] >= _NEGLIGIBLE_PROBABILITY else ""
        if contexts:
            plays = [": ".join(case) for case in list_cases(machine.policy[state], view)]
        else:
            plays = [format_distribution(machine.outputs[state], view.own, max_count=3)]
        outgoing_edges = [edge for edge in edges if edge.source == state]
        transitions = _format_edges(outgoing_edges, connecting_edges)
        rows.append((f"{state}{initial_marker}", plays[0], transitions))
        rows += [("", play, "") for play in plays[1:]]
    shared_edges = [edge for edge in edges if edge.source == ANY_STATE]
    for batch in batched(shared_edges, _MAX_EDGES_PER_ROW, strict=False):
        rows.append(("any", "", _format_edges(list(batch), connecting_edges)))
    lines = format_table(rows)
    if machine.n_states > MAX_TABLE_STATES:
        lines.append(f"  ... and {machine.n_states - MAX_TABLE_STATES:,} more states")
    legend = "* opens a match"
    if any("-> ?" in transitions for _, _, transitions in rows):
        legend += "; -> ? was never seen"
    return [*lines, f"  ({legend})"]


def _format_edges(edges: list[Edge], connecting_edges: set[Edge]) -> str:
    """Format the connecting and the most used `edges`, in their original order, by input."""
    ranked_edges = sorted(edges, key=lambda edge: (edge not in connecting_edges, -edge.usage))
    displayed_edges = ranked_edges[:_MAX_EDGES_PER_ROW]
    targets_by_input = defaultdict(list)
    for edge in sorted(displayed_edges, key=edges.index):
        targets_by_input[edge.moves].append(_format_target(edge))
    parts = [
        f"{label} -> {' or '.join(targets)}".strip() for label, targets in targets_by_input.items()
    ]
    if len(displayed_edges) < len(edges):
        parts.append("...")
    return "   ".join(parts)


def _format_target(edge: Edge) -> str:
    if edge.unknown:
        return "?"
    if edge.probability < 1 - _NEGLIGIBLE_PROBABILITY:
        return f"{edge.target} ({format_probability(edge.probability)})"
    return str(edge.target)
