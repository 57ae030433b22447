"""One table says which package provides a module, a header or a shared library."""

import re

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from envbuild.knowledge.catalog.search import known_package
from envbuild.knowledge.names import native, python
from envbuild.knowledge.names.table import name_table


@pytest.mark.parametrize(
    ("lookup", "name", "package"),
    [
        (python.pip_name, "SKLearn", "scikit-learn"),
        (python.pip_name, "pytorch", "torch"),
        (python.conda_forge_name, "openblas-devel", "openblas"),
        (python.providers, "PIL", ["pillow"]),
        (python.providers, "einops", ["einops"]),
        (python.providers, "apex", []),
        (python.undeclared_requirements, "mmdet", ["mmcv", "mmcv-full"]),
        (python.published_package, "NVIDIA/MinkowskiEngine", "minkowskiengine"),
        (native.debian_package_with, "libSM.so.6", "libsm6"),
        (native.debian_package_with, "libboost_system.so.1.74.0", None),
        (native.conda_headers_for_include, "boost/geometry.hpp", "libboost-headers"),
        (native.conda_headers_for_include, "opencv2/core.hpp", None),
        (native.conda_headers_for_debian, "libboost-dev", "libboost-headers"),
        (native.runtime_debian_package, "libgl1-mesa-glx", "libgl1"),
        (native.runtime_debian_package, "ffmpeg", "ffmpeg"),
        (native.runtime_debian_package, "vim", None),
    ],
)
def test_a_name_leads_to_its_package(lookup, name, package):
    assert lookup(name) == package


def test_the_table_is_well_formed():
    table = name_table()
    for name in (*table.plain, *table.modules.values(), *table.renamed, *table.renamed.values()):
        assert name == canonicalize_name(name)
    for requirement in table.build_imports.values():
        Requirement(requirement)
    for library in table.libraries:
        for pattern in (library.header, library.link, library.cmake):
            re.compile(pattern)


def test_facts_for_init_do_not_make_a_lock_stale():
    entry = known_package("mmcv")
    assert entry.asserted_by
    plain = entry.model_copy(update={"asserted_by": (), "imported_by": ()})
    assert plain.fingerprint() == entry.fingerprint()
