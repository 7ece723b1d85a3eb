import numpy as np
import pytest
from support.machines import make_random_deterministic

import counterplay as cp
from counterplay.cli.format_model import format_machine
from counterplay.diagrams.graphviz import render_dot
from counterplay.diagrams.state_graph import ANY_STATE, format_probability
from counterplay.models.state_graph import (
    MAX_DRAWN_EDGES,
    MAX_DRAWN_STATES,
    build_subgraph,
    format_distribution,
    list_edges,
)


@pytest.mark.parametrize("n_states", [2, 8, 30])
def test_edges_reconstruct_the_transition_table(n_states):
    machine = make_random_deterministic(np.random.default_rng(n_states), n_states)
    table = np.full((n_states, 2), -1)
    for edge in list_edges(machine, range(n_states)):
        source = slice(None) if edge.source == ANY_STATE else edge.source
        table[source, int(edge.moves) if edge.moves else slice(None)] = edge.target
    assert (table == machine.table[:, 0]).all()


def test_input_with_one_target_in_every_state_has_one_edge():
    machine = cp.strategy("copycat").to_machine(cp.Game(np.zeros((2, 15, 15))).get_view(0))
    endpoints = [(edge.source, edge.target) for edge in list_edges(machine, range(15))]
    assert endpoints == [(ANY_STATE, state) for state in range(15)]


def find_reachable_states(edges, root):
    states = {root}
    for _ in edges:
        states |= {edge.target for edge in edges if edge.source in states and not edge.unknown}
    return states


def test_fitted_phases_are_shown_in_sequence():
    rng = np.random.default_rng(0)
    own = np.where(rng.random(900) < 0.1, rng.integers(3, size=900), np.repeat([0, 1, 2], 300))
    log = cp.Log.from_moves([own], [rng.integers(3, size=900)], cp.Game(np.zeros((2, 3, 3))))
    machine = cp.fit(log, method="baum-welch", states=3, inputs="none")
    assert machine.outputs.argmax(axis=1).tolist() == [0, 1, 2]
    rows = format_machine(machine)[1:4]
    assert [row.split("-> ")[1] for row in rows] == ["0 or 1 (0.3%)", "1 or 2 (0.3%)", "2"]
    assert render_dot((build_subgraph(machine, ""),)).count("0.3%") == 2


def test_a_rare_branch_is_omitted_if_other_edges_connect_its_states():
    transitions = [[[0.49, 0.5, 0.01]], [[0.01, 0.49, 0.5]], [[0.002, 0.001, 0.997]]]
    edges = list_edges(cp.Machine.stochastic(np.eye(3), transitions), range(3))
    assert [(edge.source, edge.target) for edge in edges if edge.probability < 0.05] == [(2, 0)]


def make_chain_of_cliques(clique_size, n_cliques, n_actions):
    """Return a machine in which one transition, used once, leads to each next clique."""
    n_states = clique_size * n_cliques
    states = np.arange(n_states)[:, None]
    table = states // clique_size * clique_size + (states + np.arange(n_actions)) % clique_size
    usage = np.full((n_states, 2, n_actions), 50.0)
    exits = np.arange(clique_size - 1, n_states - 1, clique_size)
    table[exits, 0] = exits + 1
    usage[exits, :, 0] = 0.5
    machine = cp.Machine.from_table(np.full((n_states, 2), 0.5), table)
    return machine.with_metadata(usage=usage)


def test_omitting_edges_keeps_the_rarely_used_ones_that_connect_states():
    machine = make_chain_of_cliques(clique_size=8, n_cliques=3, n_actions=8)
    edges = build_subgraph(machine, "").edges
    assert len(edges) == MAX_DRAWN_EDGES
    assert find_reachable_states(edges, 0) == set(range(24))
    assert "0 -> 8" in format_machine(machine)[1 + 7]


def test_omitting_states_keeps_the_rarely_visited_ones_that_connect_others():
    machine = make_chain_of_cliques(clique_size=3, n_cliques=20, n_actions=3)
    subgraph = build_subgraph(machine, "")
    assert len(subgraph.nodes) == MAX_DRAWN_STATES
    assert find_reachable_states(subgraph.edges, 0) == {node.state for node in subgraph.nodes}


@pytest.mark.parametrize(
    ("probability", "expected"),
    [(0.5, "50%"), (0.0099, "1%"), (0.0034, "0.3%"), (2e-7, "0.00002%")],
)
def test_a_small_probability_is_not_rounded_to_zero(probability, expected):
    assert format_probability(probability) == expected


@pytest.mark.parametrize(
    ("probabilities", "expected"),
    [
        ([0, 0.999, 0.001], "b"),
        ([0.3, 0.7, 0], "b 70%, a 30%"),
        ([0.03, 0.94, 0.03], "b 94%"),
        ([0.5, 0.3, 0.2], "a 50%, b 30%, ..."),
    ],
)
def test_distribution_lists_the_most_probable_actions(probabilities, expected):
    assert format_distribution(np.array(probabilities), ("a", "b", "c"), max_count=2) == expected
