"""The hypothesis: a machine in the flat form that the test-selection kernels read.

In this package an *input* is the learner's action, and an *output* is the probed player's.
"""

from typing import NamedTuple

import numpy as np

from counterplay.models.machine import Machine
from counterplay.utils.arrays import Floats, Ints, normalize_rows

_PROBABILITY_FLOOR = 1e-9
"""Keeps log probabilities finite, and breaks ties between states that never play an output."""


class Hypothesis(NamedTuple):
    """A machine with an extra, last state for the first round, which is often special.

    An *emission* is a distribution over outputs. Emission `s` is that of state `s`. Emission
    `s + n_states` is its output fault, which is uniform over the outputs other than the modal one.
    """

    table: Ints
    """Shape (n_states, n_outputs, n_inputs): the next state."""
    modal_outputs: Ints
    """Shape (n_states,): the most likely output, which test planning assumes."""
    log_emissions: Floats
    """Shape (2 * n_states, n_outputs)."""
    overlap: Floats
    """Shape (n_states, 2 * n_states): the Bhattacharyya coefficient of a state and an emission."""

    @staticmethod
    def from_machine(machine: Machine) -> Hypothesis:
        actions = np.arange(machine.outputs.shape[1])
        # The initial state behaves like the state that most likely produced the first output.
        joint_probabilities = machine.opening[:, None] * (machine.outputs + _PROBABILITY_FLOOR)
        initial_row = machine.table[joint_probabilities.argmax(axis=0), actions]
        table = np.r_[machine.table, [initial_row]].astype(np.int64, order="C")
        outputs = np.r_[machine.outputs, [machine.opening @ machine.outputs]]
        modal_outputs = outputs.argmax(axis=1)
        faults = np.where(modal_outputs[:, None] == actions, machine.slip or 0.0, 1.0)
        emissions = normalize_rows(np.r_[outputs, faults] + _PROBABILITY_FLOOR)
        overlap = np.sqrt(outputs) @ np.sqrt(emissions.T)
        return Hypothesis(table, modal_outputs, np.log(emissions), overlap)

    @property
    def initial_state(self) -> int:
        return len(self.table) - 1
