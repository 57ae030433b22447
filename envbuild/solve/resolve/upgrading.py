"""Prepare an earlier lock as the start of a new one in which only some packages move."""

from collections.abc import Collection
from typing import TypeVar

from envbuild.core.files import key_of
from envbuild.lock.model import File, Lock
from envbuild.lock.provided import index_name
from envbuild.solve.plan.model import Plan

# Stands for the version of a package that is to move. No index has it, so uv takes the newest.
NEWEST = "0+newest"
# In the `asked` of a lock to start from: keep its conda packages even if the question is new.
KEEP_CONDA = "keep conda"

AnyFile = TypeVar("AnyFile", bound=File)


def dates_question(plan: Plan) -> dict[str, str]:
    """Return the entry of a lock's `asked` that ties its versions to this recipe's `as_of`.

    It names the recipe, so that a neighbour's lock never outweighs the date.
    """
    cell = plan.cell
    if not cell.recipe.as_of:
        return {}
    return {"as_of": key_of(cell.recipe.as_of, cell.file.name, cell.label)}


def follows_date(lock: Lock, plan: Plan) -> bool:
    """Return whether the lock was made under the plan's `as_of`, so that its versions stay."""
    return lock.recipe == plan.meaning or dates_question(plan).items() <= lock.asked.items()


def before_edit(lock: Lock, meaning: str, plan: Plan) -> Lock:
    """Return the lock to start from after `add` or `remove`. `meaning` is the unedited recipe's."""
    asked = lock.asked | {KEEP_CONDA: lock.recipe}
    if lock.recipe == meaning:  # a lock need not record its `as_of`
        asked |= dates_question(plan)
    return lock.model_copy(update={"asked": asked})


def with_upgrades(lock: Lock, names: Collection[str], plan: Plan) -> Lock:
    """Return the lock without its choice for these packages, which have pip's names."""

    def released(file: AnyFile, name: str) -> AnyFile:
        return file.model_copy(update={"version": NEWEST}) if name in names else file

    planned = {source.name for source in plan.sources}
    sources = []
    for source in lock.sources:
        if source.name not in names:
            sources.append(source)
        elif source.sdist and source.name not in planned:  # uv chose it, as it does a wheel
            sources.append(source.model_copy(update={"sdist": released(source.sdist, source.name)}))
    return lock.model_copy(
        update={
            "conda": tuple(released(package, index_name(package.name)) for package in lock.conda),
            "wheels": tuple(released(wheel, wheel.name) for wheel in lock.wheels),
            "sources": tuple(sources),
        }
    )
