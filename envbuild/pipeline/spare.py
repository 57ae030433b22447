"""Go on without an optional package that does not build, if the recipe is still `init`'s own."""

from dataclasses import replace

from envbuild.core.events import warn
from envbuild.init.seal import unedited_body
from envbuild.init.writing import comment_out, is_optional
from envbuild.pipeline.request import Request
from envbuild.plan.locks import plan_with_lock
from envbuild.recipe.loader import load_cells
from envbuild.wheels.job import BrokenSource


def without_broken(request: Request, error: BrokenSource) -> Request | None:
    """The request for the recipe as it then is. None if the package must stay."""
    file, line = request.plan.file, error.where.line if error.where else None
    body = unedited_body(file)
    if request.locked or request.offline or error.name in request.sources:
        return None
    if not (body and line and is_optional(body, line)):
        return None
    comment_out(file, body, line, "left out: it does not build")
    warn(f"{error}\nNo main script is sure to import it, so it is left out of the recipe.")
    (cell,) = load_cells(request.argument)
    return replace(request, planned=plan_with_lock(cell))
