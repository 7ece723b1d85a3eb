"""The tunable parameters of the adaptive agent."""

from typing import NamedTuple

from counterplay.utils.errors import InputError
from counterplay.utils.validation import validate_float

_MAX_SCALE = 1e6
"""Far above any useful value. The compiled agent assumes that all its numbers are finite."""


class Settings(NamedTuple):
    """The parameters of `Adaptive`, for payoffs rescaled to [0, 1]. 0 disables a component.

    In a general game, only `switch_probability` and `exploration_bonus` apply.

    Attributes:
        prior_weight: The initial weight of the prior on opponent types.
        markov_weight: The initial weight of all the Markov models together.
        search_weight: The initial weight of the beam search. These three are relative weights.
        context_mixing_weight: The initial probability of the context-mixing forecast, against
            the ensemble of those three.
        switch_probability: The probability in each round that the true model or type changes.
        exploration_bonus: The bonus for completing an untried sequence of own actions.
        commitment_scale: A commitment that starts in round t lasts this times sqrt(t + 50) rounds.
    """

    prior_weight: float = 0.9
    markov_weight: float = 0.05
    search_weight: float = 0.05
    context_mixing_weight: float = 0.3
    switch_probability: float = 0.002
    exploration_bonus: float = 0.7
    commitment_scale: float = 30.0


def validate_settings(settings: object) -> Settings:
    """Return `settings` with float values. Raise InputError if any is out of range."""
    if not isinstance(settings, Settings):
        raise InputError(
            f"settings must be a counterplay.agents.adaptive.settings.Settings, not {settings!r}"
        )
    values = {}
    for name, value in settings._asdict().items():
        is_probability = name in ("context_mixing_weight", "switch_probability")
        values[name] = validate_float(name, value, maximum=1 if is_probability else _MAX_SCALE)
    if not (settings.prior_weight or settings.markov_weight or settings.search_weight):
        raise InputError("prior_weight, markov_weight and search_weight must not all be 0")
    return Settings(**values)
