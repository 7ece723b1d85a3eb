"""A player's traits: the results of all tests and estimates that apply to its game."""

from dataclasses import replace

import numpy as np

from counterplay.analysis.change_points import detect_change_point, detect_end_game
from counterplay.analysis.dependence_test import run_dependence_test, select_signal
from counterplay.analysis.frequency_traits import (
    describe_insistence,
    describe_opening,
    describe_repetition,
)
from counterplay.analysis.group_traits import (
    describe_conditional_cooperation,
    describe_level,
    describe_threshold,
)
from counterplay.analysis.omitted_variables import OmittedVariable, find_omitted_variable
from counterplay.analysis.punishment import estimate_punishment
from counterplay.analysis.signals import (
    get_signal_statistic,
    list_input_statistics,
    list_signal_logs,
)
from counterplay.analysis.trait_text import (
    WITHHELD,
    YES,
    Trait,
    describe_change_point,
    describe_end_game,
    describe_exploitability,
    describe_punishment,
    describe_reaction,
)
from counterplay.core.clusters import ColumnNames, set_clusters
from counterplay.core.history_features import rank_contexts
from counterplay.core.log import Log, require_log
from counterplay.core.ordinal_actions import get_ordinal_scale
from counterplay.core.projection import ObservationSpace, project_log
from counterplay.core.statistics import Projection
from counterplay.learn.registry import fit
from counterplay.models.machine import Machine
from counterplay.models.model import Model, require_model
from counterplay.plan.solver import DEFAULT_DISCOUNT
from counterplay.responses.best_response import Response, best_response
from counterplay.utils.arrays import Ints

_MAX_MOVES = 500_000
"""Rates are estimated from a sample of a longer log, which leaves their intervals narrow."""
_REACTION_TRAITS = "reaction", "conditional_cooperation", "retaliation", "forgiveness", "punishment"
"""A common cause of the players' moves can produce each of these."""


def traits(
    log: Log,
    model: Model | None = None,
    player: str | None = None,
    *,
    seat: int | None = None,
    discount: float = DEFAULT_DISCOUNT,
    cluster: ColumnNames = None,
) -> dict[str, Trait]:
    """Estimate a player's traits, such as whether it reacts, retaliates and forgives.

    The traits are estimated from the log. Only exploitability uses `model`, and only as far as the
    log supports a response to it.

    Args:
        log: The matches to analyze.
        model: A model of the player. By default, one is fitted to the selected moves.
        player: The name of the player to analyze. By default, all players are pooled.
        seat: The seat to analyze. Needed if the selected moves come from several seats of an
            asymmetric game.
        discount: The discount factor of the best response, in [0, 1].
        cluster: Columns that identify a session or matching group, by which intervals are
            clustered. By default the log's own, if it has several. "none" ignores them.

    Returns:
        A `Trait` for each of these keys that applies:

        - "opening" and "reaction", always;
        - "retaliation", "forgiveness" and "punishment", for a dilemma or numeric actions;
        - "repetition", for other games, and "insistence", for those like the battle of the sexes;
        - "exploitability", if the log has the payoffs of a matrix game;
        - "end_game" and "change", if they are detected;
        - "level", with more than two seats, a state or turns;
        - "conditional_cooperation", in a group with a dilemma or numeric actions;
        - "memory", for a player that sees earlier movers, and "threshold", if one explains it.

        Every test is conditional on the state. If an unused column or a move of the same round
        explains the log clearly better than `model`, the traits that it undermines are "withheld".

    Raises:
        InputError: If `player` or `seat` selects no moves, or `model` has different actions.
    """
    log = set_clusters(require_log(log).select(player, seat), cluster)
    log.get_single_seat()  # raises before the fit if the seats are mixed
    model = fit(log) if model is None else require_model(model)
    machine = model.to_machine(model.project_log(log).view if log.observations else log.view)
    omitted = find_omitted_variable(log, model)
    # If it was not fitted, `log` is the only evidence for it.
    if not (machine.metadata.sample or log.observations):
        model = machine.to_fixed().with_usage(log).with_sample(log)
    return compute_traits(log, machine, compute_response(log, model, discount), omitted)


def compute_response(log: Log, model: Model, discount: float) -> Response | None:
    """Return the best response to `model` from the opposite seat, if `log` has a matrix game."""
    if log.game is None or log.observations:
        return None
    seat = 1 if log.seats == (0,) and not log.symmetric else 0
    return best_response(model, log.game, seat, discount)


def compute_traits(
    log: Log, machine: Machine, response: Response | None, omitted: OmittedVariable | None = None
) -> dict[str, Trait]:
    """Return the result of `traits`, given the player's `machine` and the best response to it."""
    signal_logs = list_signal_logs(log, machine.projection)
    full_log = signal_logs[0]
    states = _infer_context_states(log, machine)
    end_game = detect_end_game(full_log, states)
    if end_game:
        # Mutual defection in the last rounds is neither a reaction nor a punishment.
        lengths = np.maximum(log.lengths - end_game.rounds, 1)
        signal_logs = [item.take_trajectories(lengths > 0, lengths) for item in signal_logs]

    results = {"opening": describe_opening(full_log)}
    if log.observations:
        results["level"] = describe_level(full_log)
    results |= _compute_reaction_traits(signal_logs, machine)
    if response:
        results["exploitability"] = describe_exploitability(log, response)
    if end_game:
        results["end_game"] = describe_end_game(end_game)
    change_point = detect_change_point(full_log, states)
    if change_point:
        results["change"] = describe_change_point(change_point)
    return _withhold_traits(results, log, omitted) if omitted else results


def is_machine_reactive(machine: Machine) -> bool:
    """Return whether the moves of `machine` depend on another player's."""
    if machine.projection is None:
        return machine.inputs.other
    signal, context = machine.projection
    return bool(list_input_statistics(Projection(signal if machine.inputs.other else (), context)))


def _compute_reaction_traits(signal_logs: list[Log], machine: Machine) -> dict[str, Trait]:
    """Return "reaction", and the traits that describe it, for the signal that shows one."""
    # A machine that remembers states could outpredict the null hypothesis through those alone.
    remembers_state = machine.projection and any(
        statistic.kind == "state" for statistic in machine.projection.signal
    )
    log, reaction = select_signal(signal_logs, None if remembers_state else machine)
    if (
        reaction
        and reaction.is_detected
        and reaction.is_echoed
        and not is_machine_reactive(machine)
    ):
        reaction = None  # the machine explains the log by the player's own history
    is_reactive = reaction.is_detected if reaction else None
    results = {"reaction": describe_reaction(reaction, log)}
    if log.observations:
        results |= _compute_general_traits(log, machine, is_reactive)

    sample = _project_on_defection(log).sample_moves(_MAX_MOVES)
    action_values = get_ordinal_scale(sample.view)
    if action_values:
        punishment = estimate_punishment(sample, action_values)
        return results | describe_punishment(punishment, is_reactive, sample.view)
    results["repetition"] = describe_repetition(sample)
    insistence = describe_insistence(sample)
    if insistence:
        results["insistence"] = insistence
    return results


def _compute_general_traits(
    log: Log, machine: Machine, is_reactive: bool | None
) -> dict[str, Trait]:
    memory = None
    if log.get_observations().moves_earlier.any():
        conditioned_log = _condition_on_earlier_movers(log)
        memory = describe_reaction(run_dependence_test(conditioned_log), conditioned_log)
        if memory.answer != YES and machine.n_states > 1:
            memory = None  # The test misses a memory that the player's own moves carry.
    results = {
        "memory": memory,
        "threshold": describe_threshold(log),
        "conditional_cooperation": describe_conditional_cooperation(log, is_reactive),
    }
    return {name: trait for name, trait in results.items() if trait}


def _condition_on_earlier_movers(log: Log) -> Log:
    """Return `log` with their moves as the context, and the last round's moves as the signal."""
    observations = log.get_observations()
    is_earlier = observations.moves_earlier.any(axis=0)
    earlier_moves = rank_contexts(*observations.others.T[is_earlier])
    observations = observations._replace(moves_earlier=np.zeros_like(observations.moves_earlier))
    simultaneous_log = replace(
        log, other=observations.get_single_other(), observations=observations, projected_view=None
    )
    signals = project_log(simultaneous_log, log.view.projection or Projection()).other
    labels = tuple(map(str, range(earlier_moves.max() + 1)))
    view = replace(log.view, contexts=labels)
    return replace(log, other=signals, context=earlier_moves, projected_view=view)


def _project_on_defection(log: Log) -> Log:
    """Replace a count of cooperators by whether all cooperated, so that one defection is a cut."""
    statistic = get_signal_statistic(log)
    if statistic and statistic.kind == "count":
        space = ObservationSpace.from_log(log)
        if space.cooperative_label and len(space.others[0]) == 2:
            return project_log(log, space.choose_default_projection())
    return log


def _withhold_traits(
    results: dict[str, Trait], log: Log, omitted: OmittedVariable
) -> dict[str, Trait]:
    """Withhold what rests on the model, and any reaction that `omitted` accounts for."""
    names = ["exploitability", "change"]
    signal_logs = list_signal_logs(omitted.add_to_log(log))
    if omitted.column is None:
        signal_logs = list(map(_condition_on_earlier_movers, signal_logs))
    reaction = select_signal(signal_logs, None)[1]
    if not (reaction and reaction.is_detected and results["reaction"].answer == YES):
        names += _REACTION_TRAITS
    withheld = Trait(WITHHELD, f"{omitted.format_name(log)} explains its moves better")
    return {name: withheld if name in names else trait for name, trait in results.items()}


def _infer_context_states(log: Log, machine: Machine) -> Ints:
    """Return the machine's state at each move, or zeros if its states could encode time.

    Conditioning on such states would hide the changes that the tests look for. They can arise from
    hidden transitions, the player's own actions, or a chain that is half as long as a match.
    """
    is_small = machine.n_states < np.median(log.lengths) / 2
    if machine.name or (is_small and not machine.inputs.own and not machine.hidden):
        return machine.compute_forecast(log).states
    return np.zeros(log.n_moves, dtype=np.int32)
