"""Keep the command after `--` in the recipe, so that every later `make` rehearses it."""

from envbuild.core.events import note
from envbuild.core.secrets import mask_command
from envbuild.init.recipe_file import RecipeFile, scalar
from envbuild.solve.recipe.loader import load_cells


def keep_command(argument: str, command: str, *, writes: bool) -> None:
    """Put the command into a recipe that nobody has edited, or else show the line to add."""
    cell = load_cells(argument)[0]
    public = mask_command(command, cell.recipe.not_secret or ())
    if cell.recipe.rehearse == (public,) or not cell.recipe.project:
        return
    file = RecipeFile.read(cell.file)
    if writes and file.is_unedited():
        file.with_list("rehearse", [public], "the command after `--`").save()
        note(f"{cell.file} now keeps this command under `rehearse`")
    else:
        note(f"to keep this command, write this in {cell.file}: rehearse: {scalar(public)}")
