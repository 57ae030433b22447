"""Scripts share the work of following their imports, and still get their own results."""

import sys

import pytest

from envbuild.source.checkout import Checkout
from envbuild.source.imports import graph as graph_module
from envbuild.source.imports.graph import Reason, import_graph
from envbuild.source.imports.modules import ModuleFinder
from tests.support.common import write_files

GUARD = "\nif __name__ == '__main__':\n    pass\n"


def chain(count):
    files = {f"m{number}.py": f"import lib, m{number - 1}" for number in range(1, count)}
    for number in range(count // 10):
        files[f"train_{number}.py"] = f"import m{count - 1 - number}{GUARD}"
    return {"m0.py": "", **files}


def chain_with_edit(count):
    return chain(count) | {"m0.py": "sys.path.append('more')", "more/a.py": ""}


def ring(count):
    return chain(count) | {"m0.py": f"import m{count - 1}"}


def namespace_package(count):
    files = {f"net/m{number}.py": f"from net import m{number - 1}" for number in range(count)}
    for number in range(count // 10):
        files[f"tools/train_{number}.py"] = f"def go():\n import net.m{count - 1}{GUARD}"
    commands = [f"python train_{number}.py" for number in range(count // 10)]
    return files | {"README.md": "\n".join(commands)}


def work_for(root):
    """Count the lines that the package runs, and the imports and files that it keeps."""
    package = graph_module.__file__.removesuffix("graph.py")
    lines = 0

    def trace(frame, event, argument):
        nonlocal lines
        lines += 1
        return trace if frame.f_code.co_filename.startswith(package) else None

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        graph = import_graph(root)
        graph.digest(), graph.outside(), graph.file_reasons(), graph.count_required_files()
    finally:
        sys.settrace(earlier)
    return lines, sum(len(script.imports) + len(script.files) for script in graph.scripts)


@pytest.mark.parametrize("shape", [chain, chain_with_edit, ring, namespace_package])
def test_ten_times_the_files_take_ten_times_the_work(tmp_path, shape):
    lines, kept = work_for(write_files(tmp_path / "small", shape(100)))
    more_lines, more_kept = work_for(write_files(tmp_path / "large", shape(1000)))
    assert more_lines < 11 * lines
    assert more_kept < 11 * kept


def test_a_script_that_shares_work_knows_all_that_it_requires(tmp_path):
    graph = import_graph(write_files(tmp_path, chain(30)))
    assert graph.count_required_files() == {"train_0.py": 30, "train_1.py": 29, "train_2.py": 28}
    assert len(graph.follow_alone("train_2.py").files) == 29


def test_a_shared_module_edits_the_path_of_every_script(tmp_path):
    files = {
        "train_a.py": f"import common{GUARD}",
        "train_b.py": f"import common, net{GUARD}",
        "common.py": "import paths",
        "paths.py": "sys.path.append('more')",
        "more/net.py": "import lib",
    }
    assert set(import_graph(write_files(tmp_path, files)).outside()) == {"lib"}


def test_a_later_edit_counts_for_the_optional_imports_of_a_shared_module(tmp_path):
    files = {
        "train_a.py": f"import common{GUARD}",
        "train_b.py": f"import common, paths{GUARD}",
        "common.py": "def draw():\n import viewer",
        "paths.py": "sys.path.append('more')",
        "more/viewer.py": "",
    }
    reasons = import_graph(write_files(tmp_path, files)).file_reasons()
    assert reasons["more/viewer.py"] is Reason.IN_FUNCTION


def test_the_walk_finds_the_python_files_of_a_checkout(tmp_path):
    own = ["train.py", "net/__init__.py", "net/deep/er/ops.py", "third_party/x/setup.py"]
    packages_by_other_names = ["build/__init__.py", "data/__init__.py", "data/sets.py"]
    litter = [
        ".git/hooks/a.py",
        ".venv/a.py",
        ".ipynb_checkpoints/a.py",
        "._train.py",
        "__MACOSX/a.py",
        "net/__pycache__/a.py",
        "net/build/lib/a.py",
        "dist/a.py",
        "net.egg-info/a.py",
        "lib/site-packages/a.py",
        "lib/dist-packages/a.py",
        "ops/CMakeFiles/a.py",
        "bundle.partial/a.py",
        "env/a.py",
        "saved/run1/train.py",
        ".history/train.py",
        "logs/run1/train.py",
        "net/trials/a.py",
    ]
    files = dict.fromkeys([*own, *packages_by_other_names, *litter, "env/pyvenv.cfg"], "")
    write_files(tmp_path, files | {".gitignore": "/saved/\ndata/\ndeep/\n"})
    write_files(tmp_path, {"net/.gitignore": "trials/\n!deep/\n"})
    (tmp_path / "link").symlink_to("net")
    expected = sorted([*own, *packages_by_other_names])
    assert sorted(Checkout(tmp_path).names({".py"})) == expected
    assert sorted(ModuleFinder(str(tmp_path)).python_files) == expected


def test_a_folder_of_scripts_does_not_hide_the_package_of_its_name(tmp_path):
    files = {
        "tensorflow/train.py": f"import tensorflow\nfrom tensorflow.python import ops{GUARD}",
        "pytorch/main.py": f"import torch, helpers\nfrom helpers import io{GUARD}",
        "pytorch/helpers/io.py": "",
    }
    write_files(tmp_path, files)
    assert set(import_graph(tmp_path).outside()) == {"tensorflow", "torch"}


def test_named_main_scripts_take_the_place_of_the_guess(tmp_path):
    write_files(tmp_path, {"train.py": f"import old{GUARD}", "new/fit.py": "import fresh"})
    graph = import_graph(tmp_path, main=["./new/fit.py"])
    assert {script.file: script.is_main for script in graph.scripts} == {
        "new/fit.py": True,
        "train.py": False,
    }
