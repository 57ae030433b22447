"""Find the built environment that a user names: by a recipe, an output, an image, or a path."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from pydantic import ValidationError

from envbuild.core.errors import InputError
from envbuild.core.events import warn
from envbuild.engine.protocol import Engine, LoadedImage
from envbuild.lock.io import parse_lock
from envbuild.lock.model import Lock, Source
from envbuild.lock.selection import select
from envbuild.pipeline import identity
from envbuild.pipeline.build import FAILED, Options, image_name
from envbuild.pipeline.identity import Identity
from envbuild.pipeline.request import Request
from envbuild.pipeline.steps.smoke import Built, BundleUnderTest, Prefix
from envbuild.ship.bundle.manifest import INSTALL, MANIFEST
from envbuild.ship.bundle.reading import open_bundle
from envbuild.ship.bundle.volumes import volume_path
from envbuild.solve.assets.pinning import as_on_disk
from envbuild.solve.plan.format2 import with_current_hashes
from envbuild.solve.plan.locks import plan_with_lock
from envbuild.solve.plan.planning import load_cell
from envbuild.solve.plan.sources import location, settings_key, with_settings
from envbuild.solve.recipe.loader import load_cells
from envbuild.source.packaging.job import Job
from envbuild.store.cache import Cache

_OUTPUT_NAME = re.compile(r"[a-z0-9][\w.-]{0,200}", re.ASCII)
# Docker answers anything else with an error of its own, and not with "no such image".
_IMAGE_NAME = re.compile(
    r"([\w.-]+(:\d+)?/)?[a-z0-9]+(([./]|_{1,2}|-+)[a-z0-9]+)*(:\w[\w.-]*)?(@sha256:[0-9a-f]{64})?",
    re.ASCII,
)


def on_disk(path: Path) -> Prefix | BundleUnderTest | None:
    if os.path.lexists(path / "bin/python"):
        return Prefix(path.absolute())
    if os.path.isfile(path / MANIFEST) and os.path.isfile(path / INSTALL):
        return BundleUnderTest(path)
    if os.path.isfile(path):
        return None if path.suffix.lower() in (".yaml", ".yml") else BundleUnderTest(path)
    split = path.suffix == ".tar" and os.path.isfile(volume_path(path, 1))
    return BundleUnderTest(path) if split else None


def _image(name: str, engine: Engine) -> LoadedImage | None:
    return engine.find(name) if len(name) < 256 and _IMAGE_NAME.fullmatch(name) else None


def _outputs(
    name: str, out: Path, engine: Engine
) -> Iterator[tuple[str, LoadedImage | BundleUnderTest]]:
    """Each output with its name for messages. Those that passed their checks come first."""
    for state, folder in (("latest", out), (FAILED, out / FAILED)):
        if image := _image(image_name(name, state), engine):
            yield image_name(name, state), image
        whole = folder / f"{name}.tar"
        if isinstance(bundle := on_disk(whole), BundleUnderTest):
            yield str(bundle.path), bundle
        # An older tar may lie beside newer volumes.
        if whole.is_file() and (first_volume := volume_path(whole, 1)).is_file():
            yield str(first_volume), BundleUnderTest(first_volume)


def _own_sources(request: Request) -> list[Job]:
    """The sources that exist on this machine. A bundle may have been copied without them."""
    plan = request.plan
    return [
        Job(
            with_settings(Source(name=one.name, kind="path"), one, plan.file.parent),
            path,
            plan.project,
        )
        for one in plan.sources
        if one.kind == "path" and (path := Path(location(plan, one))).exists()
    ]


def _file_in(bundle: BundleUnderTest, name: str) -> bytes:
    with open_bundle(bundle.path) as opened:
        file = opened.open(name)
        return file.read() if file else b""


def _pins(lock: Lock) -> list[object]:
    """List what decides the files that a lock installs."""
    sources = [(src.name, src.commit, src.download, src.sdist) for src in lock.sources]
    return [sources, [file.sha256 for file in (*lock.conda, *lock.wheels, *lock.apt)]]


def _difference_by_lock(request: Request, bundle: BundleUnderTest) -> str:
    """Compare the lock in a bundle with the recipe's, and return what differs, if anything."""
    plan, current = request.plan, request.planned.lock
    try:
        carried = parse_lock(_file_in(bundle, "lock.json"), "lock.json")
    except InputError:
        return "another recipe"
    carried = with_current_hashes(carried, plan.cell)
    if carried.recipe != plan.meaning:
        return "another recipe"
    local_names = [source.name for source in carried.sources if source.kind == "path"]
    if current and _pins(select(current, request.without, local_names)) != _pins(carried):
        return "another lock"
    return ""


def find_built(
    request: Request, engine: Engine, cache: Cache, *, to_test: bool
) -> LoadedImage | BundleUnderTest:
    """The output that was made from this recipe, its lock and its sources."""
    plan, out, planned = request.plan, request.options.out, request.planned
    recipe = (plan.meaning, settings_key(plan.cell))
    sources = _own_sources(request)
    lock = planned.lock and as_on_disk(planned.lock, plan.cell, cache)
    wanted = Identity.of(recipe, request.target, lock, sources)
    wanted = wanted if to_test else wanted.model_copy(update={"smoke": None})
    others = []
    for shown, built in _outputs(request.name, out, engine):
        if isinstance(built, BundleUnderTest) and request.options.engine == "docker":
            continue
        stored = (
            _file_in(built, identity.FILE)
            if isinstance(built, BundleUnderTest)
            else built.labels.get(identity.LABEL)
        )
        has_identity = True
        try:
            difference = wanted.difference(Identity.model_validate_json(stored or ""))
        except ValidationError:
            if not isinstance(built, BundleUnderTest):
                others.append(f"{shown} does not say what it was made from")
                continue
            has_identity, difference = False, _difference_by_lock(request, built)
        difference = difference or ("another lock" if planned.stored and planned.stale else "")
        if not difference:
            if shown == image_name(request.name, FAILED) or Path(shown).parent == out / FAILED:
                warn(f"this is {shown}, which failed its checks")
            if not has_identity:
                warn(
                    f"an earlier envbuild made {shown}, so only its lock was checked. If `env` or "
                    f"a package's source has changed since, run `{request.command()}`."
                )
            return built
        others.append(f"{shown} was made from {difference}")
    image, bundle = image_name(request.name), out / f"{request.name}.tar"
    absent = f"there is neither an image {image} nor a bundle {bundle}"
    fix = f"Run `{request.command()}` first, or give the --without and --out that it had."
    raise InputError(
        f"{request.name} is not built: {'; '.join(others) or absent}", fix + _at_hand(out)
    )


def _at_hand(out: Path) -> str:
    built = sorted({path.name.split(".tar")[0] for path in out.glob("[!.]*.tar*")})
    return f" {out} has: {', '.join(built)}." if built else ""


def find_named(name: str, out: Path, engine: Engine, cache: Cache) -> tuple[Built, Path | None]:
    """Return the environment and its checkout. A recipe's name matches only its own outputs."""
    try:
        load_cells(name)
    except InputError as error:
        outputs = _outputs(name, out, engine) if _OUTPUT_NAME.fullmatch(name.lower()) else iter(())
        if built := next((one for _, one in outputs), None) or _image(name, engine):
            return built, None
        if error.where:  # it is a recipe, with a fault of its own
            raise
        no_image = "Docker has no such image" if engine.holds_images else "Docker does not answer"
        cause = f"{error.cause}; nor is it a bundle or a folder with bin/python, and {no_image}"
        raise InputError(cause, error.fix + _at_hand(out)) from None
    request = Request(plan_with_lock(load_cell(name)), name, Options(out))
    return find_built(request, engine, cache, to_test=True), request.plan.project
