"""The templates of the HTML and SVG reports."""

from typing import Any

import jinja2

from queuequake.report.text import escape_control_characters


def _finalize(value: Any) -> Any:
    # Markup, a subclass of str, is what a macro has already rendered.
    return escape_control_characters(value) if type(value) is str else value


template_environment = jinja2.Environment(
    loader=jinja2.PackageLoader("queuequake.report"),
    autoescape=True,
    finalize=_finalize,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
