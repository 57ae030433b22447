"""Which of a README's commands are rehearsed, and in what form."""

import pytest

from envbuild.verify.rehearsal.readme import MOST_COMMANDS, RehearsedCommand, readme_commands
from tests.support.common import write_files

MAIN = ["test.py", "train.py", "tools/fit.py"]


@pytest.mark.parametrize(
    ("written", "rehearsed"),
    [
        ("$ python train.py --lr 1 # fast", "python train.py --lr 1"),
        ("Then run `python train.py`.", "python train.py"),
        ("python train.py \\\n  --a 1 \\\n  --b 2", "python train.py --a 1 --b 2"),
        ("python train.py -s <path to data> -n ${NAME} [--resume x]", "python train.py -s 1 -n 1"),
        ("CUDA_VISIBLE_DEVICES=3 PYTHONPATH=. python train.py", "PYTHONPATH=. python train.py"),
        ("python train.py -a <small | large> -b {x|y}", "python train.py -a small -b x"),
        ("python train.py > log 2>&1 &", "python train.py"),
        ("torchrun --nproc_per_node=8 train.py", "torchrun --nproc_per_node=1 train.py"),
        ("cd tools\npython fit.py", "cd tools && python fit.py"),
        ("python -m tools.fit", "python -m tools.fit"),
        ("bash scripts/go.sh 0", "bash scripts/go.sh 0"),
        ("bash scripts/download.sh", None),
        ("python setup.py install", None),
        ("python train.py 'unclosed", None),
    ],
)
def test_a_command_is_made_runnable_or_passed_over(tmp_path, written, rehearsed):
    scripts = {"scripts/go.sh": "python train.py --gpu $1", "scripts/download.sh": "wget x"}
    write_files(tmp_path, {"README.md": f"# Paper\n{written}\n", **scripts})
    commands = [command.text for command in readme_commands(tmp_path, MAIN)]
    assert commands == ([rehearsed] if rehearsed else [])


def test_a_readme_beside_a_main_script_is_read_too(tmp_path):
    write_files(tmp_path, {"torch/README.md": "python main.py"})
    commands = readme_commands(tmp_path, ["torch/main.py", "other/main.py"])
    assert commands == [RehearsedCommand("cd torch && python main.py", "torch/README.md:1")]


def test_each_script_is_rehearsed_once_with_training_first_and_only_a_few(tmp_path):
    scripts = [f"eval_{number}.py" for number in range(5)] + ["train.py"]
    lines = [f"python {script} --seed {seed}" for script in scripts for seed in (1, 2)]
    write_files(tmp_path, {"README.md": "\n".join(lines)})
    commands = readme_commands(tmp_path, scripts)
    assert commands[0] == RehearsedCommand("python train.py --seed 1", "README.md:11")
    assert len(commands) == MOST_COMMANDS
