"""Read what a setup.cfg declares."""

import configparser

from envbuild.core.document import Text
from envbuild.core.errors import InputError, Location
from envbuild.source.packaging.declarations import Declarations, locate
from envbuild.source.packaging.requirements_file import (
    ReadFile,
    RequirementEntry,
    name_beside,
    parse_line,
    requirements_in,
)

_EXTRAS = "options.extras_require"


def read_setup_cfg(file: str, read_file: ReadFile) -> Declarations:
    """Read a setup.cfg. A missing one declares nothing, and a broken one raises InputError."""
    content = read_file(file) or ""
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read_string(content)
    except configparser.Error:
        raise InputError("it is not an INI file", where=Location(file)) from None

    def setting(section: str, key: str) -> Text | None:
        value = parser.get(section, key, fallback="")
        return Text.at(value, locate(key, content, file).where) if value else None

    def requirements(section: str, key: str) -> tuple[Text, ...]:
        value = parser.get(section, key, fallback="").strip()
        listed: list[Text] = []
        if value.startswith("file:"):
            for path in value.removeprefix("file:").split(","):
                listed += requirements_in(name_beside(file, path.strip()), read_file)
        else:
            for line in value.split("\n"):
                entries = parse_line(locate(line, content, file))
                listed += [entry.text for entry in entries if isinstance(entry, RequirementEntry)]
        return tuple(listed)

    extras = parser.options(_EXTRAS) if parser.has_section(_EXTRAS) else []
    return Declarations(
        name=setting("metadata", "name"),
        python_requires=setting("options", "python_requires"),
        requires=requirements("options", "install_requires"),
        extras={extra: requirements(_EXTRAS, extra) for extra in extras},
        build_requires=requirements("options", "setup_requires"),
    )
