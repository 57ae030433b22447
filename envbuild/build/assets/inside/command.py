"""The weights and other files in this environment. Run `python -m envbuild_assets --help`."""

from __future__ import annotations

import argparse
import json
import os
import shlex
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).absolute().parents[3] / "share/envbuild/assets"
_CACHES = {"huggingface": ("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"), "torch": ("TORCH_HOME",)}


def assets() -> list[dict[str, Any]]:
    return list(json.loads((ROOT / "assets.json").read_bytes()))


def _files_under(folder: Path) -> list[Path]:
    return sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())


def _link(target: Path, link: Path) -> bool:
    """Whether a link was made. It replaces only a link into another environment's assets."""
    if link.is_symlink() and "share/envbuild/assets/" in os.readlink(link):
        if os.readlink(link) == str(target):
            return False
        link.unlink()
    if os.path.lexists(link):
        return False
    link.parent.mkdir(parents=True, exist_ok=True)
    try:
        link.symlink_to(target)
    except FileExistsError:  # another process of the same job came first
        return False
    return True


def show() -> None:
    for asset in assets():
        megabytes = sum(file["size"] for file in asset["files"]) / 1e6
        place = ROOT / asset["in"] / ("" if asset["kind"] == "hf" else asset["name"])
        print(f"{asset['kind']}: {asset['name']} ({megabytes:.1f} MB)\n  {place}")


def link(project: Path) -> None:
    for path in _files_under(ROOT / "files"):
        asset, place = ROOT / "files" / path, project / path
        if _link(asset, place):
            print(f"linked {place}", file=sys.stderr)
        elif not place.is_file() or place.stat().st_size != asset.stat().st_size:
            print(
                f"warning: {place} is not the locked asset, and is left as it is", file=sys.stderr
            )


def writable(folder: Path) -> None:
    for cache in (name for name in _CACHES if (ROOT / name).is_dir()):
        for path in _files_under(ROOT / cache):
            asset, place = ROOT / cache / path, folder / cache / path
            if "snapshots" in path.parts or cache == "torch":
                _link(asset, place)
            else:  # the libraries write to these
                place.parent.mkdir(parents=True, exist_ok=True)
                place.write_bytes(asset.read_bytes())
        for name in _CACHES[cache]:
            print(f"export {name}={shlex.quote(str(folder / cache))}")
    print("unset HF_HUB_OFFLINE TRANSFORMERS_OFFLINE")


def main() -> None:
    parser = argparse.ArgumentParser("python -m envbuild_assets", description="List the assets.")
    commands = parser.add_subparsers(dest="command")
    linking = commands.add_parser("link", help="link the `url` and `path` assets into a project")
    linking.add_argument("folder", nargs="?", default=os.environ.get("ENVBUILD_PROJECT", "."))
    opening = commands.add_parser("writable", help="print the variables that allow other downloads")
    opening.add_argument("folder", nargs="?", default="~/.cache/envbuild-assets")
    asked = parser.parse_args()
    if not asked.command:
        return show()
    try:
        folder = Path(os.path.abspath(os.path.expanduser(asked.folder)))
        return link(folder) if asked.command == "link" else writable(folder)
    except OSError as error:
        sys.exit(f"error: {error}\n  fix: Name a folder that you can write in.")


if __name__ == "__main__":
    main()
