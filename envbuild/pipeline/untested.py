"""Make an environment for `run`, with no audit and no smoke test.

The result has a tag and a folder of its own, and no report. Only `run` looks there, so nothing
ships it, and the tested image and bundle stay as they are.
"""

import os
from dataclasses import replace

from envbuild.core.errors import InputError
from envbuild.core.events import note, step
from envbuild.core.platform import this_platform
from envbuild.engine.protocol import Engine, LoadedImage
from envbuild.pipeline.build import Packing, image_name
from envbuild.pipeline.find_built import NotBuilt, find_built
from envbuild.pipeline.mounted import without_environment
from envbuild.pipeline.request import Request
from envbuild.pipeline.steps.outputs import UNTESTED, draft_folder, untested_bundle
from envbuild.pipeline.steps.preload import PRELOADED, wait_for_preloading
from envbuild.pipeline.steps.smoke import BundleUnderTest
from envbuild.solve.plan.locks import plan_with_lock
from envbuild.solve.plan.planning import load_cell
from envbuild.store.cache import Cache

# An import inside a function is there because it takes longer than a whole `run` otherwise does.


def find_or_make(
    request: Request, engine: Engine, cache: Cache
) -> tuple[Request, LoadedImage | BundleUnderTest]:
    """Return the request with its current lock, and its environment, which is made if need be."""
    if request.plan.platform is not this_platform():
        cause = f"{request.name} is for {request.plan.platform.label}, and this machine is not"
        fix = "Run it on such a machine. Here, `envbuild smoke RECIPE -- COMMAND` emulates ARM."
        raise InputError(cause, fix)
    try:
        return request, find_built(request, engine, cache, to_test=False)
    except NotBuilt as missing:
        if missing.reason:
            note(f"{missing.reason}, so it is brought up to date")
        else:
            note(
                f"{request.name} is not built, so it is made now. If you have built it with "
                "--without or --out, stop this and repeat them."
            )
        as_image = engine.holds_images and not missing.is_bundle
    from envbuild.pipeline.steps.debian import renewing_debian

    options = replace(request.options, packing=None if as_image else Packing(), image=as_image)
    renewing_debian(_make_untested, replace(request, options=options))
    request = replace(request, planned=plan_with_lock(load_cell(request.argument)))
    return request, find_built(request, engine, cache, to_test=False)


def _make_untested(request: Request) -> None:
    """Lock, compile, and write the bundle if the request has one, or else a small image."""
    from envbuild.pipeline.commands.make import open_environment
    from envbuild.pipeline.steps.bundle import pack
    from envbuild.pipeline.steps.layers import make_layers

    with open_environment(request, preloads_system=True) as (build, environment):
        if build.options.packing:
            with draft_folder(build) as draft:
                (bundle,) = pack(build, environment, draft)
                target = untested_bundle(build.options.out, build.name)
                target.parent.mkdir(exist_ok=True)
                os.replace(bundle.path, target)
            return
        image = make_layers(build, environment, to_ship=False)
        with step("image"):
            system = without_environment(image, build.cache)
            wait_for_preloading(build)
            build.engine.load(replace(system, tag=image_name(build.name, UNTESTED)))
        build.engine.remove(image_name(build.name, PRELOADED))
