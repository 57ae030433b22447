"""Which torch, and which other versions, a folder is ported to."""

from pathlib import Path

from envbuild.core.errors import InputError, Location
from envbuild.core.events import note
from envbuild.port.rules import torch_release

RECIPE_FILE = "envbuild.yaml"


def target_versions(root: Path, torch: str | None, recipe: str | None) -> dict[str, str]:
    """The torch given, else the versions of the recipe given, else of the nearest recipe file."""
    if torch is not None and recipe is not None:
        raise InputError("--torch and --recipe both name a torch", "Give only one of them.")
    if torch is not None:
        return {"torch": str(torch_release(torch))}
    # These cost more to import than a port with --torch takes to run.
    from envbuild.port.api_breaks.locked import locked_versions
    from envbuild.solve.plan.locks import plan_with_lock
    from envbuild.solve.recipe.loader import load_cells

    cells = load_cells(recipe or str(_nearest_recipe(root)))
    planned = [plan_with_lock(cell) for cell in cells]
    versions = {torch_release(each.plan.torch) for each in planned}
    if len(versions) > 1:
        cause = f"the recipe's matrix has torch {' and '.join(map(str, sorted(versions)))}"
        raise InputError(cause, "Choose one with --torch, or with --recipe RECIPE@CELL.")
    first, *others = (
        (locked_versions(lock) if (lock := each.lock) else {}) | {"python": each.plan.python}
        for each in planned
    )
    shared = {name: one for name, one in first.items() if all(o.get(name) == one for o in others)}
    return shared | {"torch": str(versions.pop())}


def _nearest_recipe(root: Path) -> Path:
    """An extension is often a folder of the repository that has the recipe."""
    where = Location(str(root))
    if not root.exists():
        raise InputError("no such file or folder", "Check the path.", where)
    if (root / RECIPE_FILE).is_file():
        return root / RECIPE_FILE
    for folder in (root.resolve(), *root.resolve().parents):
        if (folder / RECIPE_FILE).is_file():
            note(f"taking the torch version from {folder / RECIPE_FILE}")
            return folder / RECIPE_FILE
        if (folder / ".git").exists():
            break
    fix = "Give --torch VERSION or --recipe RECIPE, or run `envbuild init` first."
    raise InputError(f"there is no {RECIPE_FILE} to say which torch to port to", fix, where)
