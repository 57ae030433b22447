"""The real compilers, beside a stand-in for torch."""

import json
import subprocess
import tarfile
from pathlib import Path

import pytest

from envbuild.core.files import remove_tree
from tests.support.common import envbuild, statuses, write_files
from tests.support.tiny import Lab, module_source, setup_script

pytestmark = pytest.mark.full

NO_COMPILER = 'PATH="$0/bin:$1" && . "$0/bin/activate" && eval "$2"'


def unpacked(bundle, folder):
    subprocess.run(["tar", "-xf", bundle, "-C", folder], check=True)
    return folder / Path(bundle).stem


def pieces(bundle):
    with tarfile.open(bundle) as archive:
        names = [name.partition("/envbuild-dev-")[2] for name in archive.getnames()]
    return {name.partition("-1-")[0] for name in names if name}


@pytest.fixture(scope="module")
def site(torch_index, tmp_path_factory):
    """A bundle with a package that calls gcc, and the delta that `dev: true` adds, installed."""
    lab = Lab(tmp_path_factory.mktemp("dev"))
    entry = {"catalog/six/package.yaml": "compiles_at_run_time: [c, nvcc]"}
    env = {"ENVBUILD_TORCH_INDEX": torch_index, "ENVBUILD_CATALOG": lab.folder / "catalog"}
    lab.write(entry, pip=["six"])
    lab("bundle", "--out", "first", env=env)
    lab.write(pip=["six"], dev=True)
    lab("bundle", "--since", f"first/{lab.name}.tar", env=env)
    old = unpacked(lab.folder / f"first/{lab.name}.tar", lab.folder)
    delta = unpacked(lab.out / f"{lab.name}.delta.tar", lab.folder)
    subprocess.run(["sh", delta / "apply.sh", old, lab.folder / "new"], check=True)
    install = ["sh", lab.folder / "new/install.sh", "--no-compile", lab.folder / "pré+fix@1"]
    subprocess.run(install, check=True)
    yield lab
    remove_tree(lab.folder)


def activated(site, command, expect=0):
    """With only a shell's own few tools from the host."""
    prefix, tools = site.folder / "pré+fix@1", site.folder / "tools"
    if not tools.exists():
        tools.mkdir()
        for name in ("sh", "cat", "ls", "tr", "readlink", "uname"):
            (tools / name).symlink_to(f"/bin/{name}")
    argv = ["/bin/sh", "-c", NO_COMPILER, prefix, tools, command]
    options = {"cwd": site.folder, "env": {"HOME": site.folder}, "capture_output": True}
    result = subprocess.run(argv, text=True, **options)
    assert result.returncode == expect, result.stdout + result.stderr
    return result.stdout


def smoke(site, before="", expect=0):
    activated(site, f"{before} python new/smoke.py --json smoke.json", expect)
    return statuses(json.loads((site.folder / "smoke.json").read_text()))


def test_a_package_brings_its_part_and_a_delta_the_rest(site):
    assert pieces(site.folder / f"first/{site.name}.tar") == {"c", "commands"}
    assert pieces(site.out / f"{site.name}.delta.tar") == {"cxx", "extras", "commands"}
    envbuild("verify", site.folder / "new")


def test_the_smoke_test_compiles(site):
    found = smoke(site)
    assert found["gcc envbuild_dev"] == found["gxx envbuild_dev"] == "passed"
    assert "nvcc envbuild_dev" not in found


def test_the_smoke_test_fails_on_a_compiler_that_is_wrong(site):
    found = smoke(site, 'CC=false CXX="$CXX -Diota=fill"', expect=1)
    assert found["gcc envbuild_dev"] == found["gxx envbuild_dev"] == "failed"


def test_pip_installs_a_project_that_imports_torch_and_links_to_the_environment(site):
    extension = 'ext_modules=[Extension("answer", ["answer.cpp"], libraries=["bz2"])]'
    files = {
        "setup.py": "import torch\n" + setup_script(f'name="answer", {extension}'),
        "answer.cpp": module_source("answer", "*BZ2_bzlibVersion()", "#include <bzlib.h>"),
    }
    write_files(site.folder / "project", files)
    activated(site, "pip install --no-index -e project")
    assert activated(site, "python -c 'import answer; print(chr(answer.value))'") == "1\n"


def test_a_program_runs_on_the_environments_libraries(site):
    source = "#include <iostream>\n#include <omp.h>\nint main() {std::cout << omp_in_parallel();}"
    write_files(site.folder, {"hello.cpp": source})
    assert activated(site, "g++ -v && make -s hello CXXFLAGS=-fopenmp && ./hello") == "0"
    libraries = activated(site, "LD_TRACE_LOADED_OBJECTS=1 ./hello")
    assert "pré+fix@1/lib/libstdc++" in libraries and "pré+fix@1/lib/libgomp" in libraries
    activated(site, "git --version && ninja --version && curl -V && less -V && ps -V")


def test_the_compilers_are_accounted_for_and_pass_the_audit(site):
    prefix = site.folder / "pré+fix@1"
    components = json.loads((site.folder / "new/sbom.cdx.json").read_text())["components"]
    names = {one["name"] for one in components}
    assert "gxx_impl_linux-64" in names and "ccache" not in names
    assert list((prefix / "toolchain/licenses").glob("binutils_impl*/*"))
    findings = json.loads(envbuild("audit", prefix, "--json").stdout)["findings"]
    assert [one for one in findings if "toolchain" in str(one)] == []
