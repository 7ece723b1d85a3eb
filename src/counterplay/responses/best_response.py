"""The best response to a model, and what the fitted log says about its payoff."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from counterplay.core.games import BaseGame, require_game
from counterplay.core.player import Strategy
from counterplay.models.model import Model, require_model
from counterplay.plan.pomdp import POMDP
from counterplay.plan.solver import DEFAULT_DISCOUNT, Plan, solve_pomdp
from counterplay.responses.evidence import Assessment, Evidence
from counterplay.utils.errors import InputError
from counterplay.utils.validation import validate_float, validate_int

if TYPE_CHECKING:
    from counterplay.responses.group_evidence import GroupEvidence


@dataclass(frozen=True, eq=False)
class Response(Plan[Any]):
    """The result of `best_response`: the fields of `Plan`, and the evidence for them.

    The evidence is evaluated on first access.

    Attributes:
        models: The model of each other seat, in seat order.
        game: The game for which `strategy` was optimized.
        noise: The noise for which `strategy` was optimized.
    """

    models: tuple[Model, ...] = field(repr=False)
    game: BaseGame = field(repr=False)
    noise: float
    _evidence: Evidence | GroupEvidence = field(repr=False)

    @property
    def model(self) -> Model:
        """The opponent or, with more than two seats, the first of `models`."""
        return self.models[0]

    @property
    def is_supported(self) -> bool:
        """Whether the fitted log supports `mean_payoff`. True for a model that was not fitted."""
        return self.reason is None

    @property
    def reason(self) -> str | None:
        """What the log lacks, such as "the partner never defected". None if `is_supported`."""
        return self._assessment.reason

    @property
    def interval(self) -> tuple[float, float]:
        """(low, high): what `strategy` earns a round against the true player.

        It allows for the model being wrong, and holds for matches of 100 to 1,000 rounds. Both ends
        are `mean_payoff` for a model that was not fitted.
        """
        return self._assessment.interval

    @cached_property
    def best_supported(self) -> Response | None:
        """This response if it is supported, or else the best simple one that is, or else None."""
        if self.is_supported:
            return self
        plan = self._evidence.find_supported_plan(self.discount)
        return replace(self, **vars(plan)) if plan else None

    @cached_property
    def upper_bound(self) -> float:
        """The most that any strategy may earn a round, given what the log does not rule out."""
        return self._evidence.compute_upper_bound(self.interval[1])

    @cached_property
    def agent(self) -> Strategy:
        """A strategy that plays `strategy` while `model` predicts well, and then adapts.

        In a general game it plays `strategy` while that earns at least the security value.
        """
        # These are slow to import.
        from counterplay.agents.monitored_response import MonitoredResponse
        from counterplay.agents.safety_wrapper import Guarded

        if not self.game.is_matrix_game:
            return Guarded(self.strategy)
        return MonitoredResponse(self.strategy, self.model, self.is_supported)

    @cached_property
    def _assessment(self) -> Assessment:
        return self._evidence.assess_plan(self)


def best_response(
    model: Model | Sequence[Model],
    game: BaseGame | None = None,
    seat: int | None = None,
    discount: float = DEFAULT_DISCOUNT,
    *,
    noise: float = 0.0,
) -> Response:
    """Compute the strategy with the highest expected payoff against `model`.

    Args:
        model: The opponent: a fitted model, or a named strategy that is a machine. With more
            than two seats, a list with one for each other seat in seat order, or one for all.
        game: The game to play. Defaults to the game in which `model` was fitted.
        seat: The responder's seat. Defaults to 0 or, if the game is asymmetric, to the first to
            which no model was fitted.
        discount: The discount factor of each step, in [0, 1]. 1 maximizes the long-run mean payoff.
        noise: The probability that each player's action is replaced by a different one.

    Returns:
        A `Response` with the strategy, its value under `model`, and whether the log to which
        `model` was fitted supports that value.

    Raises:
        InputError: If `model` is not a model, an argument is out of range, `game` is omitted
            and the model has no payoffs, or the product of the game and the models is too large.
    """
    models = tuple(map(require_model, model if isinstance(model, list | tuple) else [model]))
    discount = validate_float("discount", discount)
    game = game or next((item.game for item in models if item.game), None)
    if game is None:
        raise InputError("The model's log had no payoffs. Name the game to respond in")
    game = require_game(game)
    n_others = game.n_seats - 1
    if len(models) not in (1, n_others):
        raise InputError(
            f"{game.name} has {game.n_seats} seats, so model must hold one model for each other "
            f"seat or one for all, not {len(models)}"
        )
    if seat is None:
        fitted_seats = set() if game.symmetric else {item.seat for item in models}
        seat = min(set(range(game.n_seats)) - fitted_seats)
    seat = validate_int("seat", seat, maximum=n_others)
    noise = validate_float("noise", noise)
    if not game.is_matrix_game:
        return _respond_to_group(models * (n_others // len(models)), game, seat, discount, noise)
    plan = solve_pomdp(POMDP.from_opponent(models[0], game, seat, noise), game, seat, discount)
    evidence = Evidence(models[0], game, seat, noise)
    return Response(**vars(plan), models=models, game=game, noise=noise, _evidence=evidence)


def _respond_to_group(
    models: tuple[Model, ...], game: BaseGame, seat: int, discount: float, noise: float
) -> Response:
    # These are slow to import.
    from counterplay.plan.group_solver import GroupProblem
    from counterplay.responses.group_evidence import GroupEvidence

    problem = GroupProblem.from_models(models, game, seat, noise)
    evidence = GroupEvidence(problem, models)
    plan = evidence.mark_unknown(problem.compute_plan(discount))
    return Response(**vars(plan), models=models, game=game, noise=noise, _evidence=evidence)
