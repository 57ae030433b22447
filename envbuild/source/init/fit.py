"""Move what a repository asks for to the nearest versions that work on the target."""

from dataclasses import replace

from packaging.requirements import Requirement

from envbuild.compat.advice import advice, obstacle
from envbuild.compat.builds import OLDEST_PYTHON
from envbuild.compat.choice import CPU, USUAL_PYTHON, Choice, Wish, choose, is_for, knows, nearest
from envbuild.compat.cuda import nvcc_for
from envbuild.compat.gpus import Gpu
from envbuild.compat.packages import known_package
from envbuild.compat.versions import admits, numbers, overlap
from envbuild.core.errors import EnvbuildError, Location
from envbuild.recipe.contents import active_bounds, tied_to_torch, wanted
from envbuild.recipe.model import Recipe
from envbuild.recipe.planning import BASE_GLIBC
from envbuild.source.init.clues import Clues


def _python(specifier: str) -> str | None:
    """The one to aim for: none if the usual one will do, else the nearest that is allowed."""
    if overlap(specifier, f"=={USUAL_PYTHON}.*") and not specifier.startswith("=="):
        return None
    minors = sorted(range(OLDEST_PYTHON, 30), key=lambda one: abs(one - numbers(USUAL_PYTHON)[1]))
    allowed = (f"3.{minor}" for minor in minors if overlap(specifier, f"==3.{minor}.*"))
    return next(allowed, f"3.{OLDEST_PYTHON}")


def _choose(wish: Wish, *, compiles: bool, cuda_was_asked: bool) -> Choice | None:
    """What was asked for if it works; else the nearest with the fewest troubles ahead."""

    def builds(choice: Choice) -> bool:
        cuda = choice.build.cuda
        return not (compiles and cuda) or nvcc_for(cuda) is not None

    def smooth(choice: Choice) -> bool:
        build = choice.build
        old = build.cuda and not all(knows(build.cuda, gpu) for gpu in wish.gpus)
        return builds(choice) and build.source != "pytorch" and not old and not choice.untested

    best = nearest(wish, usable=builds)
    if best and _meets(best, wish) and (best.build.source != "pytorch" or cuda_was_asked):
        return best
    return nearest(wish, usable=smooth) or best


def _meets(choice: Choice, wish: Wish) -> bool:
    build = choice.build
    python = wish.python in (None, choice.python)
    return python and admits(wish.torch, build.torch) and is_for(build, wish.cuda)


def _why(wish: Wish, choice: Choice) -> str:
    asked = choose(wish)
    if asked is None:
        return obstacle(wish).cause
    build = asked.build
    if lacking := [gpu for gpu in wish.gpus if build.reach(gpu.sm) != "machine code"]:
        return f"{build} has no machine code for {', '.join(map(str, lacking))}"
    if build.cuda and nvcc_for(build.cuda) is None:
        return f"no package of nvcc {build.cuda} is known"
    if wish.driver and numbers(build.cuda or "") > numbers(choice.build.cuda or ""):
        return f"CUDA {build.cuda} is too new for driver {wish.driver}"
    return "those versions are only on PyTorch's own index"


def _report_moves(clues: Clues, wish: Wish, choice: Choice, python: str) -> None:
    build, moves = choice.build, []
    if not admits(wish.torch, build.torch):
        moves.append(f"torch {wish.torch.removeprefix('==')} to {build.torch}")
    if clues.cuda and not is_for(build, clues.cuda):
        moves.append(f"CUDA {clues.cuda} to {build.cuda or 'none'}")
    if not overlap(python, f"=={choice.python}.*"):
        moves.append(f"Python {python.removeprefix('==').removesuffix('.*')} to {choice.python}")
    if moves:
        why = "the target has another device" if _meets(choice, wish) else _why(wish, choice)
        askers = (clues.wants[name].where for name in ("torch", "python") if name in clues.wants)
        where = next(askers, clues.cuda.where if clues.cuda else Location("."))
        clues.changed(f"moved {', '.join(moves)}: {why}", where)


def _refit_packages(clues: Clues, choice: Choice, *, python_moved: bool) -> None:
    versions = {**choice.ready, **{name: one.version for name, one in choice.releases.items()}}
    for name, want in clues.wants.items():
        if name in versions and not want.origin:
            if not admits(want.specifier, versions[name]):
                cause = f"moved {want.requirement} to {versions[name]}, which fits this torch"
                clues.changed(cause, want.where)
            clues.wants[name] = replace(want, specifier=f"=={versions[name]}")
        elif python_moved and want.specifier.startswith("==") and "," not in want.specifier:
            lowest = f">={want.specifier[2:].removesuffix('.*')}"
            cause = f"loosened {want.requirement} to {lowest}, for it may not exist for this Python"
            clues.changed(cause, want.where)
            clues.wants[name] = replace(want, specifier=lowest)
    for bound in active_bounds(choice.build.torch, BASE_GLIBC, clues.wants):
        limit = Requirement(bound.bound)
        asked = clues.wants.get(limit.name)
        if asked and not overlap(asked.specifier, str(limit.specifier)):
            clues.changed(f"moved {asked.requirement} to {bound.bound}: {bound.why}", asked.where)
            clues.wants[limit.name] = replace(asked, specifier=str(limit.specifier))


def fit(clues: Clues, gpus: tuple[Gpu, ...], driver: str | None, *, cpu: bool | None) -> Choice:
    """Choose the build, and bring the clues' packages in line with it."""
    python = clues.wants["python"].specifier if "python" in clues.wants else ""
    cuda = CPU if cpu else None if cpu is False and clues.cuda == CPU else clues.cuda
    packages = {
        name: (want,) for name, want in clues.wants.items() if name not in ("python", "torch")
    }
    wants = wanted(Recipe(wants=packages), USUAL_PYTHON)
    wish = Wish(
        cuda=cuda and str(cuda),
        torch=clues.wants["torch"].specifier if "torch" in clues.wants else "",
        python=_python(python),
        packages=tied_to_torch(wants),
        gpus=gpus,
        driver=driver,
    )
    rows = ((want, known_package(name)) for name, want in wants.items())
    compiles = any(want.origin or (row and row.from_source and row.cuda) for want, row in rows)
    choice = _choose(wish, compiles=compiles, cuda_was_asked=bool(cuda) and cuda == clues.cuda)
    if choice is None:
        raise EnvbuildError("no build of torch serves this target", advice(wish))
    _report_moves(clues, wish, choice, python)
    for name in ("python", "torch"):
        clues.wants.pop(name, None)
    # With no word on Python, the pins are as old as the torch that was asked for.
    torch_moved = not admits(wish.torch, choice.build.torch)
    moved = not overlap(python, f"=={choice.python}.*") or (torch_moved and not wish.python)
    _refit_packages(clues, choice, python_moved=moved)
    return choice
