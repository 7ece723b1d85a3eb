"""A machine that is defined for many games, such as a classic strategy."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, Self

from counterplay.core.games import SeatView
from counterplay.models.machine import Machine


@dataclass(frozen=True, eq=False, repr=False)
class PortableMachine(Machine):
    """A machine whose tables are rebuilt for each game. Its own tables are its default form.

    Attributes:
        rule: Builds the machine for a view, or raises InputError if it is undefined there.
    """

    rule: Callable[[SeatView], Machine] = field(kw_only=True)

    @classmethod
    def from_machine(cls, machine: Machine, rule: Callable[[SeatView], Machine]) -> Self:
        """Return a strategy that is `machine` on `machine.view`, and `rule(view)` elsewhere."""
        return cls(**_get_machine_fields(machine), rule=rule)

    @property
    def is_portable(self) -> bool:
        return True

    @property
    def game(self) -> None:
        return None

    @property
    def seat(self) -> None:
        return None

    @property
    def projection(self) -> None:
        return None

    def to_fixed(self) -> Machine:
        return Machine(**_get_machine_fields(self))

    def _build_machine(self, view: SeatView) -> Machine:
        return self if view == self.view else self.rule(view)


def _get_machine_fields(machine: Machine) -> dict[str, Any]:
    return {field.name: getattr(machine, field.name) for field in fields(Machine)}
