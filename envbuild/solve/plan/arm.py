"""Check what a plan for ARM cannot have."""

from collections.abc import Iterator, Mapping

from envbuild.core.platform import Platform
from envbuild.knowledge.catalog.search import known_package
from envbuild.solve.plan.model import Plan
from envbuild.solve.plan.rules import PlanProblem
from envbuild.solve.recipe.dependencies import Dependency


def why_not_on_arm(dependency: Dependency) -> str:
    """Say why a package cannot be had for ARM, or return "". The user's own source may build."""
    known = known_package(dependency.name)
    return known.no_arm if known and not dependency.origin else ""


def arm_problems(plan: Plan, dependencies: Mapping[str, Dependency]) -> Iterator[PlanProblem]:
    """Yield an error for each package with no ARM build, and each image that would be emulated."""
    if plan.platform is not Platform.AARCH64:
        return
    for name, dependency in dependencies.items():
        if reason := why_not_on_arm(dependency):
            cause = f"{name} has no build for ARM: {reason}"
            fix = f"Remove it, or name an ARM wheel that you have built, as `{name}: ./FILE.whl`."
            yield PlanProblem(name, "package-lacks-arm", "error", cause, fix)
    if plan.toolchain.builder is Platform.AARCH64:
        return
    for key, image in (("toolchain", plan.toolchain.image), ("base", plan.base)):
        if image:
            cause = f"the programs of the image {image} would have to run on this x86-64 machine"
            fix = f"Remove `{key}`, or build on an ARM machine."
            yield PlanProblem(key, "image-needs-arm", "error", cause, fix)
