"""`port`: choose the torch, and the other versions, that a folder is ported to."""

from pathlib import Path

from envbuild.core.errors import InputError, Location
from envbuild.core.events import note
from envbuild.port.rules import torch_release

RECIPE_FILE = "envbuild.yaml"


def target_versions(root: Path, torch: str | None, recipe: str | None) -> dict[str, str]:
    """Return the versions by package: those of --torch, else --recipe, else the nearest recipe."""
    if torch is not None and recipe is not None:
        raise InputError("--torch and --recipe both name a torch", "Give only one of them.")
    if torch is not None:
        return {"torch": str(torch_release(torch))}
    # These cost more to import than a port with --torch takes to run.
    from envbuild.port.api_breaks.locked import locked_versions
    from envbuild.solve.plan.locks import plan_with_lock
    from envbuild.solve.recipe.loader import load_cells

    cells = load_cells(recipe or str(_nearest_recipe(root)))
    all_planned = [plan_with_lock(cell) for cell in cells]
    releases = sorted({torch_release(planned.plan.torch) for planned in all_planned})
    if len(releases) > 1:
        cause = f"the recipe's matrix has torch {' and '.join(map(str, releases))}"
        raise InputError(cause, "Choose one with --torch, or with --recipe RECIPE@CELL.")
    versions_by_cell = []
    for planned in all_planned:
        locked = locked_versions(planned.lock) if planned.lock else {}
        versions_by_cell.append(locked | {"python": planned.plan.python})
    return _shared_versions(versions_by_cell) | {"torch": str(releases[0])}


def _shared_versions(versions_by_cell: list[dict[str, str]]) -> dict[str, str]:
    """Keep the packages that have the same version in every cell of a matrix."""
    shared = {}
    for name, version in versions_by_cell[0].items():
        if all(versions.get(name) == version for versions in versions_by_cell):
            shared[name] = version
    return shared


def _nearest_recipe(root: Path) -> Path:
    """Find the recipe in `root` or above it: an extension is often one folder of a repository."""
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
