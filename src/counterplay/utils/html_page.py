"""Rendering of self-contained HTML pages with Jinja."""

from functools import cache

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from counterplay.utils.atomic_write import PathLike, write_text_atomically
from counterplay.utils.text_format import format_count


def write_page(path: PathLike, package: str, template: str, /, **context: object) -> None:
    """Render a template, with autoescaping, and write it to `path`.

    Args:
        path: The HTML file to write.
        package: The package whose `templates` directory contains `template`.
        template: The template's file name. It extends `page.html`, and may import from
            `interval.html` and use the filters `percent` and `format_count`.
        context: The template's variables.
    """
    page = _create_environment(package).get_template(template).render(context)
    write_text_atomically(path, page)


@cache
def _create_environment(package: str) -> Environment:
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("counterplay.utils")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": "{:.0%}".format, "format_count": format_count}
    return environment
