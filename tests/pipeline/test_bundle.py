"""`envbuild bundle` holds its bundle to the audit, and `run` finds the bundle in any form."""

import json
import shutil
import subprocess

import pytest

from tests.support.common import envbuild_json, statuses
from tests.support.keys import allow, make_key
from tests.support.tiny import write_wheel


def test_a_bundle_that_fails_the_audit_is_not_written(lab):
    """The wheel comes from an index, so only the audit of the whole environment sees it."""
    if not shutil.which("gcc"):
        pytest.skip("gcc is not installed")
    gcc = ["gcc", "-shared", "-fPIC", "-xc", "-", "-o"]
    for output, source in (
        (["libabsent.so"], "int absent(void) { return 1; }"),
        (["needy.so", "-L.", "-labsent"], "int absent(); int PyInit_needy() { return absent(); }"),
    ):
        subprocess.run([*gcc, *output], input=source, text=True, cwd=lab.folder, check=True)
    module = {"needy.so": (lab.folder / "needy.so").read_bytes()}
    wheel = write_wheel(lab.folder / "index/needy", "needy", "1.0", module)
    page = {"index/needy/index.html": f'<a href="{wheel.name}">{wheel.name}</a>'}
    lab.write(page, pip=["needy"])
    index = {"PIP_EXTRA_INDEX_URL": (lab.folder / "index").as_uri()}
    said = lab("bundle", env=index, expect=1).stderr
    assert "failed its audit" in said and "libabsent.so" in said and "[library-missing]" in said
    assert list(lab.out.glob("*.tar")) == []
    assert "[library-missing]" in lab("render", env=index, expect=1).stderr
    assert not (lab.out / lab.name).exists()


@pytest.mark.full
def test_newer_volumes_are_used_although_an_older_tar_lies_beside_them(lab):
    lab.write()
    lab("bundle")
    lab.write(env={"NEWER": "yes"})
    lab("bundle", "--split", "50M")
    assert (lab.out / f"{lab.name}.tar").exists()
    assert lab.python("import os; print(os.environ['NEWER'])", "--engine", "host") == "yes"


@pytest.mark.full
@pytest.mark.usefixtures("docker_client")
@pytest.mark.parametrize(
    ("command", "status"),
    [("tree --version", "passed"), ("test -e /usr/share/doc/sl/copyright", "failed")],
)
def test_make_runs_the_commands_in_a_bundle_that_has_programs(lab, command, status):
    lab.write(apt=["tree", "sl"], smoke=[command])
    report = lab.make(expect=int(status == "failed"))
    assert report["status"] == status
    assert statuses(report)["command 1"] == "passed"
    assert statuses(report)["bundle command 1"] == status


def test_a_bundle_with_an_open_gap_is_written_and_incomplete(lab):
    lab.write(gaps=[{"name": "emd", "what": "emd was left out"}])
    printed = json.loads(lab("bundle", "--json", expect=3).stdout)
    assert [gap["package"] for gap in printed["gaps"]] == ["emd"]
    assert (lab.out / f"{lab.name}.tar").is_file()
    assert json.loads(lab("bundle", "--json", "--without", "emd").stdout)["gaps"] == []


def test_sign_gives_a_bundle_that_names_its_signer(lab, tmp_path):
    key = make_key(tmp_path / "ours")
    lab.write()
    lab("bundle", "--sign", tmp_path / "absent", expect=2)
    lab("bundle", "--sign", key)
    trust = {"ENVBUILD_SIGNERS": allow(key)}
    assert envbuild_json("verify", lab.out / f"{lab.name}.tar", env=trust)["signer"] == "ours"
