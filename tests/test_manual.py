"""The manual is complete, its links and commands are valid, and its tutorial works."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from envbuild.cli.app import app
from envbuild.store.place import cache_root
from tests.support.common import ENVBUILD, ROOT, remove_images
from tests.support.slurm import running_slurm
from tests.support.small_bundle import fake_programs

DOCS = ROOT / "docs"
MANUAL = sorted(DOCS.rglob("*.md"))
GUIDE = sorted((DOCS / "guide").glob("*.md"))
REFERENCE = sorted((DOCS / "reference").glob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *MANUAL]
FENCED = re.compile(r"```(\w*)\n(.*?)```", re.DOTALL)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(text, language):
    return [body for kind, body in FENCED.findall(text) if kind == language]


def prose(page):
    return FENCED.sub("", page.read_text())


def pages_linked_from(page):
    names = re.findall(r"\]\(([^)#\s]+)", prose(page))
    return {(page.parent / name).resolve() for name in names}


def test_the_table_of_contents_lists_every_page():
    contents = DOCS / "README.md"
    assert set(MANUAL) - pages_linked_from(contents) == {contents}


def test_the_readme_lists_every_page_of_the_guide():
    assert set(GUIDE) - pages_linked_from(ROOT / "README.md") == set()


@pytest.mark.parametrize("page", GUIDE, ids=lambda page: page.name)
def test_each_page_of_the_guide_links_to_the_reference(page):
    assert pages_linked_from(page) & set(REFERENCE)


def test_the_reference_names_every_command_and_option():
    reference = "".join(page.read_text() for page in REFERENCE)
    overview = (DOCS / "reference/commands.md").read_text()
    documented = set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", reference))
    for name, command in typer.main.get_command(app).commands.items():
        assert f"`{name}`" in overview
        for parameter in command.params:
            if parameter.param_type_name == "option" and not parameter.hidden:
                assert documented & {*parameter.opts, *parameter.secondary_opts}, name


def test_one_page_lists_exactly_the_variables_that_exist():
    def named_in(files):
        texts = (file.read_bytes() for file in files if file.is_file() and file.suffix != ".pyc")
        return {name.decode() for text in texts for name in re.findall(rb"ENVBUILD_[A-Z]\w*", text)}

    folders = ("envbuild", "templates", "catalog", "scripts", "benchmarks")
    of_product = named_in(file for folder in folders for file in (ROOT / folder).rglob("*"))
    listed = named_in([DOCS / "reference/variables.md"])
    assert "ENVBUILD_CACHE" in of_product and of_product - listed == set()
    assert listed - of_product - named_in((ROOT / "tests").rglob("*.py")) == set()


@each_page
def test_every_link_leads_to_a_file_and_a_heading(page):
    def exists(link):
        name, _, anchor = link.partition("#")
        if not (file := page.parent / name if name else page).exists():
            return False
        headings = re.findall(r"(?m)^#+ (.*)", prose(file)) if anchor else [""]
        return anchor in (re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings)

    links = re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page))
    assert [link for link in links if not exists(link)] == []


@each_page
def test_every_envbuild_command_uses_options_that_exist(page):
    commands = typer.main.get_command(app).commands
    for line in re.findall(r"(?m)^envbuild [a-z].*", "".join(blocks(page.read_text(), "sh"))):
        _, name, *words = shlex.split(line.rstrip("\\").partition(" -- ")[0], comments=True)
        known = {flag for one in commands[name].params for flag in one.opts + one.secondary_opts}
        assert {word.partition("=")[0] for word in words if word.startswith("--")} <= known, line


def run_script(commands, folder, **variables):
    argv, env = ["bash", "-ec", "".join(commands)], os.environ | variables
    result = subprocess.run(argv, cwd=folder, env=env, input="", capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.full
def test_the_tutorial_leads_from_a_repository_to_a_job_with_no_network(tmp_path):
    text = (DOCS / "guide/tutorial.md").read_text()
    at_home, on_cluster = (blocks(part, "sh") for part in text.split("Log in to the cluster."))
    answer, verdict = blocks(text, "text")
    for name in ("home", "cluster", "bin"):
        (tmp_path / name).mkdir()
    fake_programs(tmp_path / "bin", envbuild=f'HOME={Path.home()} exec {shlex.join(ENVBUILD)} "$@"')
    path = f"{tmp_path}/bin:{os.environ['PATH']}"
    try:
        shown = run_script(
            at_home, ROOT, HOME=str(tmp_path / "home"), PATH=path, ENVBUILD_CACHE=str(cache_root())
        )
    finally:
        remove_images("envbuild/my-paper")
    assert "my-paper passed" in shown and answer in shown and verdict in shown
    assert not (tmp_path / "home/my-paper/last.pth").exists()

    for name in ("my-paper.tar", "code.tar.gz"):
        shutil.move(tmp_path / "home/my-paper/dist" / name, tmp_path / "cluster")
    shutil.rmtree(tmp_path / "home")
    with running_slurm() as slurm:  # its nodes have only loopback
        home = str(tmp_path / "cluster")
        assert run_script(on_cluster, home, HOME=home, **slurm.variables).endswith(answer)


@pytest.mark.full
def test_envbuild_itself_installs_from_a_folder_of_wheels(tmp_path):
    *_, collect, install = blocks((DOCS / "guide/install.md").read_text(), "sh")
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    run_script([collect.replace("envbuild-wheels", f"{tmp_path}/envbuild-wheels")], ROOT, PATH=path)
    commands = [install, "envbuild check cpu-pt200"]
    shown = run_script(commands, tmp_path, PATH=path, HOME=str(tmp_path), PYTHONPATH="")
    assert "cpu-pt200 is fine" in shown
