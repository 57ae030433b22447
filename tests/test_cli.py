import pkgutil
import shlex
import subprocess
import sys

import pytest
import typer

from envbuild.cli import commands
from envbuild.cli.app import app
from envbuild.cli.help import EXAMPLES
from tests.support.common import ENVBUILD, envbuild, envbuild_json

NAMES = [module.name.rstrip("_") for module in pkgutil.iter_modules(commands.__path__)]


@pytest.mark.parametrize("name", NAMES)
def test_every_command_takes_json_and_has_an_example(name):
    text = envbuild(name, "--help").stdout
    assert "--json" in text and f"\n  envbuild {name}" in text.partition("\nExample")[2]
    assert max(map(len, text.splitlines())) <= 100 and "list[" not in text


def test_an_error_is_json_too(tmp_path):
    (tmp_path / "bad.yaml").write_text("cuda: cpu\ntorhc: 2.3.1\n")
    error = envbuild_json("make", "bad.yaml", cwd=tmp_path, expect=2)["error"]
    assert (error["file"], error["line"]) == ("bad.yaml", 2) and "torch" in error["fix"]


def test_a_terminal_that_knows_only_ascii_gets_no_traceback(tmp_path):
    (tmp_path / "点云.py").write_text("x.cuda()\n")
    result = envbuild("scan", tmp_path, env={"PYTHONIOENCODING": "ascii"}, expect=1)
    assert "\\u70b9\\u4e91.py:1" in result.stdout


LOSES_AN_INTERRUPT = """
import io, signal, sys
from envbuild.cli.app import app, run
from envbuild.core.events import step

class Response(io.IOBase):
    def close(self):
        signal.raise_signal(signal.{name})

@app.command()
def build():
    with step("first"):
        Response()
    print("it went on")

sys.argv[1:] = ["build"]
run()
"""


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_stop_that_lands_in_a_finalizer_is_not_lost(name):
    script = LOSES_AN_INTERRUPT.format(name=name)
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (130, ""), result.stderr


@pytest.mark.parametrize("words", [["make"], ["check", "x", "--nope"], ["run", "x", "--engine=y"]])
def test_a_usage_error_is_json_too(words):
    assert envbuild_json(*words, expect=2)["error"]["cause"]


@pytest.mark.parametrize(
    ("redirection", "code"),
    [("--json >/dev/full", 1), (">/dev/full", 1), (">&-", 0), ("--json >&- 2>&- <&-", 0)],
)
def test_an_output_that_is_full_or_closed_gives_no_traceback(redirection, code):
    argv = ["sh", "-c", f'"$@" check cpu-pt200 {redirection}', "sh", *ENVBUILD]
    result = subprocess.run(argv, capture_output=True, text=True)
    assert (result.returncode, "Error" in result.stderr) == (code, False), result.stderr


def test_help_has_whole_summaries_in_groups():
    text = envbuild("--help").stdout
    assert "..." not in text.partition("\n")[2] and "Prepare a repository:" in text
    assert all(f"\n  {name} " in text for name in NAMES)
    options = envbuild("make", "--help").stdout
    assert options.index("Form of the bundle:") < options.index("--split SIZE")


@pytest.mark.parametrize("example", [line for lines in EXAMPLES.values() for line in lines])
def test_every_example_in_the_help_is_a_valid_command(example):
    _, name, *words = shlex.split(example)
    command = typer.main.get_command(app).commands[name]
    command.make_context(name, [word for word in words if word != "--help"] or ["x"] * len(words))
