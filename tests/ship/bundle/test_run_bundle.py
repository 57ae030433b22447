"""`envbuild run BUNDLE`, with no recipe."""

import json
import subprocess
from pathlib import Path

from envbuild.ship.bundle.pack import write_bundle
from envbuild.store.signatures import load_key
from tests.support.common import envbuild
from tests.support.small_bundle import make_wheel

RELEASED = Path(__file__).with_name("released")


def test_a_signed_bundle_runs_with_a_pip_layer_and_an_unsigned_one_is_refused(
    small, cache, small_tar, tmp_path
):
    subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", tmp_path / "key"], check=True)
    (tmp_path / "signers").write_text(f"lab {(tmp_path / 'key.pub').read_text()}")
    (signed,) = write_bundle(small, cache, tmp_path, key=load_key(tmp_path / "key"))
    variables = {"ENVBUILD_CACHE": f"{tmp_path}/cache", "ENVBUILD_SIGNERS": f"{tmp_path}/signers"}

    def run(bundle, *words, **more):
        return envbuild("run", bundle, *words, cwd=tmp_path, env=variables, **more).stdout

    assert "kernels ran" not in run(small_tar, "--", "kernels", expect=1)
    wheel = make_wheel(tmp_path, "mine", {"mine.py": ""})
    script = f'pip install -q --no-index {wheel} && python -c "import mine" && kernels; exit $CODE'
    assert "kernels ran" in run(signed.path, "-e", "CODE=7", "--", "sh", "-c", script, expect=7)
    dropped = json.loads(run(signed.path, "--drop-pip", "--json"))
    assert (dropped["name"], [one["name"] for one in dropped["packages"]]) == ("small", ["mine"])


def test_a_delta_and_a_recipes_options_are_refused(tmp_path):
    assert "apply.sh" in envbuild("run", RELEASED / "tiny.delta.tar", expect=2).stderr
    envbuild("run", RELEASED / "tiny.tar", "--without", "kept", expect=2)
    envbuild("run", RELEASED / "tiny.tar", "--engine=docker", expect=2)
