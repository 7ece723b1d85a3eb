"""Saving of Matplotlib figures, with metadata by which an earlier output is recognized."""

from pathlib import Path
from typing import TYPE_CHECKING

from counterplay.utils.atomic_write import PathLike, write_atomically
from counterplay.utils.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def get_image_format(path: PathLike) -> str:
    """Return "png", "svg" or "pdf", by the suffix of `path`. Raise InputError for any other."""
    image_format = Path(path).suffix.lower().removeprefix(".")
    if image_format not in ("png", "svg", "pdf"):
        raise InputError(f"Cannot write {path}: its name must end in .png, .svg or .pdf")
    return image_format


def save_figure(figure: Figure, path: PathLike, creator: str) -> None:
    """Save `figure` in the format that the suffix of `path` names, with `creator` as metadata."""
    image_format = get_image_format(path)
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path, dpi=150, format=image_format, metadata={"Creator": creator})
