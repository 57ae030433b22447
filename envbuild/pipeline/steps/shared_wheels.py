"""Take a build's wheels from the stores, and push them to one."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from envbuild.core.errors import InputError, Location
from envbuild.core.events import note, step, warn
from envbuild.pipeline.build import Build, image_name

if TYPE_CHECKING:
    from envbuild.ship.wheel_stores.protocol import WritableStore
    from envbuild.ship.wheel_stores.taking import Taken

# Every `make` loads this module. Most use no store, so the imports are where they are needed.

STORES = "ENVBUILD_WHEEL_STORES"


def take_from_stores(build: Build, keys: Mapping[str, str], folder: Path) -> "dict[str, Taken]":
    """Download the signed wheels that have these keys into `folder`. Both go by package."""
    written = os.environ.get(STORES, "").split()
    secret = built_with_secrets(build)
    wanted = {package: key for package, key in keys.items() if package not in secret}
    # The rebuild check would compare a store's wheel with itself.
    if not written or not wanted or build.options.rebuild_check:
        return {}
    from envbuild.ship.wheel_stores.addresses import parse_address
    from envbuild.ship.wheel_stores.taking import take_wheels

    try:
        stores = [parse_address(text) for text in written]
    except InputError as error:
        raise InputError(error.cause, error.fix, Location(STORES)) from None
    if build.downloader.offline:
        stores = [store for store in stores if not store.needs_network]
    with step("ask the wheel stores"):
        return take_wheels(wanted, stores, build.cache, folder)


def built_with_secrets(build: Build) -> set[str]:
    """Return the packages whose build has a secret, or is given the wheel of one that has.

    No store hears of those. A wheel may hold a secret in some other form, and its key is a hash
    against which guesses could be tried.
    """
    secret = {job.name for job in build.jobs if job.secret_values}
    while True:
        dependents = {job.name for job in build.jobs if secret & set(job.source.build_after)}
        if dependents <= secret:
            return secret
        secret |= dependents


@contextmanager
def pushing_wheels(build: Build) -> Iterator[Callable[[], None]]:
    """Check the store of --push-wheels, and yield the function that pushes the build's wheels.

    A wrong password shows here, before anything is built. With no store, the function does nothing.
    """
    if build.options.push_wheels is None:
        yield lambda: None
        return
    from envbuild.ship.wheel_stores.addresses import open_to_write, parse_address

    address = parse_address(build.options.push_wheels)
    with open_to_write(address, build.cache) as store:
        yield partial(_push_all, build, store, address.name)


def _push_all(build: Build, store: "WritableStore", store_name: str) -> None:
    """Sign and push each compiled wheel that other machines may use."""
    from envbuild.build.wheels.build import KIND
    from envbuild.build.wheels.notes import is_for_one_processor
    from envbuild.pipeline.steps.compile import cached_wheel, wheel_keys
    from envbuild.pipeline.steps.environment import make_environment
    from envbuild.ship.wheel_stores.statement import WheelStatement, sign_statement

    assert build.options.sign_key
    keys = wheel_keys(build)
    if not keys:
        note(f"{build.name} compiles nothing, so there is no wheel to push")
        return
    # A build stays up to date when its wheels are pruned from the cache.
    if not all(build.cache.reserve(KIND, key) for key in keys.values()):
        make_environment(build)
        build.engine.remove(image_name(build.name, "draft"))

    secret = built_with_secrets(build)
    with step("push wheels"):
        for package, key in keys.items():
            wheel = cached_wheel(build.cache, key)
            if package in secret:
                warn(f"{package} is not pushed, because a secret went into its build")
            elif is_for_one_processor(wheel):
                warn(f"{package} is not pushed: -march=native ties it to this machine's processor")
            else:
                statement = WheelStatement.of(key, wheel)
                signed = sign_statement(statement, build.options.sign_key)
                was_missing = store.put(statement, signed, wheel)
                note(f"{wheel.name} is {'now' if was_missing else 'already'} in {store_name}")
