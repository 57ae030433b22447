"""Refuse a bundle that cannot be written, before anything is downloaded."""

from pathlib import Path

from envbuild.core.errors import EnvbuildError, InputError, Location
from envbuild.lock.model import Lock
from envbuild.pipeline.request import Request
from envbuild.ship.bundle.ownership import foreign_files
from envbuild.ship.bundle.reading import open_bundle
from envbuild.solve.plan.locks import plan_with_lock
from envbuild.solve.plan.model import Plan
from envbuild.solve.recipe.loader import load_cells, shipped_recipes


def require_packable(request: Request, lock: Lock | None = None) -> None:
    """Raise if the bundle cannot be written in the form that was asked for.

    Call this before locking, and again with the lock of what is really installed. Only the lock
    knows every package that is built, because a pip requirement may turn out to have no wheel.
    """
    packing = request.options.packing
    if packing is None:
        return
    if packing.form == "compiled":
        if lock and not lock.sources:
            cause = f"--compiled-only has nothing to pack: {request.name} compiles no package"
            raise InputError(cause, "Drop the option, to get the whole bundle.")
    elif packing.form == "wheels" and request.plan.torch_source == "conda-forge":
        raise _torch_is_no_wheel(request.plan)
    if packing.since:
        with open_bundle(packing.since) as base:
            base.resulting_sums()
    whole = request.options.out / packing.tar_name(request.name)
    _refuse_to_overwrite(whole, split=bool(packing.split))


def _refuse_to_overwrite(whole: Path, *, split: bool) -> None:
    foreign = foreign_files(whole, split=split)
    if foreign:
        cause = "envbuild did not write this file, and the bundle would replace it"
        raise InputError(cause, "Move it away, or give another --out.", Location(str(foreign[0])))


def _torch_is_no_wheel(plan: Plan) -> InputError:
    """Explain why --wheels-only cannot work with conda-forge's torch, and what can."""
    alternative = _shipped_recipe_with_wheels(plan)
    if alternative:
        advice = f"Use the recipe {alternative}, which has the same packages with torch as a wheel."
    else:
        advice = "Set `torch_from: pytorch` in the recipe, to take torch as a wheel."
    return InputError(
        f"--wheels-only would leave out torch, which {plan.name} takes from conda-forge",
        f"{advice} If the target already has conda-forge's torch, give --compiled-only instead.",
    )


def _shipped_recipe_with_wheels(plan: Plan) -> str | None:
    """Find a shipped recipe with the same versions and packages, whose torch is a wheel."""
    for file in shipped_recipes().values():
        for cell in load_cells(str(file)):
            try:
                shipped = plan_with_lock(cell).plan
            except EnvbuildError:  # the user's own tables may rule a shipped recipe out
                continue
            if shipped.torch_source != "conda-forge" and _can_replace(shipped, plan):
                return shipped.name
    return None


def _can_replace(candidate: Plan, plan: Plan) -> bool:
    """Return whether a plan has another's versions, and at least its packages and GPUs."""
    return (
        (candidate.python, candidate.cuda, candidate.torch) == (plan.python, plan.cuda, plan.torch)
        and set(candidate.declared) >= set(plan.declared)
        and set(candidate.gpus) >= set(plan.gpus)
    )
