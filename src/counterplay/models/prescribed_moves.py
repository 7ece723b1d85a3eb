"""Machines that follow their own prescribed move instead of the realized one.

In state s, which prescribes the action a(s), the next state becomes T[s, a(s), other] whichever
action was realized. The machine then plays as before without trembles, and ignores its own.
"""

from dataclasses import replace

import numpy as np

from counterplay.models.fit_metadata import FitMetadata
from counterplay.models.machine import Machine
from counterplay.utils.errors import InputError

PRESCRIBED_PREFIX = "prescribed:"

_PROBABILITY_TOLERANCE = 1e-6
"""Accepts probabilities that were rounded to single precision."""


def substitute_prescribed_moves(machine: Machine) -> Machine:
    """Return a machine, fixed to `machine.view`, whose transitions ignore its realized action.

    Raises:
        InputError: A state whose successor depends on the own action has mixed actions, beyond a
            fitted `slip`.
    """
    successors, chances = machine.branches
    states = np.arange(machine.n_states)
    outputs = machine.policy.mean(axis=1)
    actions = outputs.argmax(axis=1)
    new_successors = successors[states, actions, None]
    new_chances = chances[states, actions, None]
    is_changed = ((new_successors != successors) | (new_chances != chances)).any(axis=(1, 2, 3))
    is_mixed = outputs.max(axis=1) < 1 - (machine.slip or 0) - _PROBABILITY_TOLERANCE
    if (is_changed & is_mixed).any():
        raise InputError(
            f"state {int((is_changed & is_mixed).argmax())} draws its move at random and then "
            f"reacts to it, so it has no prescribed move. Use it without {PRESCRIBED_PREFIX}"
        )
    return replace(
        machine.to_fixed(),
        successors=new_successors,
        chances=new_chances,
        name=machine.name and add_prescribed_prefix(machine.name),
        metadata=FitMetadata(slip=machine.slip),
    )


def add_prescribed_prefix(name: str) -> str:
    """Return `name` with the prefix, once."""
    return PRESCRIBED_PREFIX + name.removeprefix(PRESCRIBED_PREFIX)
