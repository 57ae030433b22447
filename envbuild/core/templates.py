"""Render the Jinja templates, with one quoting filter per language."""

import shlex
from functools import cache

import jinja2

from envbuild.core.errors import InputError
from envbuild.core.resources import shipped


def _dockerfile_string(text: str) -> str:
    """Quote text so that a Dockerfile expands nothing in it."""
    if "\n" in text or "\r" in text:
        raise InputError(f"a Dockerfile cannot hold the line break in {text!r}", "Use one line.")
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("$", "\\$") + '"'


@cache
def _environment() -> jinja2.Environment:
    """Set Jinja up so that an undefined value is an error, and only HTML is escaped."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(shipped("templates")),
        autoescape=jinja2.select_autoescape(["html.j2"], default_for_string=False),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        # Jinja's own comment mark is the start of the shell's ${#name}.
        comment_start_string="{##",
        comment_end_string="##}",
    )
    environment.filters["sh"] = lambda value: shlex.quote(str(value))
    environment.filters["dockerfile"] = _dockerfile_string
    return environment


def render(template: str, /, **values: object) -> str:
    """Render `templates/<template>.j2`. Users' text must pass `sh`, `dockerfile` or `tojson`."""
    return _environment().get_template(f"{template}.j2").render(values)
