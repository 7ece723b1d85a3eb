"""The content of a state diagram, as plain data, and the edges that keep it connected."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from counterplay.core.games import SeatView
from counterplay.utils.arrays import Floats

ANY_STATE = -1
"""The source of an edge that every state has."""
MIN_CERTAIN_PROBABILITY = 0.995
"""A higher probability would be printed as 100%, and is omitted."""
_ONE_PERCENT = 0.01


class StateNode(NamedTuple):
    """A state of a machine.

    Attributes:
        state: The state's index.
        outputs: Its action probabilities, of shape (n_own,).
        opening: The probability that a match starts in it.
        cases: If the machine has contexts, each set of them and the play there, in words.
            `outputs` is then the mean over the contexts.
    """

    state: int
    outputs: Floats
    opening: float
    cases: Sequence[tuple[str, str]] = ()


class Edge(NamedTuple):
    """The transitions between two states that have the same probability.

    Attributes:
        source: A state, or ANY_STATE.
        target: A state.
        moves: A label for the inputs that take the edge. Empty if all do.
        probability: The probability of the edge, given those inputs.
        usage: The expected number of times that the fitted log took it.
        unknown: Whether the fitted log never took it.
    """

    source: int
    target: int
    moves: str
    probability: float
    usage: float
    unknown: bool


class Subgraph(NamedTuple):
    """One machine of a model.

    Attributes:
        title: The caption. It may be empty.
        view: The actions that the nodes' `outputs` refer to.
        nodes: The states to draw.
        edges: The edges between them.
        has_usage: Whether the edges' `usage` was counted on a log.
        is_cluster: Whether the machine is a part of a larger model, and is drawn in a frame.
    """

    title: str
    view: SeatView
    nodes: list[StateNode]
    edges: list[Edge]
    has_usage: bool
    is_cluster: bool


type StateGraph = tuple[Subgraph, ...]


def find_connecting_edges(edges: Sequence[Edge], required: Sequence[Edge] = ()) -> set[Edge]:
    """Return a minimal subset of `edges` with which every state still reaches the same states.

    This is the reverse-delete algorithm, least used edge first. Unknown edges connect nothing.

    Args:
        edges: The edges that may be omitted.
        required: Further edges, which are shown in any case.
    """
    targets: dict[int, Counter[int]] = defaultdict(Counter)
    for edge in (*edges, *required):
        if not edge.unknown:
            targets[edge.source][edge.target] += 1
    connecting_edges = set()
    for edge in sorted((edge for edge in edges if not edge.unknown), key=lambda edge: edge.usage):
        targets[edge.source][edge.target] -= 1
        if not _has_path(targets, edge.source, edge.target):
            targets[edge.source][edge.target] += 1
            connecting_edges.add(edge)
    return connecting_edges


def _has_path(targets: dict[int, Counter[int]], source: int, destination: int) -> bool:
    """Search breadth first, given the number of edges in `targets[source][target]`."""
    queue = [source, ANY_STATE]
    reached = set(queue)
    for state in queue:
        if destination in reached:
            break
        new_states = (+targets[state]).keys() - reached
        reached |= new_states
        queue += new_states
    return destination in reached


def format_probability(probability: float) -> str:
    """Return a whole percentage, or below 1% its first significant digit, such as "0.03%"."""
    if probability >= _ONE_PERCENT:
        return f"{probability:.0%}"
    return np.format_float_positional(100 * probability, 1, fractional=False, trim="-") + "%"
