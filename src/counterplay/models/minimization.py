"""State minimization by partition refinement (Moore, 1956), and canonical state numbering."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from counterplay.models.machine import Machine
from counterplay.utils.arrays import Ints, normalize_rows

DROPPED = -1
_SORT_DECIMALS = 6
"""Probabilities are rounded for sorting, so that rounding error does not reorder states."""


def order_breadth_first(table: Ints, roots: Iterable[int]) -> list[int]:
    """Return the states reachable from each of `roots` in turn, in breadth-first order.

    `table[state]` holds the state's successors, in an array of any shape.
    """
    rows = table.reshape(len(table), -1).tolist()
    order: dict[int, None] = {}
    for root in roots:
        queue = [int(root)]
        for state in queue:
            if state not in order:
                order[state] = None
                queue += rows[state]
    return list(order)


def renumber_states(table: Ints, order: Ints | Sequence[int]) -> tuple[Ints, Ints]:
    """Keep the states in `order`, and number them by their position in it.

    Args:
        table: Successor states, of shape (n_states, ...).
        order: The distinct states to keep.

    Returns:
        The new table, of shape (len(order), ...), in which an edge to a dropped state is a
        self-loop; and each old state's new index or DROPPED, of shape (n_states,).
    """
    positions = np.arange(len(order))
    new_indices = np.full(len(table), DROPPED)
    new_indices[order] = positions
    new_table = new_indices[table[order]]
    self_loops = positions.reshape(-1, *[1] * (table.ndim - 1))
    return np.where(new_table == DROPPED, self_loops, new_table), new_indices


def canonicalize_machine(machine: Machine) -> Machine:
    """Return `machine` numbered so that isomorphic machines have equal tables.

    With deterministic transitions, the reachable states are numbered breadth first. Of several
    initial states, the root is the one that gives the lexicographically smallest tables. With
    random transitions, which connect most pairs of states, states are sorted by their modal
    action and then by their outputs.
    """
    outputs = machine.policy.mean(axis=1)
    modal_actions = outputs.argmax(axis=1)
    if machine.hidden:
        sort_keys = -outputs.round(_SORT_DECIMALS).T[::-1]
        return _reorder_machine(machine, np.lexsort([*sort_keys, modal_actions]))
    table = machine.successors.reshape(machine.n_states, -1)

    def get_sort_key(root: int) -> tuple[int, list[int], list[int]]:
        order = order_breadth_first(table, [root])
        new_table, _ = renumber_states(table, order)
        return -len(order), modal_actions[order].tolist(), new_table.ravel().tolist()

    roots = np.flatnonzero(machine.opening).tolist()
    if len(roots) > 1:
        roots.sort(key=get_sort_key)
    return _reorder_machine(machine, np.array(order_breadth_first(table, roots)))


def minimize_machine(machine: Machine) -> Machine:
    """Return `machine` in canonical form, with the states that no history distinguishes merged.

    A machine with random transitions is only put in canonical form.
    """
    if machine.hidden:
        return canonicalize_machine(machine)
    table = machine.successors.reshape(machine.n_states, -1)
    _, blocks = np.unique(machine.outputs.reshape(len(table), -1), axis=0, return_inverse=True)
    while True:
        signatures = np.c_[blocks, blocks[table]]
        _, representatives, refined_blocks = np.unique(
            signatures, axis=0, return_index=True, return_inverse=True
        )
        if refined_blocks.max() == blocks.max():
            return canonicalize_machine(_map_states(machine, representatives, refined_blocks))
        blocks = refined_blocks


def _reorder_machine(machine: Machine, order: Ints) -> Machine:
    _, new_indices = renumber_states(machine.successors, order)
    return _map_states(machine, order, new_indices)


def _map_states(machine: Machine, representatives: Ints, new_indices: Ints) -> Machine:
    """Return the machine on `representatives` in which state s has become `new_indices[s]`."""
    is_kept = new_indices != DROPPED
    usage = None
    if machine.usage is not None:
        usage = np.zeros((len(representatives), *machine.view.shape))
        np.add.at(usage, new_indices[is_kept], machine.usage[is_kept])
    return replace(
        machine,
        opening=normalize_rows(np.bincount(new_indices[is_kept], machine.opening[is_kept])),
        outputs=machine.outputs[representatives],
        successors=new_indices[machine.successors[representatives]],
        chances=machine.chances[representatives],
        metadata=replace(machine.metadata, usage=usage),
    )
