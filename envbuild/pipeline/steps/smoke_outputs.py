"""Smoke-test what a build has just made: its image, its bundle, or both."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from envbuild.build.install.environment import Environment
from envbuild.core.events import report_finding, step
from envbuild.core.report import Check, Finding, Output
from envbuild.engine.emulated_image import EmulatedImage
from envbuild.engine.image import Image
from envbuild.engine.protocol import LoadedImage
from envbuild.pipeline.build import Build
from envbuild.pipeline.steps.rehearsal import Rehearsal, rehearsal_for
from envbuild.pipeline.steps.smoke import BundleUnderTest, SmokeTest, Testable
from envbuild.ship.bundle.pack import write_bundle
from envbuild.ship.bundle.system import apt_programs
from envbuild.verify.smoke.results import is_command_check


def smoke_test_outputs(
    build: Build,
    environment: Environment,
    image: Image,
    loaded: LoadedImage | None,
    bundle: Sequence[Output],
    unusable_gpu: str,
) -> tuple[Check, ...]:
    """Test the image if it is loaded, or else the bundle, which is written if need be."""
    cache, packing = build.cache, build.options.packing
    log = cache.folder("logs") / f"{build.name}-smoke.log"
    log.write_bytes(b"")
    with step("smoke test"), cache.scratch("smoke") as scratch:
        test = SmokeTest(
            scratch,
            log,
            require_gpu=build.options.require_gpu,
            gpus=bool(build.lock.torch.cuda),
            project=build.target.project,
            without=build.target.without,
            unusable_gpu=unusable_gpu,
            rehearsal=rehearsal_for(build.target),
            emulator=build.emulator,
        )
        if loaded:
            testable: Testable = loaded
            if build.emulator:
                testable = EmulatedImage.unpack(image, scratch / "image", build.emulator)
            return test.run(testable) + _check_bundle_beside_image(build, environment, test, bundle)
        if not packing or not packing.installs_alone:
            bundle = write_bundle(environment, cache, scratch)
        return test.run(BundleUnderTest(Path(bundle[0].path)))


def _check_bundle_beside_image(
    build: Build, environment: Environment, test: SmokeTest, bundle: Sequence[Output]
) -> tuple[Check, ...]:
    """Return the checks of the installed bundle that the image's test cannot stand for.

    Both hold the same Python packages. But the bundle keeps Debian's programs in another folder,
    where some do not find their data, and it has nothing of the recipe's `base` image.
    """
    packing, base_image = build.options.packing, build.lock.base_image
    if not packing or packing.form != "whole":
        return ()
    if base_image:
        cause = f"the bundle has none of the programs and libraries of the base image {base_image}"
        fix = "List those that the code needs under `apt`, or give --no-bundle."
        report_finding(Finding(code="base-not-bundled", severity="warning", cause=cause, fix=fix))
    if not build.target.smoke or not (base_image or apt_programs(environment)):
        return ()
    with build.cache.scratch("smoke") as scratch:
        if packing.since:  # a delta cannot be installed alone
            bundle = write_bundle(environment, build.cache, scratch)
        test = replace(test, scratch=scratch, rehearsal=Rehearsal())
        checks = test.run(BundleUnderTest(Path(bundle[0].path)))
    return tuple(
        check.model_copy(update={"name": f"bundle {check.name}"})
        for check in checks
        if is_command_check(check) or check.status == "failed"
    )
