"""`make DIR`, from a folder with no recipe."""

import re
import subprocess

import pytest

from envbuild.core.errors import InputError
from envbuild.init.recipe_file import sealed
from envbuild.init.run import init
from envbuild.pipeline.auto_init import ensure_recipe
from tests.init.repositories import setup_py, unedited_body
from tests.support.common import envbuild, envbuild_json, write_files
from tests.support.tiny import module_source, setup_script, write_wheel

OLD_CODE = "from torch._six import inf\nprint(inf)\n"


def test_make_writes_the_recipe_and_goes_on_to_lock_it(tmp_path):
    write_files(tmp_path, {"train.py": OLD_CODE, "requirements.txt": "torch==2.3.1"})
    shown = envbuild("make", tmp_path, "--gpu", "H100", "--offline", expect=1).stderr
    assert shown.index("envbuild.yaml: torch 2.3.1") < shown.index("--offline forbids locking")
    assert "gpus: [H100]" in (tmp_path / "envbuild.yaml").read_text()


@pytest.mark.full
def test_make_edits_the_code_only_with_port(lab):
    old = "from numpy import float\n"
    lab.write({"train.py": old}, project=".")
    make = ("make", "--engine", "host", "--no-bundle")
    shown = lab(*make, expect=1).stderr
    assert shown.index("train.py:1: ") < shown.index("smoke") and " --port`" in shown
    assert (lab.folder / "train.py").read_text() == old
    shown = lab(*make, "--port").stderr
    assert f"-{old}" in shown and "train.py:1: " not in shown
    assert (lab.folder / "train.py").read_text() != old
    later = lab(*make)
    assert "is up to date" in later.stderr and "changed train.py:1: `from numpy" in later.stdout


def initialise(lab, files, requirements=""):
    """Give the recipe that init writes, changed only to take the stand-in for torch."""
    pins = f"python==3.9\ntorch==2.3.1+cpu\n{requirements}"
    write_files(lab.folder, files | {"requirements.txt": pins})
    lab.recipe = init(lab.folder, gpus=["cpu"]).file
    lab.recipe.write_text(sealed(f"torch_from: pytorch\n{unedited_body(lab.recipe)}"))
    return lab.recipe.read_text()


def with_extensions(lab, good, broken):
    """A project that imports `good` and also carries `broken`, for a file that nothing reaches."""
    files = {"train.py": f"import {good}", "old/nets.py": "import near, far"}
    for name in ("near", "far"):
        arguments = f"name='{name}', version='1', ext_modules=[Extension('{name}', ['a.c'])]"
        files[f"{name}_op/setup.py"] = setup_script(arguments)
        files[f"{name}_op/a.c"] = module_source(name, head="#if 1" if name == broken else "")
    return initialise(lab, files)


@pytest.mark.heavy
def test_a_system_library_that_a_wheel_expects_is_added(lab, tmp_path_factory):
    made = tmp_path_factory.mktemp("wheel")
    (made / "a.c").write_text("void PyInit__draw(void) {}")
    link = ["gcc", "-shared", made / "a.c", "-Wl,--no-as-needed"]
    subprocess.run([*link, "-Wl,-soname,libXrender.so.1", "-o", made / "stub.so"], check=True)
    subprocess.run([*link, made / "stub.so", "-o", made / "draw.so"], check=True)
    files = {"draws/__init__.py": "", "draws/_draw.so": (made / "draw.so").read_bytes()}
    wheel = write_wheel(lab.folder, "draws", "1", files)
    initialise(lab, {"train.py": "import draws"}, f"./{wheel.name}")
    flags = ("--engine", "host", "--no-bundle")
    assert "added libxrender1" in lab("make", *flags).stderr
    assert re.search(r"- libxrender1 +# draws needs libXrender", unedited_body(lab.recipe))


@pytest.mark.heavy
def test_an_extension_that_no_script_needs_may_fail_to_compile(lab):
    with_extensions(lab, "near", "far")
    first, again = (lab("make", "--engine", "host", expect=3) for _ in range(2))
    assert "unterminated #if" in first.stderr and "is up to date" in again.stderr
    gap = "far was left out: it does not build"
    for summary in (first.stdout, again.stdout):
        assert " incomplete (" in summary and f"gap     {gap}" in summary
    for form in ("json", "html"):
        assert gap in next(lab.out.glob(f"*.report.{form}")).read_text()
    assert list(lab.out.glob("*.tar")) and not (lab.out / "failed").exists()


@pytest.mark.full
def test_the_authors_copy_runs_and_the_summary_tells_every_difference(lab):
    own = {
        "third_party/KNN_CUDA/setup.py": setup_script("name='KNN_CUDA', packages=['knn_cuda']"),
        "third_party/KNN_CUDA/knn_cuda/__init__.py": "def KNN(k, transpose_mode): return 9.0",
        "train.py": "import knn_cuda\ndef f():\n    import mystery\nif __name__ == '__main__': 0",
    }
    initialise(lab, own, "./third_party/KNN_CUDA\nsix==1.15.0\nsix==1.14.0")
    requirements = lab.folder / "requirements.txt"
    requirements.write_text(requirements.read_text().replace("1.15", "1.16"))
    summary = lab("make", "--engine", "host", expect=3).stdout
    for line in (
        "gap     train.py:3: mystery is imported",
        "changed requirements.txt:5: six==1.14.0 gives way to six==1.15.0",
        "changed requirements.txt: it has changed since `init` read it",
    ):
        assert line in summary
    page = next(lab.out.glob("*.report.html")).read_text()
    assert "gives way to" in page.partition('id="departures"')[2]
    assert lab.python("import knn_cuda; print(knn_cuda.KNN(1, 1))", "--engine", "host") == "9.0"
    assert lab.make("--engine", "host", "--without", "mystery")["status"] == "passed"


@pytest.mark.full
def test_the_path_that_a_main_script_needs_is_set_for_run_too(lab):
    script = "from lib import x\nif __name__ == '__main__':\n    print(x.value)"
    initialise(lab, {"tools/train.py": script, "lib/__init__.py": "", "lib/x.py": "value = 7"})
    assert lab.make("--engine", "host")["status"] == "passed"
    assert lab("run", "--engine", "host", "--", "python", "tools/train.py").stdout == "7\n"


@pytest.mark.heavy
def test_a_changed_script_of_a_smoke_command_runs_again(lab):
    lab.write({"check.sh": "exit 0"}, project=".", smoke=["sh $ENVBUILD_PROJECT/check.sh"])
    lab.make("--no-bundle")
    assert "is up to date" in lab("make", "--no-bundle").stderr
    write_files(lab.folder, {"check.sh": "exit 1"})
    assert lab.make("--no-bundle", expect=1)["status"] == "failed"


@pytest.mark.heavy
@pytest.mark.parametrize(("imported", "edit"), [("far", ""), ("near", "# mine\n")])
def test_it_may_not_if_it_is_needed_or_the_recipe_was_edited(lab, imported, edit):
    text = with_extensions(lab, imported, "far") + edit
    lab.recipe.write_text(text)
    assert "far did not build" in lab("make", "--engine", "host", "--no-bundle", expect=1).stderr
    assert lab.recipe.read_text() == text


@pytest.mark.heavy
@pytest.mark.parametrize(("script", "status"), [("", 3), ("import own_viewer", 1)])
def test_only_an_optional_package_may_fail_to_import(lab, mirror, script, status):
    wheel = write_wheel(lab.folder, "own_viewer", "1", {"own_viewer.py": "import undeclared"})
    mirror.files["/simple/own-viewer/"] = f'<a href="/{wheel.name}">{wheel.name}</a>'.encode()
    mirror.files[f"/{wheel.name}"] = wheel.read_bytes()
    env = {"PIP_EXTRA_INDEX_URL": f"{mirror.url}/simple"}
    text = initialise(lab, {"train.py": script}, "own-viewer==1")
    lab("make", "--engine", "host", "--no-bundle", env=env, expect=status)
    is_left_out = re.search(r"name: own-viewer.*cannot be imported", unedited_body(lab.recipe))
    assert lab.recipe.read_text() == text if status == 1 else is_left_out


@pytest.mark.parametrize(("script", "is_added"), [("import git", True), ("import wandb", False)])
def test_a_package_that_drives_a_program_brings_it(initialised, script, is_added):
    made = initialised({"train.py": script, "requirements.txt": "GitPython==3.1.17\nwandb"})
    assert bool(re.search(r"apt:\n  - git +# requirements.txt:1", made.text)) == is_added


@pytest.mark.parametrize(
    ("code", "programs"),
    [
        ("subprocess.run(\n  ['git', 'rev-parse', 'HEAD'])", ["git"]),
        ("os.system(f'wget {url}')\nos.system('unzip %s' % name)", ["unzip", "wget"]),
        ("# os.system('git log')\nprint('git log')\nos.system('nvidia-smi -L')", []),
    ],
)
def test_a_program_that_a_main_script_starts_is_added(initialised, code, programs):
    files = {"train.py": "import version", "version.py": f"import os, subprocess\n{code}"}
    made = initialised(files | {"unused/film.py": "def f(): run(['ffmpeg', '-i'])"})
    assert made.recipe.get("apt", []) == programs


@pytest.mark.parametrize(
    ("line", "is_optional"),
    [
        ("# import far_cuda", True),
        ("import far_cuda", False),
        ("def f():\n    import far_cuda", False),
        ("from ops.far import (\n    anything)", False),
        ("import importlib\nimportlib.import_module('far_cuda')", False),
    ],
)
def test_an_extension_is_optional_only_if_no_script_mentions_it(initialised, line, is_optional):
    files = {"ops/far/setup.py": setup_py("far_ext", "far_cuda"), "train.py": line}
    (written,) = re.findall(r"(?m)^  far-ext: .*", initialised(files).text)
    assert written.endswith("(optional)") == is_optional


def test_check_warns_of_what_the_versions_break(tmp_path):
    recipe = "torch: 2.3.1\ngpus: H100\nproject: .\n"
    write_files(tmp_path, {"train.py": OLD_CODE, "envbuild.yaml": recipe})
    [finding] = envbuild_json("check", tmp_path)["findings"]
    assert (finding["code"], finding["severity"]) == ("version-break", "warning")
    assert (finding["file"], finding["line"]) == ("train.py", 1)


def test_only_an_unedited_recipe_follows_another_gpu(tmp_path):
    recipe = write_files(tmp_path, {"train.py": "import torch"}) / "envbuild.yaml"
    for gpu in ("A100", "H100"):
        ensure_recipe(str(tmp_path), [gpu], None, writes=True)
        assert f"gpus: [{gpu}]" in recipe.read_text()
    recipe.write_text(edited := recipe.read_text() + "pip: [tqdm]\n")
    ensure_recipe(str(tmp_path), ["h100"], None, writes=True)
    with pytest.raises(InputError, match="other GPUs"):
        ensure_recipe(str(tmp_path), ["A100"], None, writes=True)
    assert recipe.read_text() == edited


@pytest.mark.parametrize(("files", "flags"), [({}, []), ({"train.py": ""}, ["--locked"])])
def test_no_recipe_is_written_for_a_folder_with_no_code_or_under_locked(tmp_path, files, flags):
    write_files(tmp_path, files)
    assert "has no envbuild.yaml" in envbuild("make", tmp_path, *flags, expect=2).stderr
    assert not (tmp_path / "envbuild.yaml").exists()


def test_port_needs_a_project():
    assert "names no project" in envbuild("make", "cpu-pt200", "--port", expect=2).stderr
