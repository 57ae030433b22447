"""The probe as files, for an image or a bundle."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from envbuild.smoke.probe.envbuild_probe.spec import SPEC_FILE, Spec

# It holds no spec, so run from here the probe checks whatever an environment has.
PROBE = Path(__file__).resolve().parent / "probe"
ENTRY = "smoke.py"


def probe_files(
    *, imports: Mapping[str, Sequence[str]], cuda: str | None, commands: Sequence[str]
) -> dict[str, bytes]:
    """By relative path. A package with no modules is proven by those that its metadata lists."""
    spec = Spec({name: list(modules) for name, modules in imports.items()}, cuda, list(commands))
    paths = [PROBE / ENTRY, *sorted((PROBE / "envbuild_probe").rglob("*.py"))]
    sources = {path.relative_to(PROBE).as_posix(): path.read_bytes() for path in paths}
    return {**sources, SPEC_FILE: spec.encode()}
