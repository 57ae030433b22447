"""Read which GPUs a ready-made conda package has machine code for. Its index does not say."""

from collections import Counter

from envbuild.binaries.archives import list_conda_package, reading
from envbuild.binaries.fatbin import Fatbin
from envbuild.binaries.file_range import FileRange
from envbuild.binaries.gpu_coverage import general_fatbins, reach
from envbuild.binaries.stored import stored_listing
from envbuild.lock.model import CondaPackage
from envbuild.store.addresses import conda_file
from envbuild.store.downloads import Downloader


def machine_code_of(package: CondaPackage, downloader: Downloader) -> tuple[int, ...]:
    """Download the package, and list the compute capabilities that its kernels were built for."""
    cache, path = downloader.cache, downloader.fetch(conda_file(package))
    with reading(package.file), path.open("rb") as file:
        listing = stored_listing(
            cache,
            package.sha256,
            lambda: list_conda_package(package.file, FileRange.of(file), cache.staging),
        )
    fatbins: Counter[Fatbin] = Counter()
    for binary in listing.binaries.values():
        fatbins.update(general_fatbins(binary.fatbins))
    capabilities: set[int] = set()
    for fatbin in fatbins:
        capabilities.update(code.sm for code in fatbin)
    served = []
    for sm in sorted(capabilities):
        coverage = reach(fatbins, sm)
        # A few kernels may be meant for later GPUs alone.
        if coverage.machine_code > coverage.specialised and not (coverage.ptx or coverage.stranded):
            served.append(sm)
    return tuple(served)
