"""`fit`, and the registry of the learning methods that it dispatches to."""

from collections.abc import Callable
from functools import partial
from pkgutil import resolve_name
from typing import Any

from counterplay.core.log import MISSING, Log, require_log
from counterplay.core.projection import ObservationSpace, project_log
from counterplay.core.statistics import Projection
from counterplay.learn.cross_validation import cross_validate
from counterplay.learn.description import describe_model
from counterplay.models.machine import Machine
from counterplay.models.model import Model
from counterplay.models.per_seat import PerSeatModel
from counterplay.models.population import Population
from counterplay.models.rule_tables import parse_statistics
from counterplay.models.wording import Wording
from counterplay.utils.errors import InputError
from counterplay.utils.validation import make_unknown_name_error, validate_int, validate_options

# Each is a function (log, seed, *, options) -> Machine or Population, imported only if it is used.
METHODS = {
    "auto": "counterplay.learn.selection.default_method:fit_best_model",
    "machine": "counterplay.learn.selection.model_search:fit_smallest_machine",
    "population": "counterplay.learn.mixture.component_selection:fit_population",
    "ordinal": "counterplay.learn.ordinal.search:fit_ordinal_model",
    "baum-welch": "counterplay.learn.iohmm.baum_welch:fit_baum_welch",
    "context": "counterplay.learn.context_tree:fit_context_tree",
    "baum-welch-stepwise": "counterplay.learn.iohmm.stepwise_em:fit_stepwise_baum_welch",
    "state-splitting": "counterplay.learn.iohmm.state_splitting:fit_state_splitting",
    "us-lstar": "counterplay.learn.deterministic.us_lstar:fit_us_lstar",
    "chain": "counterplay.learn.deterministic.prefix_tree:fit_chain",
}
_SELF_PROJECTING_METHODS = "auto", "ordinal"
"""These search for a projection themselves. The others are given a projected log."""
_METHODS_WITHOUT_CONTEXTS = "baum-welch-stepwise", "state-splitting", "us-lstar", "chain"

type _Learner = Callable[[Log], Machine | Population]


def fit(
    log: Log,
    player: str | None = None,
    seed: int = 0,
    *,
    method: str = "auto",
    seat: int | None = None,
    projection: Projection | None = None,
    **options: Any,
) -> Model:
    """Learn a model of a player from recorded play.

    Args:
        log: The recorded play, from `read_log`, `Log.from_moves` or a match.
        player: The name of the player to model. By default all players of the log are pooled.
        seed: The seed of the random restarts. Equal seeds give equal models.
        method: The learner, with its options:

            - "auto": the best of "machine", "population" and "ordinal" by evidence.
            - "machine": the smallest machine that the evidence supports (`guess`).
            - "population": a mixture of machines.
            - "ordinal": a regression for numeric actions or inputs, with types if players differ.
            - "baum-welch": a hidden-state model of a given size (`states`, `inputs`, `restarts`,
              `max_iter`, `tol`, `pseudo_count`, `initial`).
            - "context": the context tree with the highest evidence (`depth`).
            - "baum-welch-stepwise": one EM update a round (`states`, `pseudo_count`).
            - "state-splitting": a hidden-state model that grows by significance tests (`test`,
              `window`, `sigma`, `max_states`, `discount`).
            - "us-lstar": a deterministic machine for a noise-free log (`revise`, `order`,
              `initial`).
            - "chain": a state for each observed history.
        seat: A seat's index, to use only the moves made in that seat.
        projection: What the player responds to, in a log with more than two seats, a state or
            turns. By default it is chosen by evidence. Its statistics may be kinds, such as "min".
        **options: The options of `method`.

    Returns:
        A `Machine` or a `Population`. If the game is asymmetric and the log has several seats, a
        model with one of those for each seat in `.seats`. Reading `.held_out` cross-validates the
        same method. With a projection, each machine has a `description` in words.

    Raises:
        InputError: If the player, the method or an option is unknown or invalid, if every move of
            the player is missing, or if the projection has a context that the method cannot use.
    """
    log = require_log(log).select(player, seat)
    if method not in METHODS:
        raise make_unknown_name_error("method", str(method), METHODS)
    fit_method = resolve_name(METHODS[method])
    validate_options(method, fit_method, options, positional_count=2)
    seed = validate_int("seed", seed)
    fit_model: _Learner = partial(fit_method, seed=seed, **options)
    if log.observations or projection is not None:
        projection = _resolve_projection(projection, log, options)
        fit_model = partial(_fit_with_projection, fit_model, method, projection, seed)
    models = {part.seats[0]: _fit_seat(fit_model, part) for part in log.split_by_view()}
    return combine_seat_models(models, log)


def combine_seat_models(models: dict[int, Model], log: Log) -> Model:
    """Return one model from `models`, which are keyed by their seats in `log`."""
    if len(models) == 1:
        return next(iter(models.values()))
    seats = range(log.n_seats)
    return PerSeatModel(tuple(models.get(seat) or _build_prior_model(log, seat) for seat in seats))


def _resolve_projection(projection: object, log: Log, options: dict[str, Any]) -> Projection | None:
    """Validate `projection`. By default it is that of a projected log or of a starting machine."""
    if projection is None:
        views = [option.view for option in options.values() if isinstance(option, Machine)]
        views += [log.projected_view] if log.projected_view else []
        return next((view.projection for view in views if view.projection is not None), None)
    if not isinstance(projection, Projection):
        raise InputError(f'projection must be like Projection(signal=["min"]), not {projection!r}')
    return Projection(*map(parse_statistics, projection))


def _fit_with_projection(
    fit_model: _Learner, method: str, projection: Projection | None, seed: int, log: Log
) -> Machine | Population:
    """Fit a general `log` under `projection`, or under the best one if that is None."""
    if projection is not None:
        return describe_model(_fit_projected_log(fit_model, method, projection, log), log)
    if method in _SELF_PROJECTING_METHODS:
        model = fit_model(log)
    else:
        # Slow to import, and not needed for matrix games.
        from counterplay.learn.selection.projection_search import find_projection

        projection = find_projection(log, seed, is_population=method == "population")
        model = _fit_projected_log(fit_model, method, projection, log)
    signal, context = model.projection or Projection()
    if signal and not any(machine.inputs.other for _, machine in model.list_components()):
        # The signal only stood in for hidden states, or for differences between the players.
        model = _fit_projected_log(fit_model, method, Projection(context=context), log)
    return describe_model(model, log)


def _fit_projected_log(
    fit_model: _Learner, method: str, projection: Projection, log: Log
) -> Machine | Population:
    projected = project_log(log, projection)
    if projection.context and method in _METHODS_WITHOUT_CONTEXTS:
        names = " and ".join(map(Wording.from_log(log).name_statistic, projection.context))
        raise InputError(
            f"The method {method} cannot use a context, and this player's context is {names}. Use "
            "the method auto, or a projection with only a signal"
        )
    return fit_model(projected)


def _build_prior_model(log: Log, seat: int) -> Machine:
    """Return uniform play, for a seat that the modeled player never held."""
    view = ObservationSpace.from_log(log, seat).build_view(Projection())
    outputs = [[1 / len(view.own)] * len(view.own)]
    machine = Machine.from_table(outputs, [[0]], view=view)
    return machine.with_metadata(description="has no moves in the log")


def _fit_seat(fit_model: _Learner, log: Log) -> Model:
    if log.chosen.max() == MISSING:
        raise InputError("Every move of this player is missing, so there is nothing to learn from")
    model = fit_model(log).with_sample(log)
    return model.with_held_out(partial(cross_validate, fit_model, log))
