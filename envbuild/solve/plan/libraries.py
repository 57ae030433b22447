"""Judge a plan's libraries by what the catalog knows of them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from envbuild.core.document import suggest
from envbuild.core.report import Severity
from envbuild.knowledge.catalog.releases import Form
from envbuild.knowledge.catalog.search import is_reserved, known_package, known_packages
from envbuild.knowledge.compat.gpus import Gpu
from envbuild.knowledge.compat.versions import within
from envbuild.solve.plan.advice import advice
from envbuild.solve.plan.choice import BuildQuery, nearest, settle, variant_for
from envbuild.solve.plan.model import Plan
from envbuild.solve.recipe.dependencies import Dependency

# The key or package that a problem is about, then its code, severity, cause and fix.
Problem = tuple[str, str, Severity, str, str]


def _span(ranges: str) -> str:
    first, _, last = ranges.partition("-")
    if first and last:
        return f"sm_{first} to sm_{last}"
    return f"sm_{first} or later" if first else f"sm_{last} or earlier"


def _way_out(plan: Plan, name: str, form: Form, query: BuildQuery) -> str:
    """Another release, else another library, else fewer GPUs."""
    build = plan.choice.build
    here = replace(query, torch=f"=={build.torch}", cuda=build.cuda, python=plan.python)
    if nearest(here):
        return advice(here)
    ways = []
    for other in known_packages()[name].instead:
        choice = settle(build, plan.python, {other: ""})
        if choice and choice.serves(query.gpus, query.driver):
            ways.append(f"{other} in its place")
    if served := [gpu.name for gpu in query.gpus if form.runs_on(gpu.sm)]:
        ways.append(f"`gpus: [{', '.join(served)}]`")
    return f"The nearest that works: {', or '.join(ways or [f'the recipe without {name}'])}."


def gpu_problems(plan: Plan, query: BuildQuery) -> Iterator[Problem]:
    gpus: Sequence[Gpu] = query.gpus if plan.cuda else ()
    for name, form in plan.choice.forms.items():
        if unserved := [str(gpu) for gpu in gpus if not form.runs_on(gpu.sm)]:
            cause = f"{name} runs only on {_span(form.sm)}, not on {', '.join(unserved)}"
            yield name, "package-lacks-gpu-arch", "error", cause, _way_out(plan, name, form, query)
    for name, ready in plan.choice.build.decided.items():
        if ready and (unserved := [gpu.name for gpu in gpus if not ready.runs_on([gpu])]):
            cause = f"the ready-made {name} has no machine code for {', '.join(unserved)}"
            fix = f"Add {unserved[0]} to `gpus`. Locking then takes another, or compiles it."
            yield name, "extension-lacks-gpu-arch", "error", cause, fix


def name_problems(plan: Plan, dependencies: Mapping[str, Dependency]) -> Iterator[Problem]:
    compiled = [one.name for one in known_packages().values() if one.from_source]
    seen: dict[str, str] = {}
    for name, dependency in dependencies.items():
        entry = known_package(name)
        if entry is None:
            near = None if dependency.origin else suggest(name, compiled, cutoff=0.92)
            if near and not is_reserved(known_packages()[near]):
                cause = f"{name} is not a known package, so it is sought on pip's index"
                yield name, "near-miss", "warning", cause, f"Did you mean {near}?"
            continue
        if (first := seen.setdefault(entry.name, name)) != name:
            cause = f"{first} and {name} install the same modules, so one would replace the other"
            yield name, "two-builds", "error", cause, f"Write {entry.name} alone."
        if dependency.origin:
            continue
        if entry.kind == "paper" and name not in plan.locked_wheels:
            other = f", and {name} on pip's index is {entry.namesake}" if entry.namesake else ""
            cause = f"each paper has its own {name}{other}"
            fix = f"Name the paper's copy, as in `{name}: ./extensions/{name}`."
            fix += f" For the one on the index, write `{name}: {{sdist: VERSION}}`." * bool(other)
            yield name, "namesake", "error", cause, fix
        elif name in entry.builds:
            fitting = variant_for(entry, "", plan.choice.build, plan.python)
            if fitting and (fitting.pip or entry.name) != name and fitting.cuda != "cpu":
                cause = f"{name} is not the build of {entry.name} for CUDA {plan.cuda}"
                fix = f"Write {entry.name}, which gives {fitting.pip or entry.name}."
                yield name, "other-build", "warning", cause, fix


def untested_variants(plan: Plan) -> Iterator[Problem]:
    for name, variant in plan.choice.variants.items():
        if not within(plan.torch, variant.tested):
            cause = f"{variant.pip or name} is not known to work with torch {plan.torch}"
            yield name, "package-untested", "warning", cause, f"It does with {variant.tested}."
