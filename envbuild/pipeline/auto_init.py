"""`make DIR`: write the recipe that a folder lacks, or check that its recipe fits --gpu."""

from collections.abc import Sequence
from pathlib import Path

from envbuild.core.errors import InputError, Location
from envbuild.core.events import note, step, warn
from envbuild.init.observations import FROM_MARK, GUESSED, NOT_PLACED, location_of
from envbuild.init.recipe_file import RecipeFile
from envbuild.solve.recipe.loader import (
    FOLDER_FILES,
    Cell,
    lacks_recipe,
    load_cells,
    shipped_recipes,
)
from envbuild.source.checkout import Checkout

# The rest of `init` is imported only where it runs, to keep an up-to-date `make` quick.


def ensure_recipe(
    argument: str, gpus: Sequence[str], driver: str | None, *, writes: bool, offline: bool = False
) -> None:
    """See to it that `argument` has a recipe for these GPUs, if `writes` allows that.

    Only a recipe that `init` wrote, and that nobody has edited, is written again for other GPUs.
    """
    if lacks_recipe(argument):
        checkout = Checkout(Path(argument).expanduser())
        if writes and checkout.names({".py"}):
            _run_init(checkout, gpus, driver, offline=offline)
        return
    if not gpus and not driver:
        return
    for cell in load_cells(argument):
        if _is_for_target(cell, gpus, driver):
            continue
        is_from_init = (
            cell.file.name == FOLDER_FILES[0] and RecipeFile.read(cell.file).is_unedited()
        )
        if not (writes and is_from_init):
            cause = "the recipe is for other GPUs or another driver than the command names"
            fix = "Leave out --gpu and --driver, or set `gpus` and `driver` in the recipe."
            if cell.file in (path.resolve() for path in shipped_recipes().values()):
                fix = (
                    f"Write a recipe with `extends: {cell.file.stem}`, and your `gpus` or `driver`."
                )
            raise InputError(cause, fix, Location(str(cell.file)))
        if f"\n{FROM_MARK}" in RecipeFile.read(cell.file).text:
            cause = "`init --from` wrote this recipe for other GPUs or another driver"
            fix = "Run `envbuild init --force --from PATH` again, with the new --gpu or --driver."
            raise InputError(cause, fix, Location(str(cell.file)))
        recipes_gpus = [gpu.name for gpu in cell.recipe.gpus or ()]
        _run_init(Checkout(cell.file.parent), gpus or recipes_gpus, driver, offline=offline)
        if commands := cell.recipe.rehearse:
            RecipeFile.read(cell.file).with_list("rehearse", commands, "as before").save()


def _run_init(
    checkout: Checkout, gpus: Sequence[str], driver: str | None, *, offline: bool
) -> None:
    """Write the folder's recipe, and show the instructions that it does not follow."""
    from envbuild.init.channel import ask_channel
    from envbuild.init.run import init

    ask = None if offline else ask_channel
    with step("init"):
        written = init(checkout, gpus=gpus, driver=driver, force=True, ask_channel=ask)
    for finding in written.findings:
        if finding.code in (NOT_PLACED, GUESSED):
            warn(f"{location_of(finding)}: {finding.cause}. {finding.fix}".rstrip())
    note(f"wrote {written.summary}; it lists what was changed or left out")


def _is_for_target(cell: Cell, gpus: Sequence[str], driver: str | None) -> bool:
    """Return whether a recipe is for the GPUs and the driver that the command names."""
    from envbuild.init.run import target_of

    recipe = cell.recipe
    if gpus:
        wanted_gpus, driver = target_of(gpus, driver)
        if recipe.cuda == "cpu":
            has_gpus = not wanted_gpus
        else:
            has_gpus = bool(wanted_gpus) and set(wanted_gpus) == set(recipe.gpus or ())
        if not has_gpus:
            return False
    return driver is None or driver == recipe.driver
