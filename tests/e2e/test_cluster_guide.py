"""The commands of the guide for a lab's cluster work, on a real Slurm and with real Lmod."""

import os
import re
import shlex
import subprocess

import pytest

from tests.support.common import ENVBUILD, ROOT
from tests.support.lmod import lmod_start
from tests.support.slurm import running_slurm, wait_for
from tests.support.small_bundle import fake_programs
from tests.support.tiny import Lab, module_source, setup_script
from tests.support.users import as_plain_user

GUIDE = ROOT / "docs/guide/run-a-cluster.md"
FILES = {
    "ops/setup.py": setup_script("name='ops', ext_modules=[Extension('ops', ['ops.c'])]"),
    "ops/ops.c": module_source("ops"),
    "train.py": "import ops, sys\nprint('trained', ops.value, 'in', sys.prefix)\n",
}


@pytest.mark.full
def test_the_guide_leads_from_a_recipe_to_an_upgrade_and_back(torch_index, tmp_path):
    shared, admin, home = tmp_path / "shared", tmp_path / "admin", tmp_path / "student"
    for folder in (shared, admin, home):
        folder.mkdir()
    tmp_path.chmod(0o755)
    Lab(admin, "lab").write(FILES, packages={"ops": {"path": "ops"}})
    text = GUIDE.read_text().replace("/shared", str(shared))
    blocks = re.findall(r"```sh\n(.*?)```", text, re.DOTALL)
    key, profile, compile_, install, add, submit, change, upgrade, go_back, without_recipe = blocks
    # As on most clusters, Docker is not used.
    wrapper = f'[ "$1" != make ] || set -- "$@" --engine=host\nexec {shlex.join(ENVBUILD)} "$@"'
    fake_programs(tmp_path / "bin", envbuild=wrapper)

    with running_slurm() as slurm:
        variables = os.environ | slurm.variables
        variables |= {
            "PATH": f"{tmp_path}/bin:{variables['PATH']}",
            "ENVBUILD_TORCH_INDEX": torch_index,
            # The nodes are smaller than the job script expects.
            "SBATCH_MEM_PER_NODE": "1G",
        }

        def run(commands, user=(), folder=admin):
            argv = [*user, "bash", "-ec", f"{lmod_start()}\n{profile}{commands}"]
            result = subprocess.run(argv, cwd=folder, env=variables, capture_output=True, text=True)
            assert result.returncode == 0, result.stdout + result.stderr
            return result.stdout

        run(key + compile_ + install)
        assert len(list(shared.glob("wheels/*/ops-*.whl"))) == 1

        student = as_plain_user(home, mounted={tmp_path: tmp_path})
        student += ["env", "-u", "XDG_DATA_HOME", f"HOME={home}"]
        run(add, student, home)
        run(submit)
        wait_for(lambda: not slurm.ask("squeue", "-h"))
        (log,) = admin.glob("lab-*.log")
        assert f"trained 42 in {shared}/envs/lab/1" in log.read_text()

        run(change + upgrade)
        run("module load lab && python -c 'import ops, plyfile, tabulate'", student, home)
        assert run(go_back).splitlines()[-1].split()[::2] == ["1", "default"]
        assert "trained 42" in run(without_recipe)
