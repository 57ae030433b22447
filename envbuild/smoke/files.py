"""The probe as files, for an image or a bundle."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from envbuild.smoke.probe.envbuild_probe.spec import SPEC_FILE, Spec

PROBE = Path(__file__).resolve().parent / "probe"
ENTRY = "smoke.py"


def probe_sources() -> dict[str, bytes]:
    """With no spec beside them, these check whatever an environment holds."""
    paths = [PROBE / ENTRY, *sorted((PROBE / "envbuild_probe").rglob("*.py"))]
    return {path.relative_to(PROBE).as_posix(): path.read_bytes() for path in paths}


def probe_files(
    *, imports: Mapping[str, Sequence[str]], cuda: str | None, commands: Sequence[str]
) -> dict[str, bytes]:
    """By relative path. A package with no modules is proven by those that its metadata lists."""
    spec = Spec({name: list(modules) for name, modules in imports.items()}, cuda, list(commands))
    return {**probe_sources(), SPEC_FILE: spec.encode()}
