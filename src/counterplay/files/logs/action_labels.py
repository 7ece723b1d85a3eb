"""From cells to actions: missing moves, numbers, bins, the `labels` option, and typing errors."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any

import numpy as np
from numpy.typing import NDArray

from counterplay.core.games import (
    COOPERATE_LABELS,
    DEFECT_LABELS,
    MAX_ACTIONS,
    Labels,
    validate_labels,
)
from counterplay.core.log import MISSING
from counterplay.files.logs.column import MISSING_MARKERS, Column
from counterplay.files.logs.options import ReadOptions
from counterplay.utils.arrays import Bools, Floats, Ints, get_min_int_dtype
from counterplay.utils.errors import InputError
from counterplay.utils.name_matching import normalize_name
from counterplay.utils.text_format import format_list

NUMERIC_LABEL = re.compile(r"[-\d.]+")

type _Family = Sequence[Collection[str]]
"""The spellings of each action of a well-known game."""

_DILEMMA: _Family = (COOPERATE_LABELS, DEFECT_LABELS)
_FAMILIES: tuple[_Family, ...] = (_DILEMMA, ({"rock", "r"}, {"paper", "p"}, {"scissors", "s"}))
_RARITY = 20
"""A label is suspect if it is this many times less frequent than the others."""
_MISSPELLING_RARITY = 4
"""The same for a label that resembles another."""
_FAMILY_RARITY = 10
"""The same for any further label beside all the actions of a well-known game."""
_MAX_ISOLATED_COUNT = 2
_MAX_ISOLATED_SHARE = 1e-3
"""A label is isolated up to either of these frequencies."""
_MIN_SIMILARITY = 0.8
"""One label resembles another from this ratio of `SequenceMatcher`."""
_MAX_COMPARED_LENGTH = 50
_BIN_TOLERANCE = 1e-9
"""A number on the edge of two bins goes in the upper one, despite rounding errors."""
_MINOR_SHARE = 0.2
"""Below this share of cells, words among numbers are errors, and `none` is a missing move."""


@dataclass(frozen=True, eq=False)
class LabeledMoves:
    actions: Ints
    """For each cell, an index into `labels`, or MISSING."""
    labels: Labels
    spellings: dict[str, str]
    """The file's spelling of each label that was renamed."""
    bin_note: str | None
    """How numbers were binned, if they were."""


class SuspectMoveError(Exception):
    """The text of a cell that cannot be taken for a move, and why. The caller adds its location."""


def label_moves(
    cells: Column,
    options: ReadOptions,
    trusted_labels: Collection[str],
    declared_levels: Sequence[str],
) -> LabeledMoves:
    """Convert `cells` to actions.

    Args:
        cells: The moves of both seats.
        options: Of these, `labels` and `bins` apply.
        trusted_labels: Labels that are never taken for errors or missing moves.
        declared_levels: The file's value labels or factor levels, which give the order of words.
    """
    renames = options.labels
    cells, bin_note = _normalize_numbers(cells, [text for _, text in renames], options.bins)
    levels = cells.levels
    level_counts = cells.distinct.counts
    names = np.array(cells.level_texts, dtype=object)
    rename_masks = [levels.is_equal(text) for _, text in renames]
    is_renamed = np.logical_or.reduce([np.zeros(len(names), dtype=bool), *rename_masks])
    if renames and not is_renamed.any():
        raise InputError(
            f"no move is {format_list(text for _, text in renames)}. --labels takes MEANING=MOVE, "
            f"as in C=J,D=F, and the moves are: {format_list(filter(None, names))}"
        )
    trusted = [label.lower() for label in trusted_labels]
    if _declares_none(declared_levels):
        trusted.append("none")
    is_trusted = is_renamed | levels.is_in(trusted)
    is_action = is_trusted | ~levels.is_blank()
    numbers = levels.to_numbers()
    is_word = is_action & ~is_trusted & np.isnan(numbers)
    _reject_ambiguous_numbers(names[is_word])
    _reject_words_among_numbers(names, level_counts, is_action, is_word, options.bins)
    _reject_frequent_none(levels, level_counts, is_action, is_word)
    action_count = int(np.count_nonzero(is_action & ~is_renamed))
    if action_count > MAX_ACTIONS:
        raise _make_limit_error(action_count, "Name the columns of moves with --actions")

    order = _order_levels(names, numbers, declared_levels)
    spellings = _apply_renames(names, is_action, renames, rename_masks)
    if not is_action.any():
        raise InputError("every move is missing")
    ascending = names[order[is_action[order]]]
    leading = [label for label in spellings if len(spellings) > 1 or label not in ascending]
    labels = _sort_conventionally(tuple(dict.fromkeys([*leading, *ascending])))
    validate_labels(labels, len(labels))
    actions = np.full(len(names), MISSING, dtype=np.int16)
    actions[is_action] = [labels.index(name) for name in names[is_action]]
    counts = np.bincount(actions[is_action], level_counts[is_action], len(labels))
    for action in sorted(set(actions[is_action]) - set(actions[is_trusted])):
        _reject_typing_error(labels[action], dict(zip(labels, counts.tolist(), strict=True)))
    return LabeledMoves(actions[cells.ids], labels, spellings, bin_note)


def _declares_none(declared_levels: Sequence[str]) -> bool:
    """Return whether `None` is a level, other than beside all the actions of a well-known game."""
    has_none = "none" in map(str.lower, declared_levels)
    others = [level for level in declared_levels if level.lower() not in MISSING_MARKERS]
    return has_none and not any(_covers_family(others, family) for family in _FAMILIES)


def _order_levels(names: NDArray[Any], numbers: Floats, declared_levels: Sequence[str]) -> Ints:
    """Return the order of `names`: numbers by value, then words as declared, then other words."""
    positions = {level.casefold(): i for i, level in enumerate(dict.fromkeys(declared_levels))}
    ranks = [positions.get(name.casefold(), len(declared_levels)) for name in names]
    return np.lexsort((np.array(ranks), numbers))


def _reject_ambiguous_numbers(words: NDArray[Any]) -> None:
    """Read as words, numbers such as `1,250` would lose their order and their values."""
    if len(words) and all(re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", word) for word in words):
        text = words[0]
        raise SuspectMoveError(
            text,
            f"which could be {text.replace(',', '.')} or {text.replace(',', '')}. Save the moves "
            "with a decimal point and no thousands separator",
        )


def _reject_words_among_numbers(
    names: NDArray[Any], counts: Ints, is_action: Bools, is_word: Bools, bin_count: int | None
) -> None:
    is_rare = counts[is_word].sum() < _MINOR_SHARE * counts[is_action].sum()
    if is_word.any() and (bin_count or is_rare):
        text = names[is_word][0]
        problem = f"not a plain number. Correct it, or use --labels missing={text}"
        raise SuspectMoveError(text, problem)


def _reject_frequent_none(levels: Column, counts: Ints, is_action: Bools, is_word: Bools) -> None:
    """Beside `Half` and `All`, a frequent `None` may be an action."""
    is_none = levels.is_in(["none"]) & ~is_action
    words = levels[is_word].level_texts
    is_frequent = counts[is_none].sum() > _MINOR_SHARE * counts[is_action | is_none].sum()
    if words and is_frequent and not any(_covers_family(words, family) for family in _FAMILIES):
        text = levels[is_none].get_text(0)
        raise SuspectMoveError(
            text,
            f"which could be an action or a missing move. Choose with --labels {text}={text} or "
            f"--labels missing={text}",
        )


def _apply_renames(
    names: NDArray[Any],
    is_action: Bools,
    renames: Sequence[tuple[str, str]],
    masks: Sequence[Bools],
) -> dict[str, str]:
    """Update `names` and `is_action` in place, and return the old name of each new label."""
    targets: dict[int, str] = {}
    for (label, text), mask in zip(renames, masks, strict=True):
        for index in np.flatnonzero(mask).tolist():
            if targets.setdefault(index, label) != label:
                raise InputError(f"--labels makes {text} both {targets[index]} and {label}")
    spellings = {}
    existing = {
        name.casefold(): name for i, name in enumerate(names) if is_action[i] and i not in targets
    }
    for (label, text), mask in zip(renames, masks, strict=True):
        if label.lower() == "missing":
            is_action &= ~mask
            continue
        if label.casefold() not in existing:
            existing[label.casefold()] = label
            spellings[label] = names[mask][0] if mask.any() else text
        names[mask] = existing[label.casefold()]
    labels = set(names[is_action])
    unassigned = [label for label in labels if _find_in_family(label, _DILEMMA) is None]
    if list(spellings) == ["C"] and len(labels) == 2 and len(unassigned) == 1:
        spellings["D"] = unassigned[0]
        names[names == unassigned[0]] = "D"
    return spellings


def _make_limit_error(count: int, remedy: str) -> InputError:
    return InputError(
        f"the moves have {count:,} different values, and the limit is {MAX_ACTIONS} actions. "
        f"{remedy}"
    )


def _normalize_numbers(
    cells: Column, exempt_texts: Sequence[str], bin_count: int | None
) -> tuple[Column, str | None]:
    """Give each number one spelling, or replace it by the middle of its bin."""
    values = Column.from_series(cells.values)
    is_used = cells.counts > 0
    numbers = values.to_numbers()
    is_number = is_used & ~np.isnan(numbers)
    for text in exempt_texts:
        is_number &= ~values.is_equal(text)
    if not is_number.any():
        return cells, None
    numbers = numbers[is_number]
    levels = np.unique(numbers)
    note = None
    if bin_count and len(levels) > bin_count:
        indices, levels, note = _bin_numbers(numbers, bin_count)
    elif len(levels) > MAX_ACTIONS:
        raise _make_limit_error(len(levels), "Group them into ranges, as with --bins 10")
    else:
        indices = np.searchsorted(levels, numbers)
    is_text = is_used & ~is_number
    number_texts = Column.from_values(f"{level + 0:.12g}" for level in levels)  # + 0 turns -0 to 0
    texts = Column.from_parts([number_texts, Column.from_series(cells.values.filter(is_text))])
    codes = np.zeros(len(is_used), get_min_int_dtype(len(texts.values)))
    codes[is_number] = indices
    codes[is_text] = np.arange(len(levels), len(texts.values))
    return Column(codes[cells.codes], texts.values), note


def _bin_numbers(numbers: Floats, bin_count: int) -> tuple[Ints, Floats, str]:
    """Return the bin of each of `numbers`, the middle of each bin, and a note."""
    low = numbers.min()
    width = np.ptp(numbers) / bin_count
    indices = np.minimum(((numbers - low) / width + _BIN_TOLERANCE).astype(int), bin_count - 1)
    decimals = 2 - int(np.floor(np.log10(width)))  # three significant digits of the width
    middles = (low + width * (np.arange(bin_count) + 0.5)).round(decimals)
    note = (
        f"Moves from {low:g} to {numbers.max():g} are grouped into {bin_count} ranges of width "
        f"{width:.3g}, each named by its middle."
    )
    return indices, middles, note


def _find_in_family(label: str, family: _Family) -> int | None:
    return next((i for i, spellings in enumerate(family) if label.casefold() in spellings), None)


def _covers_family(labels: Collection[str], family: _Family) -> bool:
    return {_find_in_family(label, family) for label in labels} == set(range(len(family)))


def _sort_conventionally(labels: Labels) -> Labels:
    """Put cooperate before defect, and rock, paper, scissors in that order."""
    for family in _FAMILIES:
        by_position = {_find_in_family(label, family): label for label in labels}
        if len(by_position) == len(labels) and None not in by_position:
            return tuple(by_position[i] for i in range(len(family)) if i in by_position)
    return labels


def _reject_typing_error(label: str, counts: Mapping[str, float]) -> None:
    """Refuse a `label` that is more likely an error or a second spelling than an action."""
    others = {other: count for other, count in counts.items() if other != label}
    original = _find_original_label(label, counts[label], others)
    if original or _is_stray_label(label, counts[label], others):
        likeliest = original or max(others, key=others.__getitem__)
        raise SuspectMoveError(
            label,
            f"which looks like a slip among {format_list(others)}. Correct it, or say what it is "
            f"with --labels {likeliest}={label}, missing={label} or {label}={label}",
        )


def _find_original_label(label: str, count: float, others: Mapping[str, float]) -> str | None:
    """Return a more frequent label of which `label` is a misspelling, or a synonym such as `C`."""
    meaning = _find_meaning(label)
    for other, other_count in others.items():
        if meaning:
            if other_count >= count and _find_meaning(other) == meaning:
                return other
        elif other_count >= _MISSPELLING_RARITY * count and is_misspelling(label, other):
            return other
    return None


def _find_meaning(label: str) -> Collection[str] | None:
    """Return all spellings of the action of a well-known game that `label` names, if it does."""
    actions = (spellings for family in _FAMILIES for spellings in family)
    return next((spellings for spellings in actions if label.casefold() in spellings), None)


def _is_stray_label(label: str, count: float, others: Mapping[str, float]) -> bool:
    """Return whether `label`, which occurs `count` times, is too rare to be an action."""
    dominant = [other for other, other_count in others.items() if other_count >= _RARITY * count]
    if NUMERIC_LABEL.fullmatch(label):  # among prices, any number may be rare
        return dominant == list(others) == ["0", "1"]
    if _find_meaning(label) or not others:
        return False
    total = sum(others.values())
    is_isolated = count <= max(_MAX_ISOLATED_COUNT, _MAX_ISOLATED_SHARE * total)
    if is_isolated and len(dominant) >= max(2, len(others) - 1):
        return True
    # The frequent labels must be a family and no more: C and D may be letters among many.
    min_count = max(others.values()) / _RARITY
    frequent = [other for other, other_count in others.items() if other_count >= min_count]
    is_family = any(_covers_family(frequent, family) for family in _FAMILIES)
    return is_family and total >= _FAMILY_RARITY * count


def is_misspelling(label: str, original: str) -> bool:
    """Return whether `label` is a mistyped `original`. `Option A` is not one of `Option B`."""
    if re.search(r"\d", label + original):
        return False
    if normalize_name(label) == normalize_name(original):
        return True
    label = label.casefold()
    original = original.casefold()
    if len(original) > 2 and original[:-1] == label[:-1] and not original[-2].isalpha():
        return False
    prefixes = original[:_MAX_COMPARED_LENGTH], label[:_MAX_COMPARED_LENGTH]
    similarity = SequenceMatcher(None, *prefixes).ratio()
    return set(original) == set(label) or similarity >= _MIN_SIMILARITY
