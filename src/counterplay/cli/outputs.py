"""The rule for output files: a command replaces only an earlier output of the same kind."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from counterplay.utils.atomic_write import PathLike, check_outputs
from counterplay.utils.errors import InputError
from counterplay.utils.text_format import format_list

if TYPE_CHECKING:
    from counterplay.cli.output_kinds import OutputKind


class Output(NamedTuple):
    path: Path | None
    """None if the option was not given."""
    kind: OutputKind | None
    """None if the command itself decides whether an existing file may be used."""


def validate_outputs(
    outputs: Iterable[Output], inputs: Sequence[PathLike | None], force: bool
) -> None:
    """Check, without modifying any file, that a command may write all of `outputs`.

    Args:
        outputs: Every file that the command would write.
        inputs: The files that the command reads. None and paths that do not exist are ignored.
        force: Allow the replacement of files that are not earlier outputs of the same kind.

    Raises:
        InputError: An output is not writable, is one of `inputs`, or is the same file as another
            output. Or, without `force`, it is a non-empty file that does not match its kind.
    """
    requested = [(path, kind) for path, kind in outputs if path is not None]
    check_outputs([path for path, _ in requested], [path for path in inputs if path])
    for path, _ in requested:
        _validate_permissions(path)
    if force:
        return
    # Every conflict is listed, because --force would replace all of them.
    conflicts = [
        f"{path} exists and is not {kind.description}"
        for path, kind in requested
        if kind and not _is_replaceable(path, kind)
    ]
    if conflicts:
        pronoun = "it" if len(conflicts) == 1 else "them"
        raise InputError(
            f"{format_list(conflicts)}. Choose another name, or add --force to replace {pronoun}"
        )


def is_nonempty_file(path: Path) -> bool:
    return os.path.isfile(path) and os.path.getsize(path) > 0


def _validate_permissions(path: Path) -> None:
    """An atomic rename would replace a read-only file, and would fail only after the work."""
    if os.path.exists(path) and not os.access(path, os.W_OK):
        raise InputError(f"Cannot write {path}: the file is read-only")
    directory = path.resolve().parent
    if not os.access(directory, os.W_OK):
        raise InputError(f"Cannot write {path}: the directory {directory} is read-only")


def _is_replaceable(path: Path, kind: OutputKind) -> bool:
    try:
        return not is_nonempty_file(path) or kind.matches(path)
    except OSError:
        return False
