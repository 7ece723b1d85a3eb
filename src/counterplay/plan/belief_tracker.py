"""An opponent in a general game as a tracker, whose nodes are beliefs about its state.

The opponents draw their random numbers independently and all moves are public, so the joint belief
is the product of one belief for each. If an opponent has too many reachable beliefs, each is
replaced by the nearest point of a finite grid (Lovejoy, 1991; Hauskrecht, 2000).
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from counterplay.models.machine import Machine
from counterplay.models.trackers import Tracker
from counterplay.plan.mdp import build_transition_matrix
from counterplay.utils.arrays import Floats, Ints, normalize_rows

_EXACT_RADIUS = 1e-14
"""Beliefs whose squared Hellinger distance is less differ only by rounding errors."""
_GRID_RADII = 1e-4 * 1.5 ** np.arange(24)
"""From the finest grid to one with a single point."""
_MAX_EXTRA_BELIEFS = 50
_MAX_BELIEFS_PER_STATE = 4
"""A finite set of beliefs is enumerated up to this size, even if a grid must be smaller."""


class TrackedOpponent(NamedTuple):
    """A tracker, and the moves that it predicts.

    Attributes:
        tracker: The automaton.
        policy: Action probabilities, of shape (n_nodes, n_contexts, n_own).
        branches: None if the tracker's targets are nodes. Otherwise each target is a row of this
            matrix, of shape (n_targets, n_nodes), from which the node is drawn.
    """

    tracker: Tracker
    policy: Floats
    branches: sparse.csr_array | None = None


def is_observable(machine: Machine) -> bool:
    """Return whether the public history determines the state of `machine`."""
    return not machine.hidden and np.count_nonzero(machine.opening) == 1


def track_state(machine: Machine, seat: int) -> TrackedOpponent:
    """Return the seated `machine` itself, with a node for each state."""
    assert machine.projection is not None
    n_states, n_own, _, n_branches = machine.successors.shape
    shape = (n_states, n_own, len(machine.view.other), n_branches)
    transitions = build_transition_matrix(
        np.broadcast_to(machine.successors, shape).reshape(-1, n_branches),
        np.broadcast_to(machine.chances, shape).reshape(-1, n_branches),
        n_states,
    )
    if is_observable(machine):
        targets = transitions.indices
        start = int(machine.opening.argmax())
        branches = None
    else:
        # The targets are the point masses, the transitions, and the opening.
        blocks = [sparse.eye_array(n_states), transitions, sparse.csr_array(machine.opening[None])]
        branches = sparse.vstack(blocks, format="csr")
        is_random = np.diff(transitions.indptr) > 1
        first_targets = transitions.indices[transitions.indptr[:-1]]
        targets = np.where(is_random, n_states + np.arange(len(is_random)), first_targets)
        start = branches.shape[0] - 1
    self_loops = np.broadcast_to(np.arange(n_states)[:, None, None], (n_states, n_own, 1))
    table = np.concatenate([targets.reshape(shape[:3]), self_loops], axis=2)
    tracker = Tracker(seat, machine.projection, table[:, None], start)
    return TrackedOpponent(tracker, machine.policy, branches)


def track_beliefs(machine: Machine, seat: int, max_grid_size: int) -> tuple[TrackedOpponent, bool]:
    """Return a tracker of the beliefs about the seated `machine`, and whether it is exact."""
    if is_observable(machine):
        return track_state(machine, seat), True
    assert machine.projection is not None
    max_exact_size = _MAX_EXTRA_BELIEFS + _MAX_BELIEFS_PER_STATE * machine.n_states
    transitions = machine.transitions
    grid = _cover_beliefs(machine, transitions, _EXACT_RADIUS, max(max_exact_size, max_grid_size))
    is_exact = grid is not None
    radii = iter(_GRID_RADII)
    while grid is None:
        grid = _cover_beliefs(machine, transitions, next(radii), max_grid_size)
    beliefs, table = grid
    policy = np.tensordot(beliefs, machine.policy, axes=1)
    return TrackedOpponent(Tracker(seat, machine.projection, table, 0), policy), is_exact


def _cover_beliefs(
    machine: Machine, transitions: Floats, radius: float, max_size: int
) -> tuple[Floats, Ints] | None:
    """Search breadth-first, adding each belief that is farther than `radius` from all others.

    Returns:
        The beliefs, of shape (n_beliefs, n_states), and their `Tracker.table`. None if there are
        more than `max_size`.
    """
    # The dot product of two square roots is 1 minus the squared Hellinger distance.
    roots = np.sqrt(machine.opening)[None]
    successor_roots: list[Floats] = []
    while len(successor_roots) < len(roots):
        next_beliefs = _update_belief(machine, transitions, roots[len(successor_roots)] ** 2)
        candidates = np.sqrt(next_beliefs).reshape(-1, machine.n_states)
        successor_roots.append(candidates)
        overlaps = (candidates @ roots.T).max(axis=1)
        while overlaps.min() < 1 - radius:
            if len(roots) >= max_size:
                return None
            roots = np.r_[roots, candidates[None, overlaps.argmin()]]
            overlaps = np.maximum(overlaps, candidates @ roots[-1])
    table = np.array([(candidates @ roots.T).argmax(axis=1) for candidates in successor_roots])
    return roots**2, table.reshape(len(roots), *next_beliefs.shape[:-1])


def _update_belief(machine: Machine, transitions: Floats, belief: Floats) -> Floats:
    """Return the next beliefs, of shape (n_contexts, n_own, n_signals + 1, n_states)."""
    joint = machine.policy.transpose(2, 1, 0) * belief
    # An action that every state rules out leaves the belief unconditioned.
    posteriors = normalize_rows(np.where(joint.any(axis=2, keepdims=True), joint, belief))
    n_own, n_contexts, n_states = posteriors.shape
    next_beliefs = posteriors @ transitions.swapaxes(0, 1).reshape(
        transitions.shape[1], n_states, -1
    )
    next_beliefs = np.broadcast_to(
        next_beliefs.reshape(n_own, n_contexts, -1, n_states),
        (n_own, n_contexts, len(machine.view.other), n_states),
    )
    next_beliefs = np.concatenate([next_beliefs, posteriors[:, :, None]], axis=2)
    return normalize_rows(next_beliefs.swapaxes(0, 1))
