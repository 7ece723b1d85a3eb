"""The correspondence between the actions of two views.

A model fitted with the labels J and F may be used in a game with C and D, or on a log that lists
the same labels in another order. Actions correspond by label or numeric value ("2" is "2.0"),
else by their role in a social dilemma. Unlabeled actions correspond by index.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from counterplay.core.games import Labels, SeatView
from counterplay.core.ordinal_actions import parse_number
from counterplay.utils.arrays import Floats, Ints
from counterplay.utils.errors import InputError
from counterplay.utils.text_format import format_list

if TYPE_CHECKING:
    from counterplay.models.machine import Machine

ABSENT = -1


def map_actions(source: SeatView, target: SeatView) -> tuple[Ints, Ints]:
    """Return the index in `target`, or ABSENT, of each own and each other's action of `source`."""
    if not (source.named and target.named):
        return _map_by_index(source.own, target.own), _map_by_index(source.other, target.other)
    own_map = _map_by_label(source.own, target.own)
    other_map = _map_by_label(source.other, target.other)
    if source.cooperation and target.cooperation and ABSENT in (*own_map, *other_map):
        own_map = np.arange(2) ^ source.cooperation[0] ^ target.cooperation[0]
        other_map = np.arange(2) ^ source.cooperation[1] ^ target.cooperation[1]
    return own_map, other_map


def map_contexts(source: SeatView, target: SeatView) -> Ints:
    """Return the index in `target`, or ABSENT, of each context of `source`."""
    if not target.contexts:
        return np.zeros(source.n_contexts, dtype=np.int64)
    if source.projection != target.projection:
        raise InputError(
            "This model responds to the state or to moves of the same round, so it needs a game or "
            "a log that has those"
        )
    return _map_by_label(source.contexts, target.contexts)


def select_policy(machine: Machine, view: SeatView) -> Floats:
    """Return `machine.policy` for the contexts of `view`. An unknown one gets the mean policy."""
    policy = np.concatenate([machine.policy, machine.policy.mean(axis=1, keepdims=True)], axis=1)
    return policy[:, map_contexts(view, machine.view)]


def remap_machine(machine: Machine, view: SeatView) -> Machine:
    """Return `machine` with its tables indexed by the actions of `view`.

    An own action that the machine lacks has the transitions of the state's modal action. An
    action of the other player that a fitted machine never observed leaves the state unchanged.

    Raises:
        InputError: `view` lacks an action that the machine plays, or has an action of the other
            player for which the machine's transitions are undefined.
    """
    own_map, other_map = map_actions(view, machine.view)
    has_own = own_map != ABSENT
    has_other = other_map != ABSENT
    is_fitted = machine.usage is not None
    policy = select_policy(machine, view)
    plays_absent_action = np.delete(policy, own_map[has_own], axis=2).any()
    has_labels = machine.view.named and view.named
    accepts_new_input = has_labels if is_fitted else not machine.inputs.other
    if plays_absent_action or not (has_other.all() or accepts_new_input):
        raise make_mismatch_error(machine, view)

    states = np.arange(machine.n_states)[:, None, None]
    own_actions = np.where(has_own, own_map, policy.sum(axis=1).argmax(axis=1)[:, None])
    edges = (states, own_actions[:, :, None], other_map)
    all_successors, all_chances = machine.branches
    successors = all_successors[edges]
    if machine.inputs.other:
        successors[:, :, ~has_other] = states[..., None]
    usage = None
    if machine.usage is not None:
        usage = np.where(has_own[:, None] & has_other, machine.usage[edges], 0.0)
    policy = np.where(has_own, policy[..., own_map], 0.0)
    sample = machine.metadata.sample
    if sample:
        sample = sample.remap_actions(machine.view, view)
    return replace(
        machine,
        outputs=policy if view.contexts else policy[:, 0],
        successors=successors,
        chances=all_chances[edges],
        view=view,
        metadata=replace(machine.metadata, usage=usage, sample=sample),
    )


def make_mismatch_error(machine: Machine, view: SeatView) -> InputError:
    """Return the error for a `view` whose actions do not correspond to those of `machine`."""
    return InputError(
        f"{machine.name or 'The model'} plays {format_list(machine.view.own)} against "
        f"{format_list(machine.view.other)}, which does not fit {format_list(view.own)} against "
        f"{format_list(view.other)}. Use the same game and seat, or rename the log's labels"
    )


def _map_by_index(source: Labels, target: Labels) -> Ints:
    indices = np.arange(len(source))
    return np.where(indices < len(target), indices, ABSENT)


def _map_by_label(source: Labels, target: Labels) -> Ints:
    """Match labels by text in any letter case, and the remaining ones by numeric value."""
    indices = {label.casefold(): index for index, label in enumerate(target)}
    action_map = [indices.get(label.casefold(), ABSENT) for label in source]
    if ABSENT in action_map:
        unmatched = {
            value: index
            for index, value in enumerate(map(parse_number, target))
            if value is not None and index not in action_map
        }
        for action, value in enumerate(map(parse_number, source)):
            if action_map[action] == ABSENT and value is not None:
                action_map[action] = unmatched.pop(value, ABSENT)
    return np.array(action_map)
