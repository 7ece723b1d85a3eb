"""A fitted ordinal mixture as an ordinary machine, or as a population of them."""

import numpy as np

from counterplay.core.log import Log
from counterplay.core.projection import ObservationSpace
from counterplay.core.statistics import Projection
from counterplay.learn.ordinal.description import describe_types
from counterplay.learn.ordinal.design import Design, Memory
from counterplay.learn.ordinal.em import OrdinalMixture
from counterplay.learn.ordinal.regression import CellTable, compute_emissions
from counterplay.models.machine import Machine
from counterplay.models.population import Population
from counterplay.utils.arrays import Floats, Ints

_MEMBERSHIP_THRESHOLD = 0.5
"""A type's usage is counted on the subjects with at least this responsibility."""


def build_model(
    mixture: OrdinalMixture, log: Log, subjects: Ints, by_player: bool
) -> Machine | Population:
    """Tabulate and describe the types of `mixture`, in descending order of share.

    Args:
        mixture: A fit to `log`.
        log: The unprojected log.
        subjects: Each trajectory's subject, of shape (n_trajectories,).
        by_player: Whether a player keeps their type in all their matches.
    """
    design = mixture.design
    probabilities = compute_emissions(mixture.rules, CellTable.from_design(design)).total
    policies = probabilities.mT.reshape(mixture.n_types, *design.inputs.shape[:2], -1)
    build_machine = _build_projected_machine if log.observations else _build_matrix_machine
    descriptions = describe_types(mixture, log)
    order = np.argsort(-mixture.shares, kind="stable")
    types = []
    for k in order:
        weights = mixture.responsibilities[subjects, k]
        members = log.take_trajectories(weights >= min(_MEMBERSHIP_THRESHOLD, weights.max()))
        machine = build_machine(design, policies[k], log).with_usage(members)
        types.append(machine.with_metadata(description=descriptions[k]))
    if len(types) == 1:
        return types[0]
    return Population(tuple(types), mixture.shares[order], persistence=1.0 if by_player else 0.0)


def _build_projected_machine(design: Design, policy: Floats, log: Log) -> Machine:
    """Return a machine whose state is the design's memory, and whose context is the statistics."""
    view = ObservationSpace.from_log(log).build_view(Projection(context=design.context))
    successors = design.memory.get_successors(len(design.values))
    transitions = np.tile(successors[:, None], (len(policy), 1, 1))
    return Machine.from_table(policy if view.contexts else policy[:, 0], transitions, view=view)


def _build_matrix_machine(design: Design, policy: Floats, log: Log) -> Machine:
    """Return a machine without contexts, whose states are the start and the known cells."""
    known_policy = policy if design.memory is Memory.NONE else policy[1:]
    if design.context:
        known_policy = known_policy[:, :-1]
    if policy.shape[:2] == (1, 1):
        return Machine.from_table(policy[0], [[0]], view=log.view)
    n_own, n_other, n_actions = known_policy.shape
    outputs = np.vstack([policy[0, -1], known_policy.reshape(-1, n_actions)])
    successors = np.arange(1, len(outputs)).reshape(n_own, n_other)
    return Machine.from_table(outputs, np.tile(successors, (len(outputs), 1, 1)), view=log.view)
