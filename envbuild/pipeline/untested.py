"""Bring an environment up to date for `run`, with no audit and no smoke test.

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
from envbuild.pipeline.find_built import Outdated, find_built
from envbuild.pipeline.request import Request
from envbuild.pipeline.steps.outputs import UNTESTED, draft_folder, untested_bundle
from envbuild.pipeline.steps.smoke import BundleUnderTest
from envbuild.solve.plan.locks import plan_with_lock
from envbuild.solve.plan.planning import load_cell
from envbuild.store.cache import Cache

# An import inside a function is there because it takes longer than a whole `run` otherwise does.


def find_or_make(
    request: Request, engine: Engine, cache: Cache
) -> tuple[Request, LoadedImage | BundleUnderTest]:
    """Return the request with its current lock, and its environment, made anew if it is outdated.

    A recipe that was never built is refused: the user may only have forgotten --out or --without.
    """
    if request.plan.platform is not this_platform():
        cause = f"{request.name} is for {request.plan.platform.label}, and this machine is not"
        fix = "Run it on such a machine. Here, `envbuild smoke RECIPE -- COMMAND` emulates ARM."
        raise InputError(cause, fix)
    try:
        return request, find_built(request, engine, cache, to_test=False)
    except Outdated as outdated:
        note(f"{outdated.reason}, so it is brought up to date")
        as_image = outdated.is_image
    from envbuild.pipeline.steps.debian import renewing_debian

    options = replace(request.options, packing=None if as_image else Packing())
    renewing_debian(_make_untested, replace(request, options=options))
    request = replace(request, planned=plan_with_lock(load_cell(request.argument)))
    return request, find_built(request, engine, cache, to_test=False)


def _make_untested(request: Request) -> None:
    """Lock, compile, and write the bundle if the request has one, or else load the image."""
    from envbuild.pipeline.commands.make import open_environment
    from envbuild.pipeline.steps.bundle import pack
    from envbuild.pipeline.steps.layers import make_layers

    with open_environment(request) as (build, environment):
        if build.options.packing:
            with draft_folder(build) as draft:
                (bundle,) = pack(build, environment, draft)
                target = untested_bundle(build.options.out, build.name)
                target.parent.mkdir(exist_ok=True)
                os.replace(bundle.path, target)
            return
        image = replace(make_layers(build, environment), tag=image_name(build.name, "draft"))
        with step("image"):
            build.engine.load(image)
        build.engine.rename(image.tag, image_name(build.name, UNTESTED))
