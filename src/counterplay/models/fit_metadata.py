"""What a fit reports about a model, apart from the tables that define its behavior."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial

from counterplay.models.log_sample import LogSample
from counterplay.models.model import Score
from counterplay.utils.arrays import Floats, validate_finite
from counterplay.utils.errors import InputError

type ScoreSource = Score | Callable[[], Score | None] | None
"""A score, a function that computes it on demand, or None if there is none."""


class _LazyScore:
    """A score that is computed at most once, and shared by all copies of a model."""

    def __init__(self, compute_score: Callable[[], Score | None]) -> None:
        self._compute_score = compute_score
        self.cached_score: Score | None = None

    @cached_property
    def score(self) -> Score | None:
        self.cached_score = self._compute_score()
        return self.cached_score


@dataclass(frozen=True, eq=False)
class FitMetadata:
    """The results of a fit that do not affect predictions or play.

    Attributes:
        aliases: Known strategies, other than the model's `name`, that also fit the log.
        slip: The error rate of the states that have one intended action.
        usage: Expected transition counts in the log, of shape (n_states, n_own, n_other).
        validation: The source of `held_out`. Cross-validation costs five more fits, so it is
            deferred until the score is requested.
        sample: Moves of the log, against which a best response is judged.
        description: The behavior of a parametric model in words, such as "accepts offers of 4 or
            more". It stands in for tables that are too large to read.
    """

    aliases: tuple[str, ...] = ()
    slip: float | None = None
    usage: Floats | None = None
    validation: Score | _LazyScore | None = None
    sample: LogSample | None = None
    description: str | None = None

    def __post_init__(self) -> None:
        if self.usage is None:
            return
        usage = validate_finite("usage", self.usage, ndim=3)
        if usage.min() < 0:
            raise InputError(f"usage must be counts, but it contains {usage.min():g}")
        object.__setattr__(self, "usage", usage)

    def __reduce__(self) -> tuple[Callable[[], FitMetadata], tuple[()]]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        if isinstance(self.validation, _LazyScore):
            # The function references the whole log, so only a computed result is pickled.
            values["validation"] = self.validation.cached_score
        return partial(FitMetadata, **values), ()

    @property
    def held_out(self) -> Score | None:
        """The cross-validation score, computed on first access."""
        if isinstance(self.validation, _LazyScore):
            return self.validation.score
        return self.validation

    def with_held_out(self, source: ScoreSource) -> FitMetadata:
        """Return a copy whose `held_out` comes from `source`."""
        return replace(self, validation=_LazyScore(source) if callable(source) else source)
