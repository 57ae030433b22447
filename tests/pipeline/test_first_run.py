"""`run` needs no `make` before it, and loads no package into Docker."""

import pytest

from envbuild.store.place import cache_root
from tests.support.common import link_cache
from tests.support.tiny import Lab

WHERE = "import numpy; print(numpy.__file__, numpy.ones(3).sum())"


@pytest.fixture(autouse=True)
def recipe(tiny_build, lab):
    lab.write()


@pytest.fixture
def cache(recipe, tmp_path_factory, monkeypatch):
    own = link_cache(cache_root(), tmp_path_factory.mktemp("cache"))
    monkeypatch.setenv("ENVBUILD_CACHE", str(own))
    return own


def test_the_environment_is_mounted_and_cannot_be_changed(lab, docker_client):
    assert lab.python(WHERE) == "/opt/env/lib/python3.9/site-packages/numpy/__init__.py 3.0"
    tags = [
        tag for image in docker_client.images.list(f"envbuild/{lab.name}") for tag in image.tags
    ]
    assert tags == [f"envbuild/{lab.name}:untested"]
    assert len(docker_client.images.get(tags[0]).attrs["RootFS"]["Layers"]) == 2
    assert not lab.out.exists() and "is not built" in lab("smoke", expect=2).stderr

    for change in ("echo >>", "chmod 600", "touch", "rm -f"):
        script = f"{change} /opt/env/lib/python3.9/os.py"
        said = lab("run", "--", "sh", "-c", f"({script}) || exit 7", expect=7).stderr
        assert "Read-only file system" in said and "unpack ..." not in said


def test_it_holds_the_files_of_the_tested_image(lab, docker_client):
    listing = "cd /opt/env; find . -type f -printf '%p %s %T@\\n' -o -printf '%p %l\\n' | sort; env"
    command = ("--", "sh", "-c", f"{listing} | grep -v HOSTNAME | sort")
    mounted = lab("run", *command).stdout
    lab.make("--no-bundle")
    tested = lab("run", *command)
    assert "untested" not in tested.stderr and tested.stdout == mounted


def test_a_pruned_environment_is_made_again(cache, lab, docker_client):
    lab("run", "--", "true")
    for entry in cache.glob("linked/*"):
        entry.rename(cache.with_name(entry.name))
    result = lab("run", "--", "python", "-c", WHERE)
    assert "no longer has the whole environment" in result.stderr and " 3.0" in result.stdout


def test_without_docker_it_runs_from_a_bundle(lab):
    assert lab.python(WHERE, "--engine=host").endswith("numpy/__init__.py 3.0")
    assert [path.name for path in lab.out.iterdir()] == [".untested"]


def test_one_run_on_the_host_takes_no_later_one_out_of_its_container(lab, docker_client):
    lab("run", "--engine=host", "--", "true")
    assert lab.python(WHERE).startswith("/opt/env/")


def test_a_change_on_the_host_stays_out_of_an_equal_recipes_environment(cache, lab, tmp_path):
    other = Lab(tmp_path / "other", lab.name)
    other.write()
    lab.python("import numpy; open(numpy.__file__, 'a').write('x = 1')", "--engine=host")
    assert other.python("import numpy; print(hasattr(numpy, 'x'))", "--engine=host") == "False"


def test_a_cache_in_the_current_folder_is_read_only(cache, lab, docker_client):
    inside = cache.rename(lab.folder / "cache")
    script = "touch mine && cat cache/CACHEDIR.TAG && ! touch cache/CACHEDIR.TAG"
    result = lab("run", "--", "sh", "-c", script, env={"ENVBUILD_CACHE": inside})
    assert "Read-only file system" in result.stderr
