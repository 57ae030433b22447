"""The steps from a lock to tested outputs."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Protocol

from envbuild.build.install.environment import Environment
from envbuild.core.events import step
from envbuild.core.report import Check, Finding, Output, Part, Report, outcome_of
from envbuild.engine.image import Image, Layer
from envbuild.engine.protocol import LoadedImage
from envbuild.lock.changes import package_versions
from envbuild.pipeline.build import Build, image_name
from envbuild.pipeline.steps.audit import audit_image
from envbuild.pipeline.steps.bundle import pack
from envbuild.pipeline.steps.environment import Uncompiled, make_environment
from envbuild.pipeline.steps.layers import make_layers
from envbuild.pipeline.steps.outputs import draft_folder, put_in_place
from envbuild.pipeline.steps.own_gpu import warn_of_unusable_gpu
from envbuild.pipeline.steps.preload import Preloader, wait_for_preloading
from envbuild.pipeline.steps.rebuild import rebuild_check
from envbuild.pipeline.steps.smoke_outputs import smoke_test_outputs
from envbuild.pipeline.steps.up_to_date import Made
from envbuild.verify.smoke.project import name_findings, optional_findings


class EarlyStops(Protocol):
    """The caller looks at a build at these places, and raises if it should not go on."""

    def before_compiling(self, uncompiled: Uncompiled) -> None: ...

    def after_compiling(self, findings: Sequence[Finding]) -> None: ...

    def after_testing(
        self, build: Build, environment: Environment, checks: Sequence[Check]
    ) -> None: ...


def run_steps(
    build: Build,
    findings: Sequence[Finding],
    suspected: Mapping[str, Finding],
    seconds: Mapping[str, float],
    checkpoints: EarlyStops,
) -> Made:
    """Build, audit and test. The caller adds to `findings` and `seconds` while the steps run.

    `suspected` has, by module, the gaps that count only if the smoke test misses that module.
    """
    unusable_gpu = warn_of_unusable_gpu(build)
    with closing(Preloader(build)) as preloader:
        environment, build_findings = make_environment(
            build, checkpoints.before_compiling, preloader
        )
        checkpoints.after_compiling(build_findings)
        image = make_layers(build, environment)
        audit = audit_image(build, image)
    with draft_folder(build) as draft:
        tested = _TestedOutputs()
        if not audit.failed:
            tested = _write_and_test(build, environment, image, draft, unusable_gpu)
            checkpoints.after_testing(build, environment, tested.checks)
        all_findings = [
            *findings,
            *build_findings,
            *audit.findings,
            *optional_findings(tested.checks),
            *name_findings(tested.checks, [finding for finding in findings if not finding.kind]),
            *_confirmed_gaps(suspected, tested.checks),
        ]
        built_versions = {wheel.name: wheel.version for wheel in environment.built}
        report = Report(
            name=build.name,
            status="failed" if audit.failed else outcome_of(tested.checks, all_findings),
            engine=build.engine.name,
            platform=build.lock.platform,
            python=build.lock.python,
            cuda=build.lock.torch.cuda or "cpu",
            torch=build.lock.torch.version,
            gpus=build.target.gpus,
            without=build.target.without,
            image=image_name(build.name, "draft") if tested.image else None,
            image_id=tested.image.id if tested.image else None,
            bundle=tested.bundle,
            versions=package_versions(build.lock) | built_versions,
            layers=tuple(_describe_layer(layer) for layer in image.layers),
            findings=tuple(dict.fromkeys(all_findings)),
            coverage=tuple(audit.coverage),
            checks=tested.checks,
            seconds=dict(seconds),
        )
        return Made(put_in_place(build, report), image)


class _TestedOutputs(NamedTuple):
    """These are a build's outputs, still under their draft names, and the checks of them."""

    image: LoadedImage | None = None
    bundle: tuple[Output, ...] = ()
    checks: tuple[Check, ...] = ()


def _write_and_test(
    build: Build, environment: Environment, image: Image, draft: Path, unusable_gpu: str
) -> _TestedOutputs:
    """Write the bundle into the folder `draft`, load the image, and test them."""
    bundle = pack(build, environment, draft)
    rebuild_checks = []
    if build.options.rebuild_check:  # before the image is loaded, because compiling uses its name
        rebuild_checks.append(rebuild_check(build, image, bundle))
    loaded = _load_draft_image(build, image)
    checks = smoke_test_outputs(build, environment, image, loaded, bundle, unusable_gpu)
    return _TestedOutputs(loaded, bundle, (*checks, *rebuild_checks))


def _load_draft_image(build: Build, image: Image) -> LoadedImage | None:
    """Load the image into Docker. If none is wanted, remove the one that compiling left there."""
    tag = image_name(build.name, "draft")
    if not (build.options.image and build.engine.holds_images):
        build.engine.remove(tag)
        return None
    with step("image"):
        wait_for_preloading(build)
        return build.engine.load(replace(image, tag=tag), dockerfile=build.options.dockerfile)


def _confirmed_gaps(suspected: Mapping[str, Finding], checks: Sequence[Check]) -> list[Finding]:
    """Return the gaps whose modules the project's imports did not find."""
    missing = set()
    for check in checks:
        for problem in (*check.data.get("problems", ()), *check.data.get("optional", ())):
            missing.add(problem["missing"].partition(".")[0])
    return [gap for module, gap in suspected.items() if module in missing]


def _describe_layer(layer: Layer) -> Part:
    return Part(name=layer.name, size=layer.size, packages=layer.packages)
