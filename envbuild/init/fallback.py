"""Tell the user when torch's version is a guess, and where the repository may yet state it."""

import re

from envbuild.core.errors import Location
from envbuild.init.history import PaperDate
from envbuild.init.needs import Needs
from envbuild.init.observations import NOT_PLACED, Observation, guessed
from envbuild.init.repository import Repository

_VERSION_OF_TORCH = re.compile(r"(?i)(?<![a-z_-])(py)?torch(_?v\w*)?\W{1,6}\d\.\d")
_MOST_PLACES = 6


def guessed_torch(
    repository: Repository, needs: Needs, torch: str, date: PaperDate | None
) -> Observation:
    """Report that no version of torch was found, with the lines that were not understood."""
    basis = f"the date {date.date}" if date else "the target alone"
    cause = f"no version of torch was found, so {torch} is a guess from {basis}"
    if needs.files_read:
        cause += f"; read: {', '.join(sorted(needs.files_read)[:_MOST_PLACES])}"
    places = [*_unplaced_lines(needs), *_lines_with_a_version(repository)]
    if places:
        shown = list(dict.fromkeys(map(str, places)))[:_MOST_PLACES]
        cause += f"; not understood: {', '.join(shown)}"
    fix = "Set `torch` in the recipe, or give a lock or a working environment to `init --from`."
    return guessed(cause, Location("."), fix)


def _unplaced_lines(needs: Needs) -> list[Location]:
    places = []
    for observation in needs.observations:
        is_about_code = observation.where.file.endswith((".py", ".gitmodules"))
        if observation.finding.code == NOT_PLACED and not is_about_code:
            places.append(observation.where)
    return places


def _lines_with_a_version(repository: Repository) -> list[Location]:
    """Find the first line that looks like a version of torch, in each file near the root."""
    places = []
    for file in repository.files:
        if file.count("/") > 1 or file.endswith(".py") or file.startswith("envbuild."):
            continue
        content = repository.read(file)
        if version := _VERSION_OF_TORCH.search(content):
            places.append(Location(file, content.count("\n", 0, version.start()) + 1))
    return places
