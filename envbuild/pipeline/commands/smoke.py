"""`envbuild smoke`: test again what is built already."""

import os
from pathlib import Path

from envbuild.build.install.emulator import open_emulator
from envbuild.core.errors import InputError, Location
from envbuild.core.events import note, step, warn
from envbuild.core.report import Check
from envbuild.engine.choice import choose_engine
from envbuild.knowledge.catalog.search import known_packages, library_checks
from envbuild.pipeline.find_built import carried_lock, find_named, on_disk
from envbuild.pipeline.steps.rehearsal import Rehearsal
from envbuild.pipeline.steps.smoke import Built, BundleUnderTest, Prefix, SmokeTest
from envbuild.ship.bundle.verify import require_allowed_signer
from envbuild.store.cache import open_cache
from envbuild.store.downloads import Downloader
from envbuild.verify.rehearsal.results import is_rehearsal
from envbuild.verify.smoke.files import probe_files


def smoke_target(
    target: str,
    *,
    out: Path = Path("dist"),
    require_gpu: bool = False,
    project: Path | None = None,
    rehearsal: Rehearsal | None = None,
) -> tuple[Check, ...]:
    """Test what `target` names, and return the checks. A failed one is returned, not raised.

    The log is kept only after a failure or a rehearsal. `project` overrides the recipe's.
    """
    if project and not project.is_dir():
        fix = "Give --project the root of the checkout."
        raise InputError("this is not a folder", fix, Location(str(project)))
    with open_cache() as cache, cache.scratch("smoke") as scratch:
        built: Built | None = on_disk(Path(os.path.expanduser(target))) if target else None
        if isinstance(built, BundleUnderTest):
            require_allowed_signer(built.path)
        recipe_project = None
        if built is None:
            engine, _ = choose_engine(None, scratch)
            built, recipe_project = find_named(target, out, engine, cache)
        project = _choose_project(project, recipe_project)
        rehearsal = rehearsal or Rehearsal()
        if rehearsal.commands and not project:
            raise InputError(
                "a rehearsal runs in a project, and there is none", "Give --project DIR."
            )
        log = cache.folder("logs") / f"smoke-{cache.staging.name}.log"
        lock = carried_lock(built)
        test = SmokeTest(
            scratch,
            log,
            require_gpu,
            project=project,
            other_probe=probe_for_any,
            rehearsal=rehearsal,
            emulator=open_emulator(lock, Downloader(cache)) if lock else None,
        )
        label = f"the image of {target}"
        if isinstance(built, BundleUnderTest | Prefix):
            label = str(built.path)
        with step(f"smoke test of {label}"):
            checks = test.run(built)
    if any(check.status == "failed" or is_rehearsal(check) for check in checks):
        note(f"the log is {log}")
    else:
        log.unlink(missing_ok=True)
    return checks


def _choose_project(given: Path | None, in_recipe: Path | None) -> Path | None:
    """Return the checkout to test: that of --project, else the recipe's if this machine has it."""
    if given:
        return given.resolve()
    if in_recipe and not in_recipe.is_dir():
        warn(f"the project is not tested: there is no folder {in_recipe}. Give --project DIR.")
        return None
    return in_recipe


def probe_for_any() -> dict[str, bytes]:
    """Return a probe for any environment. It tests whichever libraries of the catalog it finds."""
    modules_by_package = {}
    gpu_modules: list[str] = []
    for entry in known_packages().values():
        if entry.kind == "index" or not entry.modules:
            continue
        # A wheel from elsewhere may rightly lack the compiled part that envbuild's own build has.
        modules_by_package[entry.name] = entry.modules[:1] if entry.variants else entry.modules
        gpu_modules += entry.gpu_modules
    return probe_files(
        imports={},
        cuda=None,
        commands=(),
        checks=library_checks(),
        if_present=modules_by_package,
        gpu_modules=gpu_modules,
    )
