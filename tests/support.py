"""Helpers that tests of every package share."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ENVBUILD = [sys.executable, "-m", "envbuild"]
# The parts of a cache that are never edited, so that two caches can share their files.
REUSABLE = ("files", "micromamba", "python", "toolchains", "layers", "wheels", "repacked")


def envbuild(*arguments, expect=0, env=None, **options):
    """Run the real command, and hold it to an exit code and to showing no traceback of its own."""
    result = subprocess.run(
        [*ENVBUILD, *map(str, arguments)],
        capture_output=True,
        text=True,
        env={**os.environ, **{name: str(value) for name, value in (env or {}).items()}},
        **options,
    )
    shown = result.stdout + result.stderr
    assert 'envbuild/cli/app.py", line' not in shown, shown
    assert result.returncode == expect, shown
    return result


def envbuild_json(*arguments, **options):
    return json.loads(envbuild(*arguments, "--json", **options).stdout)


def write_recipe(path, **fields):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(fields))
    return path


def statuses(report, device="cpu"):
    return {one["name"]: one["status"] for one in report["checks"] if one["device"] == device}


def commit_all(folder, tag):
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init", "-q"], ["add", "-A"], ["commit", "-qm", tag], ["tag", tag]):
        subprocess.run([*git, *command], check=True)
    return folder


def link_cache(source, target, kinds=REUSABLE):
    """A new cache that starts with some of another's entries."""
    from envbuild.store.cache import open_cache

    def link(file, copy):
        try:
            os.link(file, copy)
        except OSError:
            shutil.copy2(file, copy)

    with open_cache(target):
        for kind in (kind for kind in kinds if (source / kind).exists()):
            shutil.copytree(source / kind, target / kind, symlinks=True, copy_function=link)
    return target


def make_in_process(recipe, out, *, without=(), sources=(), prepare_only=False, **fields):
    """What `make` gives; or its files alone, with no image and no smoke test."""
    from envbuild.cli.requests import one_request
    from envbuild.pipeline.engines import choose_engine
    from envbuild.pipeline.make import make
    from envbuild.pipeline.prepare import prepare
    from envbuild.pipeline.settling import settle
    from envbuild.pipeline.workshop import drop_core_image
    from envbuild.store.cache import open_cache
    from envbuild.store.downloads import Downloader

    request = one_request(str(recipe), out, without, sources, **fields)
    if not prepare_only:
        return make(request)
    with open_cache() as cache:
        downloader, client = Downloader(cache), choose_engine(request)
        try:
            return prepare(settle(request, downloader), downloader, client)[0]
        finally:
            drop_core_image(client, request.name)


def remove_images(*names):
    import docker

    for name in filter(None, names):
        with suppress(docker.errors.DockerException):
            docker.from_env(timeout=600).images.remove(name)


def container_output(client, image, command, **options):
    """The SDK's `run` follows the log, and may miss the end of it."""
    container = client.containers.create(image, command, **{"network_mode": "none", **options})
    try:
        container.start()
        assert container.wait()["StatusCode"] == 0, container.logs()
        return container.logs(stderr=False)
    finally:
        container.remove(force=True)


def eventually(condition):
    for _ in range(600):
        if condition():
            return True
        time.sleep(0.1)
    return False
