"""The steps from a lock to tested outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from envbuild.build.install.environment import Environment
from envbuild.core.events import step
from envbuild.core.report import Check, Finding, Output, Part, Report, outcome_of
from envbuild.engine.protocol import LoadedImage
from envbuild.pipeline.build import Build, image_name
from envbuild.pipeline.record import Made
from envbuild.pipeline.steps.audit import audit_image
from envbuild.pipeline.steps.bundle import pack
from envbuild.pipeline.steps.environment import make_environment
from envbuild.pipeline.steps.layers import make_layers
from envbuild.pipeline.steps.outputs import draft_folder, put_in_place
from envbuild.pipeline.steps.own_gpu import warn_of_unusable_gpu
from envbuild.pipeline.steps.rebuild import rebuild_check
from envbuild.pipeline.steps.smoke import BundleUnderTest, SmokeTest
from envbuild.pipeline.steps.smoke_outputs import check_bundle_beside_image
from envbuild.ship.bundle.pack import write_bundle
from envbuild.verify.smoke.project import optional_findings


def _confirmed(suspected: Mapping[str, Finding], checks: Sequence[Check]) -> list[Finding]:
    """Return the gaps whose modules the project's imports did not find."""
    missing = set()
    for check in checks:
        for problem in (*check.data.get("problems", ()), *check.data.get("optional", ())):
            missing.add(problem["missing"].partition(".")[0])
    return [gap for module, gap in suspected.items() if module in missing]


def run_steps(
    build: Build,
    findings: Sequence[Finding],
    suspected: Mapping[str, Finding],
    seconds: Mapping[str, float],
) -> Made:
    """Build, audit and test. The caller adds to `findings` and `seconds` while the steps run."""
    unusable_gpu = warn_of_unusable_gpu(build)
    lock, options, draft_tag = build.lock, build.options, image_name(build.name, "draft")
    environment, noticed = make_environment(build)
    image = make_layers(build, environment)
    audit = audit_image(build, image)
    loaded: LoadedImage | None = None
    bundle: tuple[Output, ...] = ()
    checks: tuple[Check, ...] = ()
    with draft_folder(build) as draft:
        if not audit.failed:
            bundle = pack(build, environment, draft)
            # Before the image is loaded, because compiling uses its name.
            rebuilt = (rebuild_check(build, image, bundle),) if options.rebuild_check else ()
            if options.image and build.engine.holds_images:
                with step("image"):
                    draft_image = replace(image, tag=draft_tag)
                    loaded = build.engine.load(draft_image, dockerfile=options.dockerfile)
            else:
                build.engine.remove(draft_tag)
            checks = _smoke_test(build, environment, loaded, bundle, unusable_gpu) + rebuilt
        found = (*findings, *noticed, *audit.findings, *optional_findings(checks))
        found += tuple(_confirmed(suspected, checks))
        report = Report(
            name=build.name,
            status="failed" if audit.failed else outcome_of(checks, found),
            engine=build.engine.name,
            python=lock.python,
            cuda=lock.torch.cuda or "cpu",
            torch=lock.torch.version,
            gpus=build.target.gpus,
            without=build.target.without,
            image=draft_tag if loaded else None,
            image_id=loaded.id if loaded else None,
            bundle=bundle,
            layers=tuple(Part(name=o.name, size=o.size, packages=o.packages) for o in image.layers),
            findings=tuple(dict.fromkeys(found)),
            coverage=tuple(audit.coverage),
            checks=checks,
            seconds=dict(seconds),
        )
        return Made(put_in_place(build, report), image)


def _smoke_test(
    build: Build,
    environment: Environment,
    image: LoadedImage | None,
    bundle: Sequence[Output],
    unusable_gpu: str,
) -> tuple[Check, ...]:
    """Test the image, or else the bundle. If there is no whole bundle, write one for the test."""
    cache, packing = build.cache, build.options.packing
    log = cache.folder("logs") / f"{build.name}-smoke.log"
    log.write_bytes(b"")
    with step("smoke test"), cache.scratch("smoke") as scratch:
        gpus, project = bool(build.lock.torch.cuda), build.target.project
        test = SmokeTest(
            scratch,
            log,
            build.options.require_gpu,
            gpus,
            project,
            build.target.without,
            unusable_gpu=unusable_gpu,
        )
        if image:
            return test.run(image) + check_bundle_beside_image(build, environment, test, bundle)
        if not packing or not packing.installs_alone:
            bundle = write_bundle(environment, cache, scratch)
        return test.run(BundleUnderTest(Path(bundle[0].path)))
