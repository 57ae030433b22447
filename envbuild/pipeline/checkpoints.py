"""The places where a build stops early, if the recipe is to be amended or cannot pass."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from envbuild.build.install.environment import Environment
from envbuild.core.errors import EnvbuildError, Location
from envbuild.core.events import note, step, warn
from envbuild.core.report import Check, Finding
from envbuild.init.recipe_file import RecipeFile
from envbuild.init.repair.diagnoses import Diagnosis, MissingModule, MissingModules
from envbuild.pipeline.build import Build
from envbuild.pipeline.diagnosing import (
    diagnose_requirements,
    diagnose_search_path,
    modules_missed_by,
)
from envbuild.pipeline.repair import Amendable, RepairLoop
from envbuild.pipeline.steps.environment import Uncompiled
from envbuild.pipeline.steps.trial import (
    TrialEnvironment,
    has_room,
    names_still_to_come,
    open_trial,
)
from envbuild.pipeline.steps.up_to_date import Made
from envbuild.ship.image.layers import LayerMaker
from envbuild.verify.smoke.results import missing_modules, missing_uses, modules_in_tracebacks


@dataclass
class Checkpoints:
    """These are the checks that the attempts of one `make` make on their way."""

    recipe: Path
    # None under --locked and --offline.
    loop: RepairLoop[Made] | None
    # Whether an earlier build or trial has shown the recipe to be about right.
    has_passed_before: bool

    def before_compiling(self, uncompiled: Uncompiled) -> None:
        """Try the project's imports, and stop if a module is missing that no compile will give."""
        build, project = uncompiled.build, uncompiled.build.target.project
        if project is None or not self._is_trial_worth_while(uncompiled):
            return
        if not has_room(uncompiled):
            note("the disk has no room to try the imports before the build")
            return
        with ExitStack() as stack:
            with step("try the imports"):
                environment = stack.enter_context(open_trial(uncompiled, project))
                checks = environment.run_probe()
            missing = _certainly_missing(checks, build)
            diagnoses: list[Diagnosis] = [MissingModules(missing)] if missing else []
            if not build.jobs:  # a package that is still to be built may put a folder on the path
                diagnoses += diagnose_search_path(checks)
            self._stop_if_amendable(diagnoses)
            self._bound_packages(environment, checks)
        self.has_passed_before = True

        needed_by_scripts = set()
        for check in checks:
            needed_by_scripts.update(missing_modules(check))
        required = [module for module in missing if module.name in needed_by_scripts]
        if required:
            raise self._missing_modules_error(required)

    def after_compiling(self, findings: Sequence[Finding]) -> None:
        """Stop before the outputs are written, if a built wheel's requirement is to be added."""
        self._stop_if_amendable(diagnose_requirements(findings))

    def after_testing(
        self, build: Build, environment: Environment, checks: Sequence[Check]
    ) -> None:
        """Try other releases for an import that the first trial could not follow to its end.

        That trial lacked the built packages, and so stopped at the first of them.
        """
        project = build.target.project
        if not (project and environment.built and self.loop and modules_in_tracebacks(checks)):
            return
        layers = LayerMaker(
            build.cache, environment.lock, environment.paths, environment.micromamba
        )
        uncompiled = Uncompiled(build, layers, will_compile=False)
        if not (_can_run_trial(build) and has_room(uncompiled)):
            return
        with open_trial(uncompiled, project, environment.built) as trial:
            with step("try the imports"):
                in_trial = trial.run_probe()
            self._bound_packages(trial, in_trial)

    def _bound_packages(self, environment: TrialEnvironment, checks: Sequence[Check]) -> None:
        """Stop if a package is to be bounded. The owner of an edited recipe is told the bound."""
        loop = self.loop
        if loop is None or not (missing_uses(checks) or modules_in_tracebacks(checks)):
            return
        from envbuild.pipeline import other_releases

        def has_remedy(found: Sequence[Diagnosis]) -> bool:
            return loop.can_amend(found) or bool(loop.advice(found))

        diagnoses = other_releases.diagnose_later_dependencies(environment, checks, has_remedy)
        self._stop_if_amendable(diagnoses)
        self._stop_if_amendable(
            other_releases.diagnose_outdated_pins(environment, checks, has_remedy)
        )
        diagnoses += other_releases.diagnose_removed_names(environment, checks, has_remedy)
        self._stop_if_amendable(diagnoses)
        for line in loop.advice(diagnoses):
            warn(line)

    def _is_trial_worth_while(self, uncompiled: Uncompiled) -> bool:
        """Return whether the trial may save a compile, or the outputs of a first guess."""
        if not _can_run_trial(uncompiled.build):
            return False
        is_first_guess = not self.has_passed_before and RecipeFile.read(self.recipe).is_unedited()
        return uncompiled.will_compile or (is_first_guess and self.loop is not None)

    def _stop_if_amendable(self, diagnoses: Sequence[Diagnosis]) -> None:
        if diagnoses and self.loop and self.loop.can_amend(diagnoses):
            raise Amendable(diagnoses)

    def _missing_modules_error(self, modules: Sequence[MissingModule]) -> EnvbuildError:
        """Return the error for the modules that a main script needs, with a line for each."""
        causes, fixes = [], []
        for module in modules:
            causes.append(f"{module.needed_by} needs the module {module.name}")
            advice = self.loop.advice([MissingModules((module,))]) if self.loop else []
            fixes += advice or [_advice_for_unknown(module.name, self.recipe)]
        cause = "a main script cannot be imported, so nothing was built:"
        return EnvbuildError(
            "\n  ".join([cause, *causes]), "\n  ".join(fixes), Location(str(self.recipe))
        )


def _can_run_trial(build: Build) -> bool:
    """Return whether this machine can run the environment's Python, and confine it."""
    emulator = build.emulator
    return build.runner.may_run_foreign_code() and (not emulator or emulator.starts_any_program)


def _advice_for_unknown(module: str, recipe: Path) -> str:
    if "." in module:
        return f"In {recipe.name}, pin a release that has {module}, or try --port."
    name = canonicalize_name(module)
    return (
        f"In {recipe.name}, add `- {name}` under `pip:` if that is the package that the authors "
        f"mean, or its source under `packages:`. To build without it, pass --without {name}."
    )


def _certainly_missing(checks: Sequence[Check], build: Build) -> tuple[MissingModule, ...]:
    """Return the modules that the trial missed, but for those that are still to be built."""
    missed = modules_missed_by(checks)
    to_come = names_still_to_come(build) if missed else set()
    missing = []
    for module in missed:
        parts = module.name.split(".")
        if parts[0] not in to_come and parts[-1] not in to_come:
            missing.append(module)
    return tuple(missing)
