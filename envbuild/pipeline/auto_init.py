"""`make DIR`: write the recipe that a folder lacks, or check that its recipe fits --gpu."""

from collections.abc import Sequence
from pathlib import Path

from envbuild.core.errors import InputError, Location
from envbuild.core.events import note, step, warn
from envbuild.core.text import walk
from envbuild.init.recipe_file import unedited_body
from envbuild.solve.recipe.loader import FOLDER_FILES, Cell, lacks_recipe, load_cells


def _write(folder: Path, gpus: Sequence[str], driver: str | None, *, offline: bool) -> None:
    from envbuild.init.channel import ask_channel
    from envbuild.init.run import init

    with step("init"):
        written = init(
            folder,
            gpus=gpus,
            driver=driver,
            force=True,
            ask_channel=None if offline else ask_channel,
        )
    for finding in written.findings:
        if finding.code == "not-placed":
            place = Location(finding.file or ".", finding.line)
            warn(f"{place}: {finding.cause}. {finding.fix}".rstrip())
    note(f"wrote {written.summary}; it lists what was changed or left out")


def _is_for(cell: Cell, gpus: Sequence[str], driver: str | None) -> bool:
    from envbuild.init.run import target_of

    recipe = cell.recipe
    wanted, version = target_of(gpus, driver) if gpus else (None, driver)
    has = set() if recipe.cuda == "cpu" else set(recipe.gpus or [None])
    return (wanted is None or set(wanted) == has) and version in (None, recipe.driver)


def ensure_recipe(
    argument: str, gpus: Sequence[str], driver: str | None, *, writes: bool, offline: bool = False
) -> None:
    """Only a recipe that `init` wrote, and nobody edited, is written again for other GPUs."""
    if lacks_recipe(argument):
        folder = Path(argument).expanduser()
        if writes and next(walk(folder, {".py"}), None):
            _write(folder, gpus, driver, offline=offline)
        return
    for cell in load_cells(argument) if gpus or driver else ():
        if _is_for(cell, gpus, driver):
            continue
        if not (writes and cell.file.name == FOLDER_FILES[0] and unedited_body(cell.file)):
            cause = "the recipe is for other GPUs or another driver than the command names"
            fix = "Leave out --gpu and --driver, or set `gpus` and `driver` in the recipe."
            raise InputError(cause, fix, Location(str(cell.file)))
        own = [gpu.name for gpu in cell.recipe.gpus or ()]
        _write(cell.file.parent, gpus or own, driver, offline=offline)
