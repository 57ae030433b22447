"""What one setup file declares, in the same shape for setup.py, setup.cfg and pyproject.toml."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from envbuild.core.document import Text
from envbuild.core.errors import Location
from envbuild.source.packaging.requirements_file import PipOption


@dataclass(frozen=True)
class Declarations:
    """These are the facts that a setup file spells out. What it computes is missing."""

    name: Text | None = None
    python_requires: Text | None = None
    # Those that are read from a requirements file have their place in that file.
    requires: tuple[Text, ...] = ()
    extras: Mapping[str, tuple[Text, ...]] = field(default_factory=dict)
    build_requires: tuple[Text, ...] = ()

    # Only pyproject.toml has these.
    backend: str | None = None
    backend_path: tuple[str, ...] = ()
    # Poetry's dependencies and uv's sources, as pip would write them.
    tool_requires: tuple[Text, ...] = ()
    constraints: tuple[Text, ...] = ()
    indexes: tuple[PipOption, ...] = ()

    # Only setup.py has these.
    setup_call: Location | None = None
    # The classes and functions that it mentions, such as "CUDAExtension", whatever their aliases.
    extension_kinds: frozenset[str] = frozenset()
    # The dotted names of its extensions.
    extension_modules: tuple[str, ...] = ()
    # The names of the C, C++ and CUDA files that it spells out.
    native_sources: frozenset[str] = frozenset()


def locate(value: str, content: str, file: str) -> Text:
    """Place a value at the first line of `content` that has the value's first word.

    The parsers of TOML and INI keep no line numbers.
    """
    first_word = re.split(r"[^\w.-]", value, maxsplit=1)[0]
    match = re.search(rf"(?<![\w.-]){re.escape(first_word)}(?![\w.-])", content)
    line = content.count("\n", 0, match.start()) + 1 if match else None
    return Text.at(value, Location(file, line))
