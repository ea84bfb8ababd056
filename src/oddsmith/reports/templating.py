"""Writing HTML."""

from collections.abc import Callable, Mapping
from typing import Any

import jinja2


def templates_of(package: str, filters: Mapping[str, Callable[..., Any]], **names: object) -> jinja2.Environment:
    """Those in the package's `templates` folder. Every value is escaped, and an unknown name is an error."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(package),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(filters)
    environment.globals.update(names)
    return environment
