"""The probe as files, for an image or a bundle."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from envbuild.smoke.probe.envbuild_probe.spec import LIBRARIES, SPEC_FILE, Spec

PROBE = Path(__file__).resolve().parent / "probe"
ENTRY = "smoke.py"

Modules = Mapping[str, Sequence[str]]


def probe_files(
    *,
    imports: Modules,
    cuda: str | None,
    commands: Sequence[str],
    checks: Mapping[str, str],
    if_present: Modules | None = None,
    gpu_modules: Sequence[str] = (),
) -> dict[str, bytes]:
    """By relative path. A package with no modules is proven by those that its metadata lists."""
    spec = Spec(_lists(imports), cuda, list(commands), _lists(if_present or {}), list(gpu_modules))
    paths = [PROBE / ENTRY, *sorted((PROBE / "envbuild_probe").rglob("*.py"))]
    return {
        **{path.relative_to(PROBE).as_posix(): path.read_bytes() for path in paths},
        **{f"{LIBRARIES}/{module}.py": text.encode() for module, text in checks.items()},
        SPEC_FILE: spec.encode(),
    }


def _lists(modules: Modules) -> dict[str, list[str]]:
    return {name: list(each) for name, each in modules.items()}
