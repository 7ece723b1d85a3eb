"""The catalog of strategies by name."""

from functools import partial
from pkgutil import resolve_name
from typing import Any, cast

from counterplay.core.games import SeatView
from counterplay.core.player import Strategy, get_strategy_name
from counterplay.models import classic_strategies
from counterplay.models.machine import Machine
from counterplay.models.portable_machine import PortableMachine
from counterplay.models.prescribed_moves import PRESCRIBED_PREFIX, substitute_prescribed_moves
from counterplay.models.strategy_tables import ABBREVIATIONS, STRATEST_PREFIX
from counterplay.utils.errors import InputError
from counterplay.utils.validation import make_unknown_name_error, validate_options

# Factories that take a strategy's options as keywords. Each is imported on first use.
LEARNERS = {
    "adaptive": "counterplay.agents.adaptive.agent:Adaptive",
    "q-learning": "counterplay.agents.q_learning:QLearning",
    "fictitious-play": "counterplay.agents.fictitious_play:FictitiousPlay",
    "hyper-q": "counterplay.agents.hyper_q:HyperQ",
    "regret-matching": "counterplay.agents.regret_matching:RegretMatching",
    "closed-loop": "counterplay.agents.closed_loop:ClosedLoop",
    "lcm": "counterplay.agents.lcm.practical:LCM",
    "lcm-published": "counterplay.agents.lcm.published:PublishedLCM",
    "strong-teammate": "counterplay.models.teammates:make_strong_teammate",
    "weak-teammate": "counterplay.models.teammates:make_weak_teammate",
    "parity-teammate": "counterplay.models.teammates:make_parity_teammate",
    "noisy-parity-teammate": "counterplay.models.teammates:make_noisy_parity_teammate",
}
# Factories for names of the form "library:name". Each takes the second part as its first argument.
LIBRARIES = {
    "axelrod": "counterplay.adapters.axelrod:strategy",
    "roshambo": "counterplay.adapters.roshambo:strategy",
    "stratest": "counterplay.catalog:_make_stratest",
    "prescribed": "counterplay.catalog:_make_prescribed",
    "guarded": "counterplay.catalog:_make_guarded",
    "adversary": "counterplay.catalog:_make_adversary",
}
MAX_NESTING = 4  # each level of wrappers compiles another match loop
_MAX_QUOTED_LENGTH = 60  # keeps an error message to one line


def list_strategy_names() -> list[str]:
    """Return the names that `strategy` accepts, with placeholders such as "axelrod:<name>"."""
    libraries = (f"{library}:<name>" for library in LIBRARIES)
    return [*classic_strategies.FAMILIES, *classic_strategies.CLASSICS, *LEARNERS, *libraries]


def strategy(name: str, /, **options: Any) -> Strategy:
    """Return a built-in strategy.

    Args:
        name: A name in any letter case, such as "tit-for-tat", "q-learning", "guarded:adaptive"
            or "axelrod:Grudger".
        **options: The strategy's options, such as `p=0.3` for "random".

    Returns:
        An immutable strategy, which can play any number of matches.

    Raises:
        InputError: If the name or an option is unknown, or an option's value is invalid.
    """
    name = str(name).strip()
    if name.count(":") > MAX_NESTING:
        raise InputError(f"{name[:_MAX_QUOTED_LENGTH]}... nests more than {MAX_NESTING} strategies")
    library, colon, member = name.partition(":")
    if colon and library.lower() in LIBRARIES:
        return resolve_name(LIBRARIES[library.lower()])(member, **options)
    if name.lower() in LEARNERS:
        factory = resolve_name(LEARNERS[name.lower()])
        validate_options(name, factory, options)
        return factory(**options)
    if classic_strategies.find_builder(name):
        return classic_strategies.make_classic(name, **options)
    raise make_unknown_name_error("strategy", name, [*list_strategy_names(), *ABBREVIATIONS])


def track_prescribed_moves(machine: Machine) -> Machine:
    """Return a strategy that reacts to the move it prescribed, and so ignores its own trembles.

    Args:
        machine: A machine with one intended action in each state that reacts to its own move.
            For a built-in one, `strategy("prescribed:NAME")` is equivalent.

    Returns:
        A machine with the same states, whose only input is the other player's realized move.

    Raises:
        InputError: If `machine` is not a machine, or reacts to a move that it drew at random.
    """
    if not isinstance(machine, Machine):
        name = repr(machine) if isinstance(machine, str) else get_strategy_name(machine)
        raise InputError(
            f"{name} is not a machine, so it has no prescribed move. "
            "Pass one such as counterplay.strategy('grim')"
        )
    if isinstance(machine, classic_strategies.ClassicMachine):
        name = PRESCRIBED_PREFIX + machine.rule.name
        return classic_strategies.make_classic(name, **machine.rule.options)
    try:
        result = substitute_prescribed_moves(machine)
    except InputError as error:
        raise InputError(f"Cannot convert {get_strategy_name(machine)}: {error}") from error
    if machine.is_portable:
        return PortableMachine.from_machine(result, partial(_build_prescribed, machine))
    return result


def _build_prescribed(machine: Machine, view: SeatView) -> Machine:
    return substitute_prescribed_moves(machine.to_machine(view))


def _make_prescribed(name: str, /, **options: Any) -> Strategy:
    return track_prescribed_moves(cast(Machine, strategy(name, **options)))


def _make_stratest(name: str, /, **options: Any) -> Strategy:
    return classic_strategies.make_classic(STRATEST_PREFIX + name, **options)


def _make_guarded(name: str, /, **options: Any) -> Strategy:
    from counterplay.agents.safety_wrapper import Guarded

    guard_options = {key: options.pop(key) for key in ("margin", "slack") if key in options}
    return Guarded(strategy(name, **options), **guard_options)


def _make_adversary(name: str, /, **options: Any) -> Strategy:
    from counterplay.agents.adversary import Adversary

    return Adversary(strategy(name, **options))
