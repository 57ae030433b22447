import os
import subprocess
import tarfile

from envbuild.build.install import tree
from envbuild.build.install.bytecode import bare_python, precompile
from envbuild.lock.io import read_lock
from envbuild.ship.image import tars
from envbuild.ship.image.groups import groups
from envbuild.store.addresses import conda_file
from envbuild.store.cache import open_cache
from envbuild.store.downloads import Downloader
from tests.support.common import ROOT


def layer_of(folder, names, umask):
    before = os.umask(umask)
    try:
        for name in names:
            (folder / "tree" / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / "tree" / name).write_text(name)
    finally:
        os.umask(before)
    tars.write_layer(tree.tree_of(folder / "tree", "opt"), folder)
    return folder / "layer.tar"


def test_order_umask_and_time_leave_no_trace(tmp_path):
    names = ["a/b", "a-b", "点云/" + "long" * 40]
    first = layer_of(tmp_path / "one", names, 0o022)
    assert layer_of(tmp_path / "two", names[::-1], 0o077).read_bytes() == first.read_bytes()
    with tarfile.open(first) as tar:
        assert {(member.mtime, member.uid) for member in tar} == {(0, 0)}
        assert [tar.extractfile(f"opt/{name}").read().decode() for name in names] == names


def test_bytecode_does_not_follow_memory_addresses(tmp_path):
    python = next(
        p for p in read_lock(ROOT / "lockfiles/cpu-pt200.lock.json").conda if p.name == "python"
    )
    with open_cache() as cache:
        interpreter = bare_python(cache, python, Downloader(cache).fetch(conda_file(python)))
    sources = {"plain": "x in {1, 'a'}", "none": "f = lambda x: x in {None, 1, 'a', (2, ...)}"}
    results = []
    for run in range(6):
        (library := tmp_path / f"{run}/lib/python3.9").mkdir(parents=True)
        for name, text in sources.items():
            (library / f"{name}.py").write_text(text)
        precompile(tmp_path / str(run), interpreter)
        results.append({path.name: path.read_bytes() for path in library.rglob("*.pyc")})
    assert results[0].keys() == {"plain.cpython-39.pyc", "none.cpython-39.pyc"}
    assert results == [results[0]] * 6
    show = "from none import f; print([f(x) for x in (None, 1, 'a', (2, ...), 2)])"
    (library / "__pycache__/none.cpython-39.pyc").rename(tmp_path / "none.pyc")
    shown = subprocess.check_output([interpreter, "-SBc", show], cwd=tmp_path, text=True)
    assert shown == "[True, True, True, True, False]\n"


def test_extensions_are_compiled_beside_the_locked_cpp_library():
    """What gcc 13 compiles does not load with the one of the Debian base."""
    for path in ROOT.glob("lockfiles/*"):
        lock = read_lock(path)
        core = groups(lock.conda, lock.wheels, core=True)
        assert "libstdcxx" in [one.name for group in core for one in group.packages], path.name


def test_there_are_few_layers_and_a_small_package_changes_one():
    for path in ROOT.glob("lockfiles/*"):
        lock = read_lock(path)
        before = [g for core in (True, False) for g in groups(lock.conda, lock.wheels, core=core)]
        wheels = (*lock.wheels, lock.installer)
        after = [g for core in (True, False) for g in groups(lock.conda, wheels, core=core)]
        assert len(after) <= 22, path.name
        assert [group.size < 20e6 for group in after if group not in before] == [True], path.name
