"""The `compare` command."""

import operator
from typing import TYPE_CHECKING, Any

import counterplay as cp
from counterplay.cli.terminal import print_json, print_output
from counterplay.utils.text_table import format_table

if TYPE_CHECKING:
    from counterplay.core.projection import ObservationSpace
    from counterplay.models.equivalence import EquivalenceResult, History


def run_compare(
    a: str,
    b: str,
    /,
    *,
    game: str | None = None,
    seat: int | None = None,
    tolerance: float = 0.1,
    json: bool = False,
) -> None:
    """Whether two strategies behave alike, and where they differ.

    Args:
        a: A model file, or the name of a machine such as tit-for-tat.
        b: The model to compare it with.
        game: A name or a TOML file. By default, the game of a fitted model, or else pd.
        seat: The seat that both play in. By default, that of a fitted model, or else 0.
        tolerance: Move probabilities this close count as equal.
        json: Print one JSON document.
    """
    from counterplay.cli import strategy_specs
    from counterplay.core.projection import ObservationSpace
    from counterplay.models.equivalence import resolve_game_and_seat

    first = strategy_specs.parse_strategy(a)
    second = strategy_specs.parse_strategy(b)
    requested_game = cp.game(game) if game else None
    resolved_game, seat = resolve_game_and_seat(first, second, requested_game, seat)
    result = cp.compare(first, second, resolved_game, seat, tolerance)
    space = ObservationSpace.from_game(resolved_game, seat)
    if json:
        print_json(
            {
                "equivalent": result.equivalent,
                "actions": space.own,
                "history": _label_history(result.history, space),
                "probabilities": result.probabilities,
                "after_slip": _label_history(result.after_slip, space),
                "exhaustive": result.exhaustive,
            }
        )
    elif result.equivalent:
        print_output(*_format_equivalence(a, b, result, space))
    else:
        print_output(*_format_counterexample(a, b, result, space))


def _format_equivalence(
    a: str, b: str, result: EquivalenceResult, space: ObservationSpace
) -> list[str]:
    caveat = "" if result.exhaustive else ", as far as their hidden states could be searched"
    lines = [f"{a} and {b} behave alike{caveat}."]
    if result.after_slip:
        lines.append("They part only after a slip of their own:")
        lines += _format_history(result.after_slip, space)
    return lines


def _format_counterexample(
    a: str, b: str, result: EquivalenceResult, space: ObservationSpace
) -> list[str]:
    from counterplay.models.state_graph import format_distribution

    if result.history:
        lines = [f"{a} and {b} differ. The shortest history that parts them:"]
        lines += _format_history(result.history, space)
    else:
        lines = [f"{a} and {b} differ in their opening move."]
    verb = "then plays" if result.history else "plays"
    for name, probabilities in zip((a, b), result.probabilities or (), strict=True):
        lines.append(f"{name} {verb} {format_distribution(probabilities, space.own)}.")
    return lines


def _format_history(history: History, space: ObservationSpace) -> list[str]:
    own_labels, other_labels = zip(*_label_history(history, space) or (), strict=True)
    if len(space.others) == 1:
        return format_table([("its moves", *own_labels), ("the other's", *other_labels)])
    seats = (seat for seat in range(len(space.others) + 1) if seat != space.seat)
    columns = zip(*other_labels, strict=True)
    rows = [(f"seat {seat}'s", *labels) for seat, labels in zip(seats, columns, strict=True)]
    return format_table([("its moves", *own_labels), *rows])


def _label_history(
    history: History | None, space: ObservationSpace
) -> list[tuple[str, Any]] | None:
    """With several other seats, their labels in each round are a list."""
    if history is None:
        return None
    if len(space.others) == 1:
        return [(space.own[own], space.others[0][other]) for own, other in history]
    return [
        (space.own[own], list(map(operator.getitem, space.others, others, strict=True)))
        for own, others in history
    ]
