"""`envbuild smoke`: test again what is built already."""

import os
from pathlib import Path

from envbuild.core.errors import InputError, Location
from envbuild.core.events import note, step, warn
from envbuild.core.report import Check
from envbuild.engine.choice import choose_engine
from envbuild.knowledge.catalog.search import known_packages, library_checks
from envbuild.pipeline.find_built import find_named, on_disk
from envbuild.pipeline.steps.smoke import Built, BundleUnderTest, Prefix, SmokeTest
from envbuild.store.cache import open_cache
from envbuild.verify.smoke.files import probe_files


def probe_for_any() -> dict[str, bytes]:
    """A probe for any environment. It tests whichever libraries of the catalog it finds."""
    compiled = (one for one in known_packages().values() if one.kind != "index" and one.modules)
    # A wheel from elsewhere may rightly lack the compiled part that envbuild's own build has.
    entries = list(compiled)
    return probe_files(
        imports={},
        cuda=None,
        commands=(),
        checks=library_checks(),
        if_present={one.name: one.modules[: 1 if one.variants else None] for one in entries},
        gpu_modules=[module for entry in entries for module in entry.gpu_modules],
    )


def smoke_target(
    target: str, *, out: Path = Path("dist"), require_gpu: bool = False, project: Path | None = None
) -> tuple[Check, ...]:
    """A failed check is returned, not raised.

    The log is kept only if a check failed. `project` overrides the recipe's.
    """
    if project and not project.is_dir():
        fix = "Give --project the root of the checkout."
        raise InputError("this is not a folder", fix, Location(str(project)))
    with open_cache() as cache, cache.scratch("smoke") as scratch:
        built: Built | None = on_disk(Path(os.path.expanduser(target))) if target else None
        named = None
        if built is None:
            built, named = find_named(target, out, choose_engine(None, scratch)[0], cache)
        log = cache.folder("logs") / f"smoke-{cache.staging.name}.log"
        if named and not project and not named.is_dir():
            warn(f"the project is not tested: there is no folder {named}. Give --project DIR.")
            named = None
        project = project.resolve() if project else named
        test = SmokeTest(scratch, log, require_gpu, project=project, other_probe=probe_for_any)
        shown = (
            built.path if isinstance(built, BundleUnderTest | Prefix) else f"the image of {target}"
        )
        with step(f"smoke test of {shown}"):
            checks = test.run(built)
    if any(check.status == "failed" for check in checks):
        note(f"the log is {log}")
    else:
        log.unlink(missing_ok=True)
    return checks
