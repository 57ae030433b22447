"""Move what a repository asks for to the nearest versions that work on the target."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

from envbuild.core.errors import EnvbuildError, Location
from envbuild.init.breaks import hold_back, report_avoided, to_avoid
from envbuild.init.clues import Clues
from envbuild.init.history import Day, first_torch_after
from envbuild.init.pin_adjustment import newest_python, refit, versions_of
from envbuild.knowledge.catalog.search import known_package, known_packages
from envbuild.knowledge.compat.builds import CPU, OLDEST_PYTHON, TorchBuild, builds, newest_torch
from envbuild.knowledge.compat.cuda import nvcc_for
from envbuild.knowledge.compat.versions import admits, numbers, overlap
from envbuild.port.api_breaks.project import BreakingUse
from envbuild.solve.plan.advice import advice, obstacle
from envbuild.solve.plan.choice import (
    USUAL_PYTHON,
    BuildQuery,
    Choice,
    Pick,
    choose,
    is_for,
    known_builds,
    knows,
    nearest,
    serves,
    settle,
)
from envbuild.solve.plan.contents import dependencies_of, tied_to_torch
from envbuild.solve.recipe.dependencies import Dependency
from envbuild.solve.recipe.model import Recipe

# No older Python is chosen unless the repository names it.
_OLDEST_GUESS = "3.8"
# Lists the builds of torch on the user's conda-forge channel, or gives None if it cannot.
AskChannel = Callable[[BuildQuery, Pick], tuple[TorchBuild, ...] | None]


def _python(specifier: str, aim: str | None) -> str | None:
    """The allowed one that is nearest to `aim`; none if the usual one will do."""
    if not aim and overlap(specifier, f"=={USUAL_PYTHON}.*") and not specifier.startswith("=="):
        return None
    near = numbers(aim or USUAL_PYTHON)[1]
    minors = sorted(range(OLDEST_PYTHON, 30), key=lambda one: abs(one - near))
    allowed = (f"3.{minor}" for minor in minors if overlap(specifier, f"==3.{minor}.*"))
    return next(allowed, f"3.{OLDEST_PYTHON}")


def _choose(
    query: BuildQuery, python: str, *, compiles: bool, cuda_was_asked: bool
) -> Choice | None:
    """What was asked for if it works; else the nearest with the fewest troubles ahead."""

    def compilable(choice: Choice) -> bool:
        cuda = choice.build.cuda
        return not (compiles and cuda) or nvcc_for(cuda) is not None

    def smooth(choice: Choice) -> bool:
        build = choice.build
        old = build.cuda and not all(knows(build.cuda, gpu) for gpu in query.gpus)
        return compilable(choice) and build.source != "pytorch" and not old and not choice.untested

    best = nearest(query, usable=compilable)
    if best and _meets(best, query, python) and (best.build.source != "pytorch" or cuda_was_asked):
        return best
    return nearest(query, usable=smooth) or best


def _meets(choice: Choice, query: BuildQuery, python: str) -> bool:
    """`python` is the repository's specifier; the query's may be a guess."""
    build, allowed = choice.build, overlap(python, f"=={choice.python}.*")
    return allowed and admits(query.torch, build.torch) and is_for(build, query.cuda)


def _why(query: BuildQuery, choice: Choice) -> str:
    oldest = min((one.torch for one in builds()), key=numbers)
    if query.gpus and not overlap(query.torch, f">={oldest}"):
        gpus = ", ".join(map(str, query.gpus))
        return f"envbuild has no torch before {oldest}, and this is the nearest set for {gpus}"
    named = [one for one in known_builds(query) if one.cuda and admits(query.torch, one.torch)]
    for gpu in query.gpus if named else ():
        if not any(serves(build, (gpu,), None) for build in named):
            return f"no build of that torch has machine code for {gpu}"
    asked = choose(query)
    if asked is None or not (asked.build.listed or asked.build.confirmed):
        return obstacle(query).cause
    build = asked.build
    if lacking := [gpu for gpu in query.gpus if build.reach(gpu.sm) != "machine code"]:
        return f"{build} has no machine code for {', '.join(map(str, lacking))}"
    if build.cuda and nvcc_for(build.cuda) is None:
        return f"no package of nvcc {build.cuda} is known"
    if query.driver and numbers(build.cuda or "") > numbers(choice.build.cuda or ""):
        return f"CUDA {build.cuda} is too new for driver {query.driver}"
    if build.source == "pytorch":
        return "that set is only on PyTorch's own index"
    return "with that torch, some of the packages are untested"


def _report_moves(clues: Clues, query: BuildQuery, choice: Choice, python: str) -> None:
    build, moves = choice.build, []
    if not admits(query.torch, build.torch):
        moves.append(f"torch {_plain(query.torch)} to {build.torch}")
    if clues.cuda and not is_for(build, clues.cuda):
        if clues.cuda == query.cuda:
            moves.append(f"CUDA {clues.cuda} to {build.cuda}")
        elif build.cuda:
            clues.changed("took a CUDA build of torch: the target is a GPU", clues.cuda.where)
        else:
            clues.changed(f"left CUDA {clues.cuda} out: the target is a CPU", clues.cuda.where)
    if not overlap(python, f"=={choice.python}.*"):
        moves.append(f"Python {_plain(python)} to {choice.python}")
    if moves:
        pinned = _python(python, None) if python.startswith("==") else None
        said = replace(query, python=pinned, packages=dict.fromkeys(query.packages, ""))
        askers = (
            clues.dependencies[name].where
            for name in ("torch", "python")
            if name in clues.dependencies
        )
        where = next(askers, clues.cuda.where if clues.cuda else Location("."))
        clues.changed(f"moved {', '.join(moves)}: {_why(said, choice)}", where)


def _plain(specifier: str) -> str:
    return specifier.removeprefix("==").removesuffix(".*")


def _python_of_its_day(
    torch: str, dependencies: Iterable[Dependency], day: Day | None
) -> str | None:
    """The newest that the repository's torch and pins can have run on, if that is an old one."""
    pythons = {one for build in builds() if admits(torch, build.torch) for one in build.pythons}
    if not pythons and overlap(torch, f">{newest_torch()}"):
        return None
    usual = {
        one for one in pythons if numbers(_OLDEST_GUESS) <= numbers(one) <= numbers(USUAL_PYTHON)
    }
    if usual and day and day.is_from_history:
        # Papers run on a Python that is two or three years old: 3.8 in 2022.
        common = (one for one in usual if numbers(one)[1] <= int(day.date[:4]) - 2014)
        usual = set(common) or {min(usual, key=numbers)}
    if pythons and not usual:
        return None
    newest = newest_python(dependencies, usual) or _OLDEST_GUESS
    return None if newest == USUAL_PYTHON else newest


def _for_another_torch(choice: Choice) -> Choice:
    """An old release of an extension seldom compiles with a later torch; the tables' own does."""
    kept = {
        name: "" if known_packages()[name].kind == "sdist" else f"=={version}"
        for name, version in versions_of(choice).items()
    }
    return settle(choice.build, choice.python, kept | dict.fromkeys(choice.variants, "")) or choice


def _narrower_torches(
    torch: str, uses: list[BreakingUse], day: Day | None
) -> list[tuple[str, BreakingUse | None]]:
    """Specifiers within the repository's, the safest first, with the break that each avoids."""
    later = day and day.is_from_history and first_torch_after(day)
    if later and overlap(torch, f"<{later}") and overlap(torch, f">={later}"):
        torch = f"<{later},{torch}".rstrip(",")
    avoiding = to_avoid(uses, "torch", torch, day)
    return [*((f"<{use.since},{torch}".rstrip(","), use) for use in avoiding), (torch, None)]


def _with_numpy_bound(
    dependencies: Iterable[Dependency], uses: list[BreakingUse]
) -> list[Dependency]:
    """An old NumPy exists only for old Pythons."""
    listed = list(dependencies)
    asked = "".join(one.specifier for one in listed if one.name == "numpy")
    bounds = (f"<{use.since}" for use in to_avoid(uses, "numpy", asked, None))
    return [*listed, *(Dependency("numpy", Location("."), bound) for bound in bounds)]


def _best(query: BuildQuery, python: str, *, compiles: bool, cuda_was_asked: bool) -> Choice | None:
    choice = _choose(query, python, compiles=compiles, cuda_was_asked=cuda_was_asked)
    if cuda_was_asked and choice and not is_for(choice.build, query.cuda):
        # The repository's CUDA counts for more than a guess at its Python.
        unguessed = replace(query, python=_python(python, None))
        other = _choose(unguessed, python, compiles=compiles, cuda_was_asked=True)
        return other if other and is_for(other.build, query.cuda) else choice
    return choice


def fit(
    clues: Clues,
    uses: list[BreakingUse],
    day: Day | None,
    target: BuildQuery,
    *,
    cpu: bool | None,
    ask_channel: AskChannel | None = None,
) -> Choice:
    """Choose the build for the target's GPUs and driver, and bring the packages in line with it."""
    python, torch = clues.specifier("python"), clues.specifier("torch")
    cuda = CPU if cpu else None if cpu is False and clues.cuda == CPU else clues.cuda
    packages = {
        name: (dependency,)
        for name, dependency in clues.dependencies.items()
        if name not in ("python", "torch")
    }
    dependencies = dependencies_of(Recipe(dependencies=packages), USUAL_PYTHON)
    rows = ((dependency, known_package(name)) for name, dependency in dependencies.items())
    compiles = any(
        dependency.origin or (row and row.from_source and row.cuda) for dependency, row in rows
    )
    old_python = next(to_avoid(uses, "python", python, day), None)
    safe_python = f"<{old_python.since},{python}".rstrip(",") if old_python else python
    bounded = _with_numpy_bound(dependencies.values(), uses)
    query = replace(target, cuda=cuda and str(cuda), packages=tied_to_torch(dependencies))
    cuda_was_asked = bool(cuda) and cuda == clues.cuda

    def best(query: BuildQuery, channel: tuple[TorchBuild, ...] | None) -> Choice | None:
        asked = replace(query, channel=channel)
        return _best(asked, python, compiles=compiles, cuda_was_asked=cuda_was_asked)

    for narrower, avoided in _narrower_torches(torch, uses, day):
        aim = _python_of_its_day(narrower, bounded, day)
        query = replace(query, torch=narrower, python=_python(safe_python, aim), channel=None)
        choice = best(query, None)
        if choice and not choice.build.confirmed and ask_channel:
            query = replace(query, channel=ask_channel(query, partial(best, query)))
            choice = best(query, query.channel)
            if query.channel is None:  # it warned, and would only wait again
                ask_channel = None
        if avoided and choice and admits(f"<{avoided.since}", choice.build.torch):
            report_avoided(clues, avoided)
            break
    if choice is None:
        raise EnvbuildError("no build of torch serves this target", advice(query))
    _report_moves(clues, replace(query, torch=torch), choice, python)
    for name in ("python", "torch"):
        clues.dependencies.pop(name, None)
    if torch_moved := not admits(torch, choice.build.torch):
        choice = _for_another_torch(choice)
    refit(clues, choice, torch_moved=torch_moved)
    hold_back(clues, uses, choice, day)
    return choice
