"""No secret of a recipe or a checkout reaches an output, and no harmless value is lost."""

import json
import re
import subprocess
import tarfile
from pathlib import Path

import pytest

from envbuild.lock.io import read_lock
from tests.support.common import commit_all, envbuild, envbuild_json, statuses, write_files
from tests.support.tiny import module_source, write_wheel

SETUP = """\
import os
from setuptools import Extension, setup
assert os.environ["GH_PAT"] == "hunter" + "2"
macros = [("BITS", os.environ.get("HASH_KEY_BITS", "32"))]
setup(name="ops", packages=["pkg"], ext_modules=[Extension("m", ["m.c"], define_macros=macros)])
"""
TOKEN = "Zq8xT41kP0"


def test_secrets_stay_at_home_and_a_rebuild_gives_the_same_value(lab, mirror):
    wheel = write_wheel(lab.folder / "wheels", "greet", "1.0", {"greet.py": ""})
    mirror.files[f"/{TOKEN}/{wheel.name}"] = wheel.read_bytes()
    tracked = {"setup.py": SETUP, "pkg/__init__.py": "", "NOTES": "kept", "secrets.yaml": "hunter2"}
    commit_all(write_files(lab.folder / "ops", tracked), "v1")
    private = dict.fromkeys((".aws/credentials", "kaggle.json", "data/patient.ply"), "hunter2")
    needed = {"m.c": module_source("m", "BITS"), "pkg/new.py": "NEW = 1"}
    write_files(lab.folder / "ops", private | needed)

    def write(bits):
        variables = {"HASH_KEY_BITS": bits, "GH_PAT": "hunter2"}
        ops = {"path": "ops", "editable": False, "env": variables}
        lab.write(
            project=".",
            gaps=[{"name": "emd", "what": "it is left out, and `run` must still accept the build"}],
            packages={"ops": ops, "greet": {"url": f"{mirror.url}/{TOKEN}/{wheel.name}"}},
            env={"WANDB_API_KEY": "hunter2", "PIVOT_KEY": "xyz"},
            not_secret=["PIVOT_KEY"],
            smoke=[
                "HF_TOKEN=hunter2 python -c 'import m, pkg.new; assert m.value == 6400'",
                'test -d "$ENVBUILD_PROJECT/ops"',
                'test "$PIVOT_KEY" = xyz',
            ],
        )

    write(6400)
    result = lab("make", "--json", "--with-sources", expect=3)
    assert "WANDB_API_KEY looks like a secret" in result.stderr and "patient.ply" in result.stderr
    with tarfile.open(lab.out / f"{lab.name}.tar") as bundle:
        bundle.extractall(lab.folder / "carried", filter="tar")
    carried = lab.folder / "carried" / lab.name
    files = [lab.lock, *lab.out.glob("*.report.*"), *carried.rglob("*")]
    small = [path for path in files if path.is_file() and path.stat().st_size < 1e6]
    outputs = {path: path.read_bytes() for path in small}
    outputs["messages"] = (result.stdout + result.stderr).encode()
    if image := json.loads(result.stdout)["image"]:
        outputs[image] = subprocess.check_output(["docker", "inspect", image])
    pattern = re.compile(f"hunter2|{TOKEN}".encode())
    assert not [name for name, content in outputs.items() if pattern.search(content)]
    with tarfile.open(carried / "sources/ops.tar") as sources:
        packed = {Path(member.name).name for member in sources if member.isfile()}
    assert packed == {"setup.py", "__init__.py", "NOTES", "m.c", "new.py"}

    assert lab("run", "--", "printenv", "WANDB_API_KEY").stdout == "hunter2\n"
    write(128)
    assert "is not built" in lab("smoke", expect=2).stderr

    recipe = carried / f"sources/{lab.name}.yaml"
    rebuild = ["make", recipe, "--locked", "--offline", "--no-bundle", "--files", carried]
    assert "the secret GH_PAT" in envbuild(*rebuild, cwd=carried, expect=2).stderr
    recipe.write_text(recipe.read_text().replace("GH_PAT: '***'", "GH_PAT: hunter2"))
    checks = statuses(envbuild_json(*rebuild, cwd=carried, expect=3))  # the gap came along
    assert [checks.get(f"command {n}") for n in (1, 2, 3)] == ["passed", "passed", None]


@pytest.mark.parametrize("fault", ["log", "wheel"])
def test_a_build_gets_its_secret_arguments_and_may_not_pass_them_on(lab, fault):
    use = {"log": "sys.exit(f'error: {token}')", "wheel": "open('made.py', 'w').write(repr(token))"}
    setup = (
        "import sys\nfrom setuptools import setup\n"
        "for token in [word for word in sys.argv if word.startswith('--token=')]:\n"
        f"    sys.argv.remove(token)\n    {use[fault]}\n"
        "setup(name='ops', py_modules=['made'])"
    )
    ops = {"path": "ops", "arguments": ["--token=hunter2"]}
    lab.write({"ops/setup.py": setup}, packages={"ops": ops})
    said = lab("bundle", expect=1).stderr
    assert "hunter2" not in said + lab.lock.read_text()
    if fault == "log":
        log = Path(re.search(r"The whole log is (\S+)", said)[1]).read_text()
        assert "--token=***" in log and "hunter2" not in log
    else:
        assert "put the secret in token into made.py" in said


def test_the_lock_follows_a_query_that_names_another_file(lab, mirror):
    def lock(version, token="hunter2"):
        wheel = write_wheel(lab.folder / "wheels", "greet", "1.0", {"greet.py": version})
        mirror.files |= {"/get": version.encode(), f"/{wheel.name}": wheel.read_bytes()}
        query = f"?bucket=w&key={version}&auth={token}"
        lab.write(
            packages={"greet": {"url": f"{mirror.url}/{wheel.name}{query}"}},
            assets=[{"url": f"{mirror.url}/get{query}", "to": "model.pth"}],
        )
        was_current = json.loads(lab("check", "--json").stdout)["environments"][0]["locked"]
        lab("lock")
        locked = read_lock(lab.lock)
        return was_current, locked.assets[0].files[0].sha256, locked.sources[0].download.sha256

    first, second = lock("v1.pth"), lock("v2.pth")
    assert not second[0] and first[1] != second[1] and first[2] != second[2]
    assert lock("v2.pth", token="renewed") == (True, *second[1:])
    del mirror.files["/get"]
    lab.write(assets=[{"url": f"{mirror.url}/get?ticket=hunter2", "to": "model.pth"}])
    said = lab("lock", expect=1).stderr
    assert "ticket=***" in said and "hunter2" not in said


def test_a_project_that_is_the_home_folder_is_refused(tmp_path):
    (tmp_path / "r.yaml").write_text("cuda: cpu\nproject: .")
    variables = {"HOME": tmp_path, "ENVBUILD_CACHE": tmp_path / "cache"}
    error = envbuild_json("make", tmp_path / "r.yaml", "--offline", env=variables, expect=2)[
        "error"
    ]
    assert ("home folder" in error["cause"], error["line"]) == (True, 2)
