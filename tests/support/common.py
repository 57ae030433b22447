"""Helpers that tests of every package share."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
ENVBUILD = [sys.executable, "-m", "envbuild"]
# The parts of a cache that are never edited, so that two caches can share their files.
REUSABLE = ("files", "micromamba", "python", "toolchains", "layers", "trees", "wheels", "repacked")
WITHOUT_WHEELS = tuple(kind for kind in REUSABLE if kind != "wheels")


def change_unnoticeably(path, old, new):
    """Replace some of a file's bytes with as many others, and keep its time."""
    before, content = path.stat(), path.read_bytes()
    assert old in content and len(old) == len(new)
    path.write_bytes(content.replace(old, new))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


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

    with open_cache(target):
        for kind in (kind for kind in kinds if (source / kind).exists()):
            # cp, because the trees have many files. A test beside this one may remove an entry.
            is_same_disk = source.stat().st_dev == target.stat().st_dev
            options = "-al" if is_same_disk else "-a"
            subprocess.run(["cp", options, source / kind, target], capture_output=True)
    return target


def request_for(recipe, out, *, without=(), sources=(), files=(), **options):
    from envbuild.cli.requests import one_request
    from envbuild.pipeline.build import Options

    return one_request(str(recipe), Options(out, **options), without, sources, files=files)


def make_in_process(recipe, out, *, prepare_only=False, **fields):
    """What `make` gives; or its files alone, with no image and no smoke test."""
    from envbuild.pipeline.commands.make import make, open_environment

    request = request_for(recipe, out, **fields)
    if not prepare_only:
        return make(request)
    with open_environment(request) as (_, environment):
        return environment


def forget_tables():
    """Tables and the catalog are read once per process."""
    for name, module in list(sys.modules.items()):
        if name.startswith("envbuild."):
            for value in vars(module).values():
                if hasattr(value, "cache_clear"):
                    value.cache_clear()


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


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder
