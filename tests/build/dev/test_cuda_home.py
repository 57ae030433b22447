"""The links that make a CUDA_HOME of torch's libraries."""

import pytest

from envbuild.build.dev.components import sort_files
from envbuild.build.dev.cuda import header_links, library_links
from tests.support.common import write_files

SITE = "lib/python3.11/site-packages"


@pytest.mark.parametrize(
    "library",
    [
        f"{SITE}/nvidia/cuda_nvrtc/lib/libnvrtc.so.12",
        f"{SITE}/nvidia/cu13/lib/libnvrtc.so.13",
        f"{SITE}/torch/lib/libnvrtc-672ee683.so.11.2",
        "lib/libnvrtc.so.11.2",
    ],
)
def test_the_linker_and_the_loader_find_torchs_library(tmp_path, library):
    write_files(tmp_path, {library: "real", "toolchain/targets/lib/stubs/libcuda.so": ""})
    (tmp_path / "toolchain/cuda").mkdir()
    (tmp_path / "toolchain/cuda/lib64").symlink_to("../targets/lib")
    others = [f"{SITE}/other/lib/libnvrtc.so.1", f"{SITE}/torch/lib/libtorch.so"]
    for place, link in library_links(tmp_path / "toolchain", [library, *others]).items():
        if place != library:
            (tmp_path / place).symlink_to(link.target)
    assert (tmp_path / "toolchain/cuda/lib64/libnvrtc.so").read_text() == "real"
    assert (tmp_path / f"lib/libnvrtc.so{library.rpartition('.so')[2]}").read_text() == "real"


def test_a_wheels_headers_only_fill_gaps(tmp_path):
    headers = ("cudnn/include/cudnn.h", "cudnn/include/__init__.py", "rt/include/crt/other.h")
    installed = [f"{SITE}/nvidia/{header}" for header in headers]
    links = header_links(tmp_path, installed, ["toolchain/cuda/include/crt/host_config.h"])
    assert list(links) == ["toolchain/cuda/include/cudnn.h"]


def test_a_link_goes_with_its_file_and_a_broken_one_nowhere(tmp_path):
    write_files(tmp_path, {"targets/x/lib/libcudart.so.12": "", "lib/libz.so.1": "", "man/gcc": ""})
    (tmp_path / "lib/libcudart.so").symlink_to("../targets/x/lib/libcudart.so.12")
    (tmp_path / "lib/libcublas.so").symlink_to("libcublas.so.12")
    assert {part: sorted(files) for part, files in sort_files(tmp_path).items()} == {
        "c": ["toolchain/lib/libz.so.1"],
        "nvcc": ["toolchain/lib/libcudart.so", "toolchain/targets/x/lib/libcudart.so.12"],
    }
