"""Pack the environment for a machine with no network."""

from pathlib import Path

from envbuild.build.install.environment import Environment
from envbuild.core.events import step
from envbuild.core.report import Output
from envbuild.pipeline.build import Build
from envbuild.pipeline.steps.with_sources import files_to_rebuild
from envbuild.ship.bundle.pack import write_bundle


def pack(build: Build, environment: Environment, folder: Path) -> tuple[Output, ...]:
    """Write the bundle into `folder` and return its files. There are none under --no-bundle."""
    packing = build.options.packing
    if packing is None:
        return ()
    with step("bundle"), build.cache.scratch("sources") as scratch:
        sources = None
        if packing.with_sources:
            wheels = [environment.path(file) for file in environment.built]
            sources = files_to_rebuild(build, scratch, wheels)
        return write_bundle(
            environment,
            build.cache,
            folder,
            split=packing.split,
            since=packing.since,
            form=packing.form,
            extra=sources,
            key=build.options.sign_key,
            target=build.target,
        )
