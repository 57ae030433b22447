"""The steps from a bundle to a tested image. They need no recipe and no network."""

from dataclasses import replace
from pathlib import Path

from envbuild.core.errors import EnvbuildError, Location
from envbuild.core.events import note, step
from envbuild.core.platform import this_platform
from envbuild.core.report import Check, Finding, Part, Report, outcome_of
from envbuild.engine.choice import choose_engine
from envbuild.engine.image import Image
from envbuild.pipeline.build import Build, Options, image_name
from envbuild.pipeline.identity import IDENTITY_FILE, IDENTITY_LABEL, Identity
from envbuild.pipeline.steps.audit import audit_image
from envbuild.pipeline.steps.own_gpu import warn_of_unusable_gpu
from envbuild.pipeline.steps.smoke import BundleUnderTest, SmokeTest
from envbuild.pipeline.steps.up_to_date import Made
from envbuild.ship.bundle.image_files import unpack_environment
from envbuild.ship.bundle.reading import open_bundle
from envbuild.ship.bundle.verify import verify_bundle
from envbuild.ship.image.assemble import assemble
from envbuild.store.cache import Cache
from envbuild.store.downloads import Downloader


def make_from_bundle(bundle: Path, options: Options, cache: Cache) -> Made:
    """Make a bundle's image, then audit and test it, since `envbuild bundle` does neither."""
    _require_whole(bundle)
    engine, _ = choose_engine(options.engine, cache.staging)
    with cache.scratch("bundle") as scratch, open_bundle(bundle) as opened, step("layers"):
        environment, target, records = unpack_environment(opened, scratch)
        platform = environment.lock.platform
        if platform is not this_platform():
            cause = f"this bundle is for {platform.label}, and its own programs make the image"
            fix = "Publish it on such a machine, or publish from its recipe."
            raise EnvbuildError(cause, fix, Location(str(bundle)))
        identity = Identity.model_validate_json(environment.probe[IDENTITY_FILE])
        labels = {IDENTITY_LABEL: identity.model_dump_json()}
        image = assemble(environment, cache, labels, records)

    lock = environment.lock
    build = Build(lock, target, (), identity, options, Downloader(cache, offline=True), engine)
    audit = audit_image(build, image)
    checks = () if audit.failed else _smoke_test(build, image, bundle)
    findings = list(audit.findings)
    for name, cause in target.gaps:
        gap = Finding(code="bundle-gap", severity="warning", cause=cause, package=name, kind="gap")
        findings.append(gap)
    # What only the checkout could test was left to the build that made the bundle.
    own_checks = [check for check in checks if not check.gap]
    report = Report(
        name=target.name,
        status="failed" if audit.failed else outcome_of(own_checks, findings),
        engine=engine.name,
        platform=lock.platform,
        python=lock.python,
        cuda=lock.torch.cuda or "cpu",
        torch=lock.torch.version,
        gpus=target.gpus,
        without=target.without,
        layers=tuple(
            Part(name=one.name, size=one.size, packages=one.packages) for one in image.layers
        ),
        findings=tuple(findings),
        coverage=tuple(audit.coverage),
        checks=checks,
    )
    return Made(report, image)


def _require_whole(bundle: Path) -> None:
    """Refuse a bundle that is damaged, or lacks the signature that ENVBUILD_SIGNERS asks for."""
    with step("verify"):
        verified = verify_bundle(bundle)
    for finding in verified.findings:
        if finding.severity == "error":
            cause = f"{finding.file}: {finding.cause}" if finding.file else finding.cause
            raise EnvbuildError(f"{cause} [{finding.code}]", finding.fix, Location(str(bundle)))
    if verified.signer:
        note(f"the bundle is signed by {verified.signer}")


def _smoke_test(build: Build, image: Image, bundle: Path) -> tuple[Check, ...]:
    """Test the image in Docker. Without Docker, test the bundle, as `make` does."""
    cache, engine = build.cache, build.engine
    log = cache.folder("logs") / f"{build.name}-smoke.log"
    log.write_bytes(b"")
    unusable_gpu = warn_of_unusable_gpu(build)
    # A `make` of the same name uses the same tag for its draft.
    with step("smoke test"), cache.scratch("smoke") as scratch, cache.holding("make", build.name):
        test = SmokeTest(
            scratch,
            log,
            require_gpu=build.options.require_gpu,
            gpus=bool(build.lock.torch.cuda),
            without=build.target.without,
            unusable_gpu=unusable_gpu,
        )
        tag = image_name(build.name, "draft")
        try:
            return test.run(engine.load(replace(image, tag=tag)) or BundleUnderTest(bundle))
        finally:
            engine.remove(tag)
