"""Read the command after `--`, which `make` and `smoke` rehearse."""

import shlex
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from envbuild.core.errors import InputError, Location

if TYPE_CHECKING:
    from envbuild.pipeline.request import Request


def split_command(arguments: Sequence[str]) -> tuple[list[str], str | None]:
    """Return the arguments before `--`, and the words after it as one shell command.

    The parser drops the `--` itself. With no argument before it, it only ends the options.
    """
    count = len(sys.argv) - sys.argv.index("--") - 1 if "--" in sys.argv else 0
    if not 0 < count < len(arguments):
        return list(arguments), None
    words = arguments[-count:]
    # A single word may be a whole line in quotes, as in "cd tools && python train.py".
    command = words[0].strip() if count == 1 else shlex.join(words)
    if not command:
        raise InputError("the command after `--` is empty", "Write `-- python train.py`.")
    return list(arguments[:-count]), command


def with_rehearsal(
    requests: Sequence["Request"], command: str | None, data: Sequence[Path], seconds: int | None
) -> list["Request"]:
    """Give each request the rehearsal's options, and refuse those that would do nothing."""
    for request in requests:
        recipe = request.plan.cell.recipe
        if (command or data or recipe.rehearse) and not request.plan.project:
            cause = f"a rehearsal runs in a project, and {request.name} names none"
            where = recipe.places.get("rehearse", Location(str(request.plan.file)))
            raise InputError(cause, "Add `project: .` to the recipe.", where)
        for script in recipe.scripts or ():
            if request.plan.project and not (request.plan.project / script).is_file():
                cause = f"the project has no script {script}"
                raise InputError(cause, "Correct the path, or remove it.", script.where)
    return [
        replace(request, rehearse=command, data=tuple(data), time_limit=seconds)
        for request in requests
    ]
