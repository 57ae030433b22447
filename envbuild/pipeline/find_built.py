"""Find the built environment that a user names: by a recipe, an output, an image, or a path."""

import os
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from envbuild.core.errors import InputError
from envbuild.core.events import note, warn
from envbuild.core.platform import this_platform
from envbuild.engine.protocol import Engine, LoadedImage
from envbuild.lock.io import parse_lock, read_lock
from envbuild.lock.model import Lock, Source
from envbuild.lock.selection import select
from envbuild.pipeline.build import FAILED, Options, image_name
from envbuild.pipeline.identity import IDENTITY_FILE, IDENTITY_LABEL, Identity
from envbuild.pipeline.mounted import reserve_environment
from envbuild.pipeline.request import Request
from envbuild.pipeline.steps.outputs import UNTESTED, untested_bundle
from envbuild.pipeline.steps.smoke import Built, BundleUnderTest, Prefix
from envbuild.ship.bundle.activate import RECORDS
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


class _Candidate(NamedTuple):
    """An image or a bundle that bears a recipe's name."""

    built: LoadedImage | BundleUnderTest
    # Its tag or its path, for messages.
    label: str
    # "latest", FAILED or UNTESTED.
    state: str


class NotBuilt(InputError):
    """This error means that no output was made from a recipe's present files."""

    # What the likeliest output was made from, or "" if there is none. And whether it is a bundle.
    reason = ""
    is_bundle = False


def on_disk(path: Path) -> Prefix | BundleUnderTest | None:
    """Return the installed environment or the bundle at a path, if that is what lies there."""
    # A bundle comes first, so that a stray bin/python in it is not run.
    if os.path.isfile(path / MANIFEST) and os.path.isfile(path / INSTALL):
        return BundleUnderTest(path)
    if os.path.lexists(path / "bin/python"):
        return Prefix(path.absolute())
    if os.path.isfile(path):
        is_recipe = path.suffix.lower() in (".yaml", ".yml")
        return None if is_recipe else BundleUnderTest(path)
    is_split = path.suffix == ".tar" and os.path.isfile(volume_path(path, 1))
    return BundleUnderTest(path) if is_split else None


def find_named(name: str, out: Path, engine: Engine, cache: Cache) -> tuple[Built, Path | None]:
    """Return the environment and its checkout. A recipe's name matches only its own outputs."""
    try:
        load_cells(name)
    except InputError as error:
        built = _find_without_recipe(name, out, engine)
        if built:
            return built, None
        if error.where:  # it is a recipe, with a fault of its own
            raise
        no_image = "Docker has no such image" if engine.holds_images else "Docker does not answer"
        cause = f"{error.cause}; nor is it a bundle or a folder with bin/python, and {no_image}"
        raise InputError(cause, error.fix + _list_of_bundles(out)) from None
    request = Request(plan_with_lock(load_cell(name)), name, Options(out))
    return find_built(request, engine, cache, to_test=True), request.plan.project


def find_built(
    request: Request, engine: Engine, cache: Cache, *, to_test: bool
) -> LoadedImage | BundleUnderTest:
    """Return the output that was made from this recipe, its lock and its sources.

    If it is `to_test`, the recipe's smoke commands must match too, and an untested output that
    `run` made does not count.
    """
    out = request.options.out
    wanted = _wanted_identity(request, cache, to_test=to_test)
    objections: list[str] = []
    outdated: list[LoadedImage | BundleUnderTest] = []
    candidates = _candidates(request.name, out, engine)
    if not to_test:
        candidates = chain(candidates, _untested(request.name, out, engine))
    for candidate in candidates:
        is_bundle = isinstance(candidate.built, BundleUnderTest)
        if is_bundle and request.options.engine == "docker":
            continue
        # One `run --engine host` must not take later commands out of their container.
        was_made_without_image = bool(outdated) and isinstance(outdated[0], BundleUnderTest)
        is_stopgap = is_bundle and candidate.state == UNTESTED
        if is_stopgap and engine.holds_images and not was_made_without_image:
            continue
        if not is_bundle and request.plan.platform is not this_platform():
            continue  # only a bundle can be emulated
        identity = _carried_identity(candidate.built)
        objection = _objection_to(candidate, identity, wanted, request)
        if not objection and _lost_its_environment(candidate, cache):
            objection = f"the cache no longer has the whole environment of {candidate.label}"
        if objection:
            objections.append(objection)
            outdated.append(candidate.built)
            continue
        if candidate.state == UNTESTED:
            note(f"this build is untested; `{request.command()}` tests it and writes the outputs")
        if candidate.state == FAILED:
            warn(f"this is {candidate.label}, which failed its checks")
        if identity is None:
            warn(
                f"an earlier envbuild made {candidate.label}, so only its lock was checked. If "
                f"`env` or a package's source has changed since, run `{request.command()}`."
            )
        return candidate.built

    if not objections:
        bundle = out / f"{request.name}.tar"
        objections = [f"there is neither an image {image_name(request.name)} nor a bundle {bundle}"]
    cause = f"{request.name} is not built: {'; '.join(objections)}"
    fix = f"Run `{request.command()}` first, or give the --without and --out that it had."
    error = NotBuilt(cause, fix + _list_of_bundles(out))
    if outdated:
        error.reason, error.is_bundle = objections[0], isinstance(outdated[0], BundleUnderTest)
    raise error


def _lost_its_environment(candidate: _Candidate, cache: Cache) -> bool:
    built = candidate.built
    return not isinstance(built, BundleUnderTest) and not reserve_environment(built.labels, cache)


def _untested(name: str, out: Path, engine: Engine) -> Iterator[_Candidate]:
    """Yield the image and the bundle that `run` has made by itself."""
    tag, bundle = image_name(name, UNTESTED), untested_bundle(out, name)
    if image := _find_image(tag, engine):
        yield _Candidate(image, tag, UNTESTED)
    if os.path.isfile(bundle):
        yield _Candidate(BundleUnderTest(bundle), str(bundle), UNTESTED)


def _find_without_recipe(name: str, out: Path, engine: Engine) -> Built | None:
    """Find an output of this name, whatever it was made from, or else any image of this name."""
    if _OUTPUT_NAME.fullmatch(name.lower()):
        for candidate in _candidates(name, out, engine):
            if isinstance(candidate.built, BundleUnderTest):  # nothing shows that it was made here
                from envbuild.ship.bundle.verify import require_allowed_signer

                require_allowed_signer(candidate.built.path)
            return candidate.built
    return _find_image(name, engine)


def _find_image(name: str, engine: Engine) -> LoadedImage | None:
    is_valid = len(name) < 256 and _IMAGE_NAME.fullmatch(name)
    return engine.find(name) if is_valid else None


def _candidates(name: str, out: Path, engine: Engine) -> Iterator[_Candidate]:
    """Yield the outputs that have this name. Those that passed their checks come first."""
    for state, folder in (("latest", out), (FAILED, out / FAILED)):
        tag = image_name(name, state)
        image = _find_image(tag, engine)
        if image:
            yield _Candidate(image, tag, state)
        whole = folder / f"{name}.tar"
        bundle = on_disk(whole)
        if isinstance(bundle, BundleUnderTest):
            yield _Candidate(bundle, str(whole), state)
        # An older tar may lie beside newer volumes.
        first_volume = volume_path(whole, 1)
        if whole.is_file() and first_volume.is_file():
            yield _Candidate(BundleUnderTest(first_volume), str(first_volume), state)


def _list_of_bundles(out: Path) -> str:
    """Return a sentence that names the bundles in a folder, or "" if it has none."""
    names = sorted({path.name.split(".tar")[0] for path in out.glob("[!.]*.tar*")})
    return f" {out} has: {', '.join(names)}." if names else ""


def _wanted_identity(request: Request, cache: Cache, *, to_test: bool) -> Identity:
    """Return the identity that a build of this request would have, as far as it can be known."""
    plan, lock = request.plan, request.planned.lock
    recipe_hashes = (plan.meaning, settings_key(plan.cell))
    sources = _sources_on_disk(request)
    if lock:
        lock = as_on_disk(lock, plan.cell, cache)
    wanted = Identity.of(recipe_hashes, request.target, lock, sources)
    return wanted if to_test else wanted.model_copy(update={"smoke": None})


def _sources_on_disk(request: Request) -> list[Job]:
    """List the sources that exist on this machine. A bundle may have been copied without them."""
    plan = request.plan
    jobs = []
    for wanted in plan.sources:
        if wanted.kind != "path":
            continue
        path = Path(location(plan, wanted))
        if path.exists():
            source = with_settings(Source(name=wanted.name, kind="path"), wanted, plan.file.parent)
            jobs.append(Job(source, path, plan.project))
    return jobs


def _carried_identity(built: LoadedImage | BundleUnderTest) -> Identity | None:
    """Read what an output says it was made from. Those of the first release do not say."""
    if isinstance(built, BundleUnderTest):
        stored: str | bytes = _read_from_bundle(built, IDENTITY_FILE)
    else:
        stored = built.labels.get(IDENTITY_LABEL, "")
    try:
        return Identity.model_validate_json(stored)
    except ValidationError:
        return None


def carried_lock(built: Built) -> Lock | None:
    """Read the lock in a bundle or an installed one. Other environments have none."""
    try:
        if isinstance(built, BundleUnderTest):
            return parse_lock(_read_from_bundle(built, "lock.json"), "lock.json")
        if isinstance(built, Prefix):
            return read_lock(built.path / RECORDS / "lock.json")
    except (InputError, OSError):
        pass
    return None


def _read_from_bundle(bundle: BundleUnderTest, name: str) -> bytes:
    with open_bundle(bundle.path) as opened:
        file = opened.open(name)
        return file.read() if file else b""


def _objection_to(
    candidate: _Candidate, identity: Identity | None, wanted: Identity, request: Request
) -> str:
    """Say why an output is not the request's, or return "" if it is."""
    if identity:
        difference = wanted.difference(identity)
    elif isinstance(candidate.built, BundleUnderTest):
        # Unlike an image, a bundle may have been carried to where it cannot be made again.
        difference = _difference_by_lock(request, candidate.built)
    else:
        return f"{candidate.label} does not say what it was made from"
    if not difference and request.planned.stored and request.planned.stale:
        difference = "another lock"
    return f"{candidate.label} was made from {difference}" if difference else ""


def _difference_by_lock(request: Request, bundle: BundleUnderTest) -> str:
    """Compare the lock in a bundle with the recipe's, and return what differs, if anything."""
    plan, current = request.plan, request.planned.lock
    carried = carried_lock(bundle)
    if carried is None:
        return "another recipe"
    carried = with_current_hashes(carried, plan.cell)
    if carried.recipe != plan.meaning:
        return "another recipe"
    local_names = [source.name for source in carried.sources if source.kind == "path"]
    if current and _pins(select(current, request.without, local_names)) != _pins(carried):
        return "another lock"
    return ""


def _pins(lock: Lock) -> list[object]:
    """List what decides the files that a lock installs."""
    pins: list[object] = [file.sha256 for file in (*lock.conda, *lock.wheels, *lock.apt)]
    for source in lock.sources:
        pins.append((source.name, source.commit, source.download, source.sdist))
    return pins
