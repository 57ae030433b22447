"""The probe as files, for an image or a bundle."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from envbuild.core.resources import PACKAGE
from envbuild.verify.smoke.probe.envbuild_probe.spec import LIBRARIES, SPEC_FILE, Spec

PROBE = Path(__file__).resolve().parent / "probe"
ENTRY = "smoke.py"
# The probe walks the checkout itself, so a bundle can test a checkout that has changed since.
_IMPORT_GRAPH = sorted((PACKAGE / "source/imports").glob("*.py"))

Modules = Mapping[str, Sequence[str]]


def probe_files(
    *,
    imports: Modules,
    cuda: str | None,
    commands: Sequence[str],
    checks: Mapping[str, str],
    if_present: Modules | None = None,
    gpu_modules: Sequence[str] = (),
    slim_for: Sequence[int] = (),
) -> dict[str, bytes]:
    """The files by relative path. If a package has no modules here, its metadata lists them."""
    spec = Spec(
        _lists(imports),
        cuda,
        list(commands),
        _lists(if_present or {}),
        list(gpu_modules),
        [f"sm_{sm}" for sm in slim_for],
    )
    paths = [PROBE / ENTRY, *sorted((PROBE / "envbuild_probe").rglob("*.py"))]
    return {
        **{path.relative_to(PROBE).as_posix(): path.read_bytes() for path in paths},
        **{f"envbuild_probe/imports/{path.name}": path.read_bytes() for path in _IMPORT_GRAPH},
        **{f"{LIBRARIES}/{module}.py": text.encode() for module, text in checks.items()},
        SPEC_FILE: spec.encode(),
    }


def _lists(modules: Modules) -> dict[str, list[str]]:
    return {name: list(each) for name, each in modules.items()}
