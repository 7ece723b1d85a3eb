"""Action-conditioned Baum-Welch (Mescheder, 2011): EM of a fixed size, with random restarts."""

import math

import numpy as np

from counterplay.core.log import Log
from counterplay.learn.iohmm.candidate import draw_initial_parameters
from counterplay.learn.iohmm.em import (
    MAX_PSEUDO_COUNT,
    MAX_STATES,
    PSEUDO_COUNT,
    Corpus,
    EMResult,
    HMMParameters,
    run_em,
)
from counterplay.models.machine import Inputs, Machine
from counterplay.models.minimization import canonicalize_machine
from counterplay.utils import parallel, progress
from counterplay.utils.errors import InputError
from counterplay.utils.validation import make_unknown_name_error, validate_float, validate_int

# Every restart is queued and every iteration's objective is stored, so both need a limit.
_MAX_RESTARTS = 10_000
_MAX_ITERATIONS = 10**7


def fit_baum_welch(
    log: Log,
    seed: int = 0,
    *,
    states: int | None = None,
    inputs: Inputs | str = Inputs.OTHER,
    restarts: int = 10,
    max_iter: int = 200,
    tol: float = 1e-3,
    pseudo_count: float = PSEUDO_COUNT,
    initial: Machine | None = None,
) -> Machine:
    """Fit a hidden-state model by the best of several runs of EM.

    Args:
        log: The moves of one player in one seat.
        seed: The seed of the random starting points.
        states: The number of hidden states. Required unless `initial` is given.
        inputs: The actions that drive the transitions: "none", "other", "own" or "both".
        restarts: The number of runs.
        max_iter: The maximum number of iterations in a run.
        tol: The gain in nats below which a run stops.
        pseudo_count: Added to every expected count.
        initial: The starting point of a single run, which keeps its state numbers.

    Raises:
        InputError: If an option is invalid, or `initial` gives the log probability 0.
    """
    if states is None and initial is None:
        raise InputError("baum-welch needs a number of states. The method auto chooses one itself")
    model_inputs = _parse_inputs(inputs)
    n_states = validate_int("states", initial.n_states if initial else states, 1, MAX_STATES)
    restarts = validate_int("restarts", restarts, 1, _MAX_RESTARTS)
    max_iter = validate_int("max_iter", max_iter, 1, _MAX_ITERATIONS)
    tol = validate_float("tol", tol, maximum=math.inf)
    pseudo_count = validate_float("pseudo_count", pseudo_count, maximum=MAX_PSEUDO_COUNT)
    if initial and initial.inputs not in (model_inputs, Inputs.NONE):
        model_inputs = Inputs.BOTH
    corpus = Corpus.from_log(log, n_states)

    def run_restart(index: int) -> EMResult:
        if initial:
            parameters = HMMParameters.from_machine(initial.to_machine(log.view), model_inputs)
        else:
            rng = np.random.default_rng([seed, index])
            parameters = draw_initial_parameters(rng, n_states, model_inputs, log.view)
        return run_em(corpus, model_inputs, parameters, max_iter, tol, pseudo_count)

    n_runs = 1 if initial else restarts
    results = parallel.map_in_threads(run_restart, range(n_runs))
    best = max(
        progress.track_items(results, "Restarts", n_runs), key=lambda result: result.objectives[-1]
    )
    machine = best.parameters.to_machine(log.view, model_inputs)
    machine = machine.with_metadata(usage=corpus.compute_usage(model_inputs, best))
    return machine if initial else canonicalize_machine(machine)


def _parse_inputs(inputs: Inputs | str) -> Inputs:
    names = [choice.value for choice in Inputs]
    if inputs not in (*Inputs, *names):
        raise make_unknown_name_error("kind of inputs", str(inputs), names)
    return Inputs(inputs)
