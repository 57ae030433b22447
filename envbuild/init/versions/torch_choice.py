"""Choose the torch, CUDA and Python that work on the target and are nearest to the authors' own."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeAlias

from envbuild.core.errors import EnvbuildError, Location
from envbuild.core.platform import Platform
from envbuild.init.history import PaperDate, first_torch_after
from envbuild.init.needs import Needs
from envbuild.init.observations import Observation, changed
from envbuild.init.torch_index import torch_index_answers
from envbuild.init.versions.breaks import avoidable_breaks, avoided
from envbuild.init.versions.pin_adjustment import versions_of
from envbuild.init.versions.python_choice import nearest_python, python_of_its_day
from envbuild.knowledge.catalog.search import known_package, known_packages
from envbuild.knowledge.compat.builds import CPU, TorchBuild, builds
from envbuild.knowledge.compat.cuda import nvcc_for
from envbuild.knowledge.compat.versions import admits, numbers, overlap
from envbuild.port.api_breaks.project import BreakingUse
from envbuild.solve.plan.advice import advice, obstacle
from envbuild.solve.plan.arm import why_not_on_arm
from envbuild.solve.plan.choice import (
    USUAL_PYTHON,
    BuildQuery,
    Choice,
    Pick,
    choose,
    choose_packages,
    is_for_cuda,
    known_builds,
    nearest,
    nvrtc_knows_gpu,
    serves,
)
from envbuild.solve.plan.requirements import dependencies_of, tied_to_torch
from envbuild.solve.recipe.dependencies import Dependency
from envbuild.solve.recipe.model import Recipe

ChannelBuilds: TypeAlias = tuple[TorchBuild, ...] | None
# Lists the builds of torch on the user's conda-forge channel, or returns None if it cannot.
AskChannel: TypeAlias = Callable[[BuildQuery, Pick], ChannelBuilds]


@dataclass(frozen=True)
class ChosenTorch:
    """The build of torch for a recipe, with its Python and the packages that follow it."""

    choice: Choice
    # It is not a version that the repository allows.
    has_moved: bool
    # What the channel answered, if it was asked.
    channel: ChannelBuilds
    observations: tuple[Observation, ...]


class _TorchRange(NamedTuple):
    """A specifier to try, and the use in the code that its upper bound protects."""

    specifier: str
    protects: BreakingUse | None


def choose_torch(
    needs: Needs,
    uses: list[BreakingUse],
    date: PaperDate | None,
    target: BuildQuery,
    *,
    cpu: bool | None,
    ask_channel: AskChannel | None = None,
) -> ChosenTorch:
    """Choose the build for the target's GPUs and driver. `cpu` is None if no target is known."""
    python, torch = needs.specifier("python"), needs.specifier("torch")
    packages = _packages_of(needs, target.platform)
    cuda = _cuda_for_target(needs.cuda, cpu=cpu)
    preferences = _Preferences(
        python,
        compiles=any(_compiles_with_nvcc(package) for package in packages.values()),
        authors_name_cuda=bool(cuda) and cuda == needs.cuda,
    )
    safe_python = _below_first_break(python, "python", uses, date)
    pins = _with_numpy_bounds(packages.values(), uses)
    query = replace(target, cuda=cuda, packages=tied_to_torch(packages))

    is_online = ask_channel is not None
    observations = []
    choice = None
    for specifier, protects in _torch_ranges(torch, uses, date):
        guessed_python = nearest_python(safe_python, python_of_its_day(specifier, pins, date))
        query = replace(query, torch=specifier, python=guessed_python, channel=None)
        choice = preferences.best_on(query, None)
        if choice and not choice.build.confirmed and ask_channel:
            query = replace(query, channel=ask_channel(query, partial(preferences.best_on, query)))
            choice = preferences.best_on(query, query.channel)
            if query.channel is None:  # it has warned, and would only wait again
                ask_channel = None
        if protects and choice and admits(f"<{protects.since}", choice.build.torch):
            observations.append(avoided(protects))
            break
    if choice is None:
        raise EnvbuildError("no build of torch serves this target", advice(query))
    needs_torch_index = choice.build.source == "pytorch" and preferences.authors_name_cuda
    if needs_torch_index and is_online and not torch_index_answers(choice):
        choice = (
            replace(preferences, authors_name_cuda=False).best_on(query, query.channel) or choice
        )

    observations += _report_moves(needs, replace(query, torch=torch), choice)
    has_moved = not admits(torch, choice.build.torch)
    if has_moved:
        choice = _with_releases_of_the_tables(choice)
    return ChosenTorch(choice, has_moved, query.channel, tuple(observations))


def _packages_of(needs: Needs, platform: Platform) -> dict[str, Dependency]:
    """Return the packages that a recipe with these needs would have, with the implied ones."""
    listed = {}
    for name, dependency in needs.dependencies.items():
        is_left_out = platform is Platform.AARCH64 and why_not_on_arm(dependency)
        if name not in ("python", "torch") and not is_left_out:
            listed[name] = (dependency,)
    return dict(dependencies_of(Recipe(dependencies=listed, platform=platform), USUAL_PYTHON))


def _cuda_for_target(asked: str | None, *, cpu: bool | None) -> str | None:
    """Return the CUDA to look for. The target decides between a CPU build and a CUDA build."""
    if cpu:
        return CPU
    if asked is None or (cpu is False and asked == CPU):
        return None
    return str(asked)


def _compiles_with_nvcc(package: Dependency) -> bool:
    known = known_package(package.name)
    return bool(package.origin or (known and known.from_source and known.cuda))


def _with_upper_bound(specifier: str, version: str) -> str:
    return f"<{version},{specifier}" if specifier else f"<{version}"


def _below_first_break(
    specifier: str, package: str, uses: list[BreakingUse], date: PaperDate | None
) -> str:
    breaks = list(avoidable_breaks(uses, package, specifier, date))
    return _with_upper_bound(specifier, breaks[0].since) if breaks else specifier


def _with_numpy_bounds(packages: Iterable[Dependency], uses: list[BreakingUse]) -> list[Dependency]:
    """Add the bounds that NumPy will get, because an old NumPy exists only for old Pythons."""
    pins = list(packages)
    asked = "".join(package.specifier for package in pins if package.name == "numpy")
    for use in avoidable_breaks(uses, "numpy", asked, None):
        pins.append(Dependency("numpy", Location("."), f"<{use.since}"))
    return pins


def _torch_ranges(
    torch: str, uses: list[BreakingUse], date: PaperDate | None
) -> Iterator[_TorchRange]:
    """Yield specifiers within the repository's own, from the safest to the widest."""
    too_new = first_torch_after(date) if date and date.is_from_history else None
    if too_new and overlap(torch, f"<{too_new}") and overlap(torch, f">={too_new}"):
        torch = _with_upper_bound(torch, too_new)
    for use in avoidable_breaks(uses, "torch", torch, date):
        yield _TorchRange(_with_upper_bound(torch, use.since), use)
    yield _TorchRange(torch, None)


@dataclass(frozen=True)
class _Preferences:
    """What decides among the builds that are near to a query."""

    # The repository's own specifier. A query's Python may be only a guess.
    python: str
    compiles: bool
    authors_name_cuda: bool

    def best_on(self, query: BuildQuery, channel: ChannelBuilds) -> Choice | None:
        """Choose among the builds of the tables and of this channel."""
        query = replace(query, channel=channel)
        choice = self._best(query)
        if self.authors_name_cuda and choice and not is_for_cuda(choice.build, query.cuda):
            # The repository's CUDA counts for more than a guess at its Python.
            unguessed = self._best(replace(query, python=nearest_python(self.python)))
            if unguessed and is_for_cuda(unguessed.build, query.cuda):
                return unguessed
        return choice

    def _best(self, query: BuildQuery) -> Choice | None:
        """Return what was asked for if it works, and else the nearest with no trouble ahead."""
        choice = nearest(query, usable=self._can_compile)
        if choice and self._is_as_asked(choice, query):
            return choice
        return nearest(query, usable=partial(self._is_trouble_free, query)) or choice

    def _can_compile(self, choice: Choice) -> bool:
        cuda = choice.build.cuda
        return not (self.compiles and cuda) or nvcc_for(cuda) is not None

    def _is_as_asked(self, choice: Choice, query: BuildQuery) -> bool:
        build = choice.build
        # PyTorch's own index is seldom mirrored, so it takes a named CUDA to justify it.
        if build.source == "pytorch" and not self.authors_name_cuda:
            return False
        has_python = overlap(self.python, f"=={choice.python}.*")
        return has_python and admits(query.torch, build.torch) and is_for_cuda(build, query.cuda)

    def _is_trouble_free(self, query: BuildQuery, choice: Choice) -> bool:
        build = choice.build
        if build.cuda and not all(nvrtc_knows_gpu(build.cuda, gpu) for gpu in query.gpus):
            return False
        return self._can_compile(choice) and build.source != "pytorch" and not choice.untested


def _with_releases_of_the_tables(choice: Choice) -> Choice:
    """Choose the extensions' releases again: an old one seldom compiles with a later torch."""
    specifiers = {}
    for name, version in versions_of(choice).items():
        specifiers[name] = "" if known_packages()[name].kind == "sdist" else f"=={version}"
    for name in choice.variants:
        specifiers[name] = ""
    return choose_packages(choice.build, choice.python, specifiers) or choice


def _report_moves(needs: Needs, query: BuildQuery, choice: Choice) -> Iterator[Observation]:
    """Report how the chosen torch, CUDA and Python differ from the repository's."""
    build, python = choice.build, needs.specifier("python")
    moves = []
    if not admits(query.torch, build.torch):
        moves.append(f"torch {_shown(query.torch)} to {build.torch}")
    if needs.cuda and not is_for_cuda(build, needs.cuda):
        if needs.cuda == query.cuda:
            moves.append(f"CUDA {needs.cuda} to {build.cuda}")
        elif build.cuda:
            yield changed("took a CUDA build of torch: the target is a GPU", needs.cuda.where)
        else:
            yield changed(f"left CUDA {needs.cuda} out: the target is a CPU", needs.cuda.where)
    if not overlap(python, f"=={choice.python}.*"):
        moves.append(f"Python {_shown(python)} to {choice.python}")
    if moves:
        pinned_python = nearest_python(python) if python.startswith("==") else None
        as_asked = replace(query, python=pinned_python, packages=dict.fromkeys(query.packages, ""))
        why = _why_not_as_asked(as_asked, choice)
        why += _package_that_drags(as_asked, choice)
        yield changed(f"moved {', '.join(moves)}: {why}", _line_that_asks(needs))


def _package_that_drags(query: BuildQuery, choice: Choice) -> str:
    """Name a package without which an earlier torch would serve the target, if there is one."""
    if admits(query.torch, choice.build.torch):
        return ""

    def is_on_usual_index(other: Choice) -> bool:
        return other.build.source != "pytorch"

    with_all = nearest(query, usable=is_on_usual_index)
    for name in query.packages:
        others = {other: "" for other in query.packages if other != name}
        without = nearest(replace(query, packages=others), usable=is_on_usual_index)
        if with_all and without and numbers(without.build.torch) < numbers(with_all.build.torch):
            return f"; without {name}, torch {without.build.torch} would do"
    return ""


def _shown(specifier: str) -> str:
    return specifier.removeprefix("==").removesuffix(".*")


def _line_that_asks(needs: Needs) -> Location:
    for name in ("torch", "python"):
        if name in needs.dependencies:
            return needs.dependencies[name].where
    return needs.cuda.where if needs.cuda else Location(".")


def _why_not_as_asked(query: BuildQuery, choice: Choice) -> str:
    """Say why the versions of the query were passed over for `choice`."""
    if query.platform is Platform.AARCH64 and choice.build.cuda:
        first = min((build.torch for build in builds(query.platform) if build.cuda), key=numbers)
        if not overlap(query.torch, f">={first}"):
            return f"for ARM, pip's index has no torch with CUDA before {first}"
    oldest = min((build.torch for build in builds(query.platform)), key=numbers)
    if query.gpus and not overlap(query.torch, f">={oldest}"):
        gpus = ", ".join(map(str, query.gpus))
        return f"envbuild has no torch before {oldest}, and this is the nearest set for {gpus}"

    cuda_builds = [build for build in known_builds(query) if build.cuda]
    of_that_torch = [build for build in cuda_builds if admits(query.torch, build.torch)]
    for gpu in query.gpus:
        if of_that_torch and not any(serves(build, (gpu,), None) for build in of_that_torch):
            return f"no build of that torch has machine code for {gpu}"

    asked = choose(query)
    if asked is None or not (asked.build.listed or asked.build.confirmed):
        return obstacle(query).cause
    build = asked.build
    unserved = [str(gpu) for gpu in query.gpus if build.reach(gpu.sm) != "machine code"]
    if unserved:
        return f"{build} has no machine code for {', '.join(unserved)}"
    if build.cuda and nvcc_for(build.cuda) is None:
        return f"no package of nvcc {build.cuda} is known"
    if query.driver and numbers(build.cuda or "") > numbers(choice.build.cuda or ""):
        return f"CUDA {build.cuda} is too new for driver {query.driver}"
    if build.source == "pytorch":
        return "that set is only on PyTorch's own index"
    return "with that torch, some of the packages are untested"
