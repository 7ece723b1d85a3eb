"""A hidden-state model scored by its approximate log evidence, and starting points for one."""

import math
from typing import NamedTuple

import numpy as np

from counterplay.core.games import SeatView
from counterplay.learn.description_length import INPUT_COST, STATE_COST
from counterplay.learn.iohmm.em import Corpus, HMMParameters, run_em
from counterplay.learn.marginal_likelihood import compute_occam_factor, list_action_alphas
from counterplay.models.machine import Inputs, Machine
from counterplay.utils.arrays import Floats, normalize_rows

# Model selection needs the evidence only to about a nat, so these runs stop early.
_MAX_ITER = 150
_TOLERANCE = 0.02
_PSEUDO_COUNT = 0.01
_PERTURBATION = 0.2
"""The weight of a random model in a resized one, which breaks the symmetry between copies."""


class HMMCandidate(NamedTuple):
    inputs: Inputs
    parameters: HMMParameters
    usage: Floats
    """[state][own action][other's action]: the expected transition counts."""
    log_likelihood: float
    log_evidence: float

    @property
    def n_states(self) -> int:
        return self.parameters.n_states

    def to_machine(self, view: SeatView) -> Machine:
        return self.parameters.to_machine(view, self.inputs).with_metadata(usage=self.usage)


def fit_candidate(corpus: Corpus, inputs: Inputs, initial: HMMParameters) -> HMMCandidate:
    """Run EM from `initial`, and estimate the log evidence as Cheeseman and Stutz (1996) do."""
    result = run_em(corpus, inputs, initial, _MAX_ITER, _TOLERANCE, _PSEUDO_COUNT)
    log_evidence = result.log_likelihood - STATE_COST * initial.n_states - INPUT_COST * inputs.count
    counts = result.counts
    opening, transitions, outputs = result.parameters
    log_evidence += float(
        compute_occam_factor(counts.opening, opening).sum()
        + compute_occam_factor(counts.transitions, transitions).sum()
        + max(
            compute_occam_factor(counts.outputs, outputs, alpha).sum()
            for alpha in list_action_alphas(outputs.shape[1])
        )
    )
    usage = corpus.compute_usage(inputs, result)
    return HMMCandidate(inputs, result.parameters, usage, result.log_likelihood, log_evidence)


def draw_initial_parameters(
    rng: np.random.Generator, n_states: int, inputs: Inputs, view: SeatView
) -> HMMParameters:
    """Draw a random starting point for a player with `view` who observes `inputs`."""
    n_inputs = math.prod(inputs.get_shape(view))
    return HMMParameters.from_random(rng, n_states, n_inputs, len(view.own), view.n_contexts)


def resize_parameters(
    rng: np.random.Generator, n_states: int, parameters: HMMParameters
) -> HMMParameters:
    """Return a starting point with `n_states`, by copying or dropping states and adding noise."""
    opening, transitions, outputs = parameters
    originals = np.resize(rng.permutation(parameters.n_states), n_states)
    # Uneven weights give each copy its own incoming transitions, so that the copies can diverge.
    weights = rng.standard_exponential((len(transitions), n_states, n_states)) ** 2
    transitions = normalize_rows(transitions[:, originals][:, :, originals] * weights)
    n_actions = outputs.shape[1]
    policy = outputs.reshape(parameters.n_states, -1, n_actions)[originals]
    outputs = policy.reshape(-1, n_actions)
    resized = HMMParameters(normalize_rows(opening[originals]), transitions, outputs)
    noise = HMMParameters.from_random(rng, n_states, len(transitions), n_actions, policy.shape[1])
    return resized.interpolate_with(noise, _PERTURBATION)
