"""The classic strategies, as machines.

Each is a function from a view to a machine, because the meaning of "cooperate" or "copy" depends
on the game. If neither the payoffs nor the labels identify cooperation, it is action 0.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from counterplay.core.games import MAX_SEATS, SeatView
from counterplay.core.log import Log
from counterplay.core.named_games import game
from counterplay.core.projection import ObservationSpace, project_log
from counterplay.core.statistics import Projection
from counterplay.models.group_strategies import GROUP_STRATEGIES
from counterplay.models.machine import Machine
from counterplay.models.portable_machine import PortableMachine
from counterplay.models.prescribed_moves import (
    PRESCRIBED_PREFIX,
    add_prescribed_prefix,
    substitute_prescribed_moves,
)
from counterplay.models.records import ClassicRecord, MachineRecord
from counterplay.models.strategy_tables import (
    ABBREVIATIONS,
    COMMON_TABLES,
    RARE_TABLES,
    STRATEST_NAMES,
    STRATEST_PREFIX,
    STRATEST_TABLES,
    C,
    D,
    StrategyTable,
    build_tit_for_n_tat_table,
)
from counterplay.utils.errors import InputError
from counterplay.utils.validation import (
    make_unknown_name_error,
    validate_float,
    validate_int,
    validate_options,
)

type MachineBuilder = Callable[..., Machine]
"""Takes a view, and the strategy's options as keywords."""

_ROLES = {"c": C, "cooperate": C, "d": D, "defect": D}
_DEFAULT_VIEW = SeatView(("C", "D"), ("C", "D"))
_NO_SIGNAL_REASON = (
    "it is defined against one other player, and the other seats' moves cannot be reduced to one "
    "move unless all have the same two actions or the same numeric actions"
)
_MAX_TATS = 1000
"""Tit-for-n-tat has n + 1 states, so a mistyped name must not build a huge machine."""
_MIN_LISTED_STATES = 4
"""Tit-for-n-tat is listed up to this size, since a short log fits it with fewer states."""
_MIN_RARE_STATES = 3
"""Smaller rare strategies would fit too many short logs by chance."""


def _build_dilemma_machine(
    view: SeatView, defection_probabilities: ArrayLike, transitions: ArrayLike
) -> Machine:
    """Translate tables written with C = 0 and D = 1 to the actions of `view`."""
    if view.shape != (2, 2):
        raise InputError(
            f"it needs two actions each, and this game has {view.shape[0]} by {view.shape[1]}"
        )
    own_roles, other_roles = (np.arange(2) ^ action for action in view.cooperation or (C, C))
    probabilities = np.asarray(defection_probabilities, dtype=float)
    outputs = np.c_[1 - probabilities, probabilities][:, own_roles]
    table = np.asarray(transitions)[..., other_roles]
    if table.ndim == 3:
        table = table[:, own_roles]
    return Machine.from_table(outputs, table, view=view)


def _build_action_machine(view: SeatView, transitions: ArrayLike) -> Machine:
    """Return a machine with one state per action and a uniform initial state."""
    n_own = len(view.own)
    return Machine.from_table(np.eye(n_own), transitions, np.full(n_own, 1 / n_own), view=view)


def _build_constant(view: SeatView, action: str) -> Machine:
    """Always play `action`: a label, a role in a dilemma, or an index."""
    labels = [label.casefold() for label in view.own]
    if action.casefold() in labels:
        index = labels.index(action.casefold())
    elif action.casefold() in _ROLES:
        return _build_dilemma_machine(view, [_ROLES[action.casefold()]], [[0, 0]])
    elif action.isdecimal() and int(action) < len(labels):
        index = int(action)
    else:
        raise make_unknown_name_error("action", action, view.own)
    return Machine.deterministic([index], [[0]], view=view)


def _build_random(view: SeatView, p: float | None = None) -> Machine:
    """Play uniformly, or cooperate with probability `p`."""
    if p is not None:
        return _build_dilemma_machine(view, [1 - validate_float("p", p)], [[0, 0]])
    n_own = len(view.own)
    return Machine.from_table(np.full((1, n_own), 1 / n_own), [[0]], view=view)


def _build_tit_for_tat(view: SeatView) -> Machine:
    """Open with cooperation or action 0, and then copy the other player's last action."""
    if view.shape == (2, 2):
        return _build_tit_for_n_tat(view, 1)
    return replace(_build_copycat(view), opening=np.eye(len(view.own))[0])


def _build_tit_for_n_tat(view: SeatView, n: int) -> Machine:
    n = validate_int("n", n, minimum=1, maximum=_MAX_TATS)
    return _build_dilemma_machine(view, *build_tit_for_n_tat_table(n))


def _build_generous_tit_for_tat(view: SeatView, forgiveness: float = 1 / 3) -> Machine:
    """Like tit-for-tat, but cooperate after a defection with probability `forgiveness`."""
    defection_probabilities = [C, 1 - validate_float("forgiveness", forgiveness)]
    return _build_dilemma_machine(view, defection_probabilities, [[0, 1], [0, 1]])


def _build_semi_grim(view: SeatView, p: float = 1 / 3) -> Machine:
    """Repeat an action that both players played, and otherwise cooperate with probability `p`."""
    return _build_dilemma_machine(view, [C, 1 - validate_float("p", p), D], [[[0, 1], [1, 2]]] * 3)


def _build_belief_free(view: SeatView, cd: float = 1 / 3, dc: float = 1 / 2) -> Machine:
    """Like semi-grim, but cooperate with probability `cd` after (C, D) and `dc` after (D, C)."""
    defection_probabilities = [C, 1 - validate_float("cd", cd), 1 - validate_float("dc", dc), D]
    return _build_dilemma_machine(view, defection_probabilities, [[[0, 1], [2, 3]]] * 4)


def _build_copycat(view: SeatView) -> Machine:
    """Open uniformly, and then copy the other player's last action."""
    if len(view.own) != len(view.other):
        raise InputError("it copies, so both players need the same number of actions")
    return _build_action_machine(view, [range(len(view.other))] * len(view.own))


def _build_alternator(view: SeatView) -> Machine:
    """Cycle through the actions, starting with cooperation or action 0."""
    if view.shape == (2, 2):
        return _build_dilemma_machine(view, [C, D], [[1, 1], [0, 0]])
    actions = np.arange(len(view.own))
    return Machine.deterministic(actions, np.roll(actions, -1)[:, None], view=view)


def _make_builders(tables: dict[str, StrategyTable]) -> dict[str, MachineBuilder]:
    return {
        name: partial(_build_dilemma_machine, defection_probabilities=actions, transitions=rows)
        for name, (actions, rows) in tables.items()
    }


# Where several names fit a log equally, the earliest is preferred.
_COMMON_CLASSICS: dict[str, MachineBuilder] = {
    "random": _build_random,
    "tit-for-tat": _build_tit_for_tat,
    **_make_builders(COMMON_TABLES),
    "generous-tit-for-tat": _build_generous_tit_for_tat,
    "alternator": _build_alternator,
    "copycat": _build_copycat,
    "beat-last": GROUP_STRATEGIES["beat-last"].build_machine,
}
CLASSICS: dict[str, MachineBuilder] = {
    **_COMMON_CLASSICS,
    **_make_builders(RARE_TABLES),
    "semi-grim": _build_semi_grim,
    "belief-free": _build_belief_free,
    **{name: strategy.build_machine for name, strategy in GROUP_STRATEGIES.items()},
}
_STRATEST_CLASSICS = _make_builders(STRATEST_TABLES)
FAMILIES = ("always-<action>", "tit-for-<n>-tat")
_ROLE_FREE_CLASSICS = ("random", "alternator", "copycat", "beat-last")
"""The strategies whose definitions do not mention cooperation."""


def _expand_abbreviation(name: str) -> str:
    """Return the full name for an abbreviation such as TF2T or D-Grim2, or else `name`."""
    if name.lower().startswith(STRATEST_PREFIX):
        return _expand_stratest_name(name[len(STRATEST_PREFIX) :])
    return ABBREVIATIONS.get(name.upper().replace("-", ""), name)


def _expand_stratest_name(name: str) -> str:
    """Return the name of stratEst's own table, or else of the equal classic strategy."""
    abbreviation = name.strip().upper().replace("-", "")
    if abbreviation not in STRATEST_NAMES:
        raise make_unknown_name_error("stratEst strategy", name, STRATEST_NAMES)
    full_name = STRATEST_PREFIX + abbreviation.lower()
    return full_name if full_name in STRATEST_TABLES else _expand_abbreviation(abbreviation)


def find_builder(name: str) -> MachineBuilder | None:
    """Return the function that builds the classic strategy `name`, or None if there is none."""
    name = _expand_abbreviation(name)
    if match := re.fullmatch(r"always-(.+)", name, re.IGNORECASE):
        return partial(_build_constant, action=match[1])
    if match := re.fullmatch(r"tit-for-(\d{1,9})-tats?", name, re.IGNORECASE):
        return partial(_build_tit_for_n_tat, n=int(match[1]))
    return CLASSICS.get(name.lower()) or _STRATEST_CLASSICS.get(name)


@dataclass(frozen=True)
class ClassicRule:
    """A classic strategy's name and options. Calling it builds the machine for a view."""

    name: str
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def base_name(self) -> str:
        """The name without the prefix "prescribed:"."""
        return self.name.removeprefix(PRESCRIBED_PREFIX)

    def __call__(self, view: SeatView) -> Machine:
        builder = find_builder(self.base_name)
        assert builder is not None
        try:
            machine = builder(view, **self.options)
            if self.name != self.base_name:
                machine = substitute_prescribed_moves(machine)
            return replace(machine, name=self.name)
        except InputError as error:
            lacks_signal = view.projection == Projection() and not self.name.startswith(
                ("always-", "random")
            )
            reason = _NO_SIGNAL_REASON if lacks_signal else error
            raise InputError(f"Cannot play {self.name}: {reason}") from error


@dataclass(frozen=True, eq=False, repr=False)
class ClassicMachine(PortableMachine):
    """A classic strategy. It is saved by name, so it stays portable when it is loaded."""

    rule: ClassicRule = field(kw_only=True)

    def choose_projection(self, space: ObservationSpace) -> Projection:
        if strategy := GROUP_STRATEGIES.get(self.rule.base_name):
            return strategy.choose_projection(space)
        return super().choose_projection(space)

    def project_log(self, log: Log) -> Log:
        if log.projected_view and self.rule.base_name in GROUP_STRATEGIES:
            return project_log(log, self.choose_projection(ObservationSpace.from_log(log)))
        return super().project_log(log)

    def to_record(self) -> ClassicRecord:
        options = {key: value and float(value) for key, value in self.rule.options.items()}
        return ClassicRecord(self.rule.name, options)


def restore_machine(record: MachineRecord | ClassicRecord) -> Machine:
    """Return the machine that `record` describes, by its tables or by its name."""
    if isinstance(record, ClassicRecord):
        return make_classic(record.name, **record.options)
    return Machine.from_record(record)


def find_rule(name: str, /, **options: Any) -> ClassicRule:
    """Return the rule for a name or abbreviation. Raise InputError for unknown names."""
    if prefix := re.match(rf"({PRESCRIBED_PREFIX}\s*)+", name, re.IGNORECASE):
        rule = find_rule(name[prefix.end() :], **options)
        return replace(rule, name=add_prescribed_prefix(rule.name))
    builder = find_builder(name)
    if builder is None:
        choices = [*ABBREVIATIONS, *FAMILIES, *CLASSICS]
        raise make_unknown_name_error("classic strategy", name, choices)
    bound_arguments = getattr(builder, "keywords", {})
    if options:
        validate_options(name, builder, options, positional_count=1 + len(bound_arguments))
    if "action" in bound_arguments:  # An action's label keeps its letter case.
        return ClassicRule(f"always-{bound_arguments['action']}", options)
    return ClassicRule(_expand_abbreviation(name).lower(), options)


def make_classic(name: str, /, **options: Any) -> ClassicMachine:
    """Return the classic strategy `name`, with the tables that it has in the prisoner's dilemma."""
    rule = find_rule(name, **options)
    action = rule.base_name.removeprefix("always-")
    if action != rule.base_name and action.casefold() not in _ROLES:
        view = SeatView((action,), _DEFAULT_VIEW.other)
    elif rule.base_name == "beat-last":
        view = game("pd").get_view(0)
    elif rule.base_name.startswith("match-"):
        view = game("public-goods:players=2").get_view(0)
    elif rule.base_name == "conditional-cooperator" and options.get("threshold") not in (None, 1):
        space = ObservationSpace.from_game(game(f"public-goods:players={MAX_SEATS}"), 0)
        view = space.build_view(GROUP_STRATEGIES[rule.base_name].choose_projection(space))
    else:
        view = _DEFAULT_VIEW
    return ClassicMachine.from_machine(rule(view), rule)


def list_classics(view: SeatView, max_states: int) -> Iterator[Machine]:
    """Yield the classic strategies that are defined on `view`, in order of preference.

    Labels such as "0" and "1" do not identify cooperation, so strategies that mention it are
    omitted for them. A rare strategy is included only if it has exactly `max_states` states, so
    that it can name a fit of that size without being an alias of smaller fits.
    """
    constant_actions = ("cooperate", "defect") if view.cooperation else view.own
    names = [f"always-{action}" for action in constant_actions]
    if view.cooperation or not view.named:
        names += _COMMON_CLASSICS
        names += [f"tit-for-{n}-tat" for n in range(2, max(max_states, _MIN_LISTED_STATES))]
        if max_states >= _MIN_RARE_STATES:
            names += [name for name, table in RARE_TABLES.items() if len(table[0]) == max_states]
    else:
        names += _ROLE_FREE_CLASSICS
    for name in names:
        try:
            yield ClassicRule(name)(view)
        except InputError:
            continue
