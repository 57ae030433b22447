"""The bundle as a step of `make`, and alone."""

from envbuild.bundle.pack import write_bundle
from envbuild.core.events import step, warn
from envbuild.core.report import Output
from envbuild.lock.environment import Environment
from envbuild.pipeline.carrying import files_to_rebuild
from envbuild.pipeline.engines import choose_engine
from envbuild.pipeline.prepare import prepare
from envbuild.pipeline.request import Request
from envbuild.pipeline.settling import Settled, settle
from envbuild.pipeline.workshop import drop_core_image
from envbuild.store.cache import open_cache
from envbuild.store.downloads import Downloader


def bundle_of(
    settled: Settled, downloader: Downloader, environment: Environment
) -> tuple[Output, ...]:
    request = settled.request
    with step("bundle"), downloader.cache.scratch("sources") as scratch:
        extra = files_to_rebuild(settled, downloader, scratch) if request.with_sources else None
        return write_bundle(
            environment,
            downloader.cache,
            request.out,
            split=request.split,
            since=request.since,
            wheels_only=request.wheels_only,
            extra=extra,
        )


def bundle_alone(request: Request) -> tuple[Output, ...]:
    with open_cache() as cache, cache.holding("make", request.name):
        downloader = Downloader(cache, offline=request.offline, folders=request.files)
        settled, client = settle(request, downloader), choose_engine(request)
        environment, findings = prepare(settled, downloader, client)
        drop_core_image(client, request.name)
        for finding in set(findings) - set(settled.findings):
            warn(finding.cause)
        return bundle_of(settled, downloader, environment)
