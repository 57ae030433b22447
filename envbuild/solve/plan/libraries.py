"""Check a plan's libraries against what the catalog knows of them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from envbuild.core.document import suggest
from envbuild.knowledge.catalog.entries import KnownPackage
from envbuild.knowledge.catalog.releases import Form
from envbuild.knowledge.catalog.search import is_reserved, known_package, known_packages
from envbuild.knowledge.compat import transformers
from envbuild.knowledge.compat.versions import overlap, within
from envbuild.knowledge.names.python import packages_sharing_a_module
from envbuild.solve.plan.advice import advice
from envbuild.solve.plan.choice import BuildQuery, choose_packages, nearest, variant_for
from envbuild.solve.plan.model import Plan
from envbuild.solve.plan.rules import PlanProblem
from envbuild.solve.recipe.dependencies import Dependency
from envbuild.solve.recipe.model import Recipe


def _span(ranges: str) -> str:
    """Word a range of compute capabilities, such as "sm_80 or later" for `80-`."""
    first, _, last = ranges.partition("-")
    if first and last:
        return f"sm_{first} to sm_{last}"
    return f"sm_{first} or later" if first else f"sm_{last} or earlier"


def _advice_for_gpus(plan: Plan, name: str, form: Form, query: BuildQuery) -> str:
    """Suggest another release of the library, or else another library or fewer GPUs."""
    build = plan.choice.build
    as_planned = replace(query, torch=f"=={build.torch}", cuda=build.cuda, python=plan.python)
    if nearest(as_planned):
        return advice(as_planned)
    options = []
    for substitute in known_packages()[name].instead:
        choice = choose_packages(build, plan.python, {substitute: ""})
        if choice and choice.serves(query.gpus, query.driver):
            options.append(f"{substitute} in its place")
    if served := [gpu.name for gpu in query.gpus if form.runs_on(gpu.sm)]:
        options.append(f"`gpus: [{', '.join(served)}]`")
    if not options:
        options.append(f"the recipe without {name}")
    return f"The nearest that works: {', or '.join(options)}."


def gpu_problems(plan: Plan, query: BuildQuery) -> Iterator[PlanProblem]:
    """Yield an error for each library that cannot run on one of the query's GPUs."""
    gpus = query.gpus if plan.cuda else ()
    for name, form in plan.choice.forms.items():
        if unserved := [str(gpu) for gpu in gpus if not form.runs_on(gpu.sm)]:
            cause = f"{name} runs only on {_span(form.sm)}, not on {', '.join(unserved)}"
            fix = _advice_for_gpus(plan, name, form, query)
            yield PlanProblem(name, "package-lacks-gpu-arch", "error", cause, fix)
    for name, ready in plan.choice.build.decided.items():
        if ready and (unserved := [gpu.name for gpu in gpus if not ready.runs_on([gpu])]):
            cause = f"the ready-made {name} has no machine code for {', '.join(unserved)}"
            fix = f"Add {unserved[0]} to `gpus`. Locking then takes another, or compiles it."
            yield PlanProblem(name, "extension-lacks-gpu-arch", "error", cause, fix)


def name_problems(plan: Plan, dependencies: Mapping[str, Dependency]) -> Iterator[PlanProblem]:
    """Yield a problem for each name that would install something else than the user means."""
    compiled = [entry.name for entry in known_packages().values() if entry.from_source]
    first_names: dict[str, str] = {}
    for name, dependency in dependencies.items():
        entry = known_package(name)
        if entry:
            first = first_names.setdefault(entry.name, name)
            if first != name:
                cause = (
                    f"{first} and {name} install the same modules, so one would replace the other"
                )
                yield PlanProblem(name, "two-builds", "error", cause, f"Write {entry.name} alone.")
        if dependency.origin:
            continue
        if entry is None:
            yield from _near_miss(name, compiled)
        elif entry.kind == "paper" and name not in plan.locked_wheels:
            yield _namesake(name, entry)
        elif name in entry.builds:
            yield from _other_build(plan, name, entry)
    for module, packages in packages_sharing_a_module().items():
        listed = [name for name in packages if name in dependencies]
        for name in listed[1:]:
            cause = f"{listed[0]} and {name} both install {module}, so their files would mix"
            yield PlanProblem(name, "two-builds", "warning", cause, f"Keep {listed[0]} alone.")


def _near_miss(name: str, compiled: Sequence[str]) -> Iterator[PlanProblem]:
    """Warn of a likely misspelling. The recipe's reader deals with those of reserved names."""
    similar = suggest(name, compiled, cutoff=0.92)
    if similar and not is_reserved(known_packages()[similar]):
        cause = f"{name} is not a known package, so it is sought on pip's index"
        yield PlanProblem(name, "near-miss", "warning", cause, f"Did you mean {similar}?")


def _namesake(name: str, entry: KnownPackage) -> PlanProblem:
    """Return the error for a name, such as `chamfer`, that many papers use for their own code."""
    cause = f"each paper has its own {name}"
    fix = f"Name the paper's copy, as in `{name}: ./extensions/{name}`."
    if entry.namesake:
        cause += f", and {name} on pip's index is {entry.namesake}"
        fix += f" For the one on the index, write `{name}: {{sdist: VERSION}}`."
    return PlanProblem(name, "namesake", "error", cause, fix)


def _other_build(plan: Plan, name: str, entry: KnownPackage) -> Iterator[PlanProblem]:
    """Warn if the name, such as spconv-cu118, is that of the library's build for another CUDA."""
    fitting = variant_for(entry, "", plan.choice.build, plan.python)
    if fitting and (fitting.pip or entry.name) != name and fitting.cuda != "cpu":
        cause = f"{name} is not the build of {entry.name} for CUDA {plan.cuda}"
        fix = f"Write {entry.name}, which gives {fitting.pip or entry.name}."
        yield PlanProblem(name, "other-build", "warning", cause, fix)


def untested_variants(plan: Plan) -> Iterator[PlanProblem]:
    """Yield a warning for each ready-made wheel that is not known to work with this torch."""
    for name, variant in plan.choice.variants.items():
        if not within(plan.torch, variant.tested):
            cause = f"{variant.pip or name} is not known to work with torch {plan.torch}"
            fix = f"It does with {variant.tested}."
            yield PlanProblem(name, "package-untested", "warning", cause, fix)


def asset_problems(recipe: Recipe, dependencies: Mapping[str, Dependency]) -> Iterator[PlanProblem]:
    """Yield an error if the recipe's transformers is too old to find its models offline."""
    asked = dependencies.get("transformers")
    has_models = any(asset.kind == "hf" for asset in recipe.assets or ())
    if asked and has_models and not overlap(asked.specifier, transformers.READS_HUB_CACHE):
        cause, fix = transformers.CAUSE, transformers.FIX
        yield PlanProblem("transformers", "assets-not-found", "error", cause, fix)
