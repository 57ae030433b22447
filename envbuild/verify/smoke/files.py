"""Assemble the probe's files, which an image or a bundle carries to test itself."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from envbuild.core.resources import PACKAGE
from envbuild.core.secrets import quote_masks
from envbuild.verify.fake_gpu.files import fake_gpu_files
from envbuild.verify.smoke.probe.envbuild_probe.spec import LIBRARIES, SPEC_FILE, Spec

ENTRY = "smoke.py"
_PROBE = Path(__file__).resolve().parent / "probe"

# Each package with the modules to import for it.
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
    scripts: Sequence[str] = (),
) -> dict[str, bytes]:
    """Return the content of each file, by its relative path.

    `checks` holds the text of each library's check.py, by the module that it tests. `Spec`
    explains the other arguments.
    """
    files = {ENTRY: (_PROBE / ENTRY).read_bytes()}
    for path in sorted((_PROBE / "envbuild_probe").rglob("*.py")):
        files[path.relative_to(_PROBE).as_posix()] = path.read_bytes()
    # The probe walks the checkout itself, so a bundle can test a checkout that has changed since.
    for path in sorted((PACKAGE / "source/imports").glob("*.py")):
        files[f"envbuild_probe/imports/{path.name}"] = path.read_bytes()
    for name, content in fake_gpu_files().items():
        files[f"envbuild_probe/{name}"] = content
    for module, text in checks.items():
        files[f"{LIBRARIES}/{module}.py"] = text.encode()
    spec = Spec(
        imports=_as_lists(imports),
        cuda=cuda,
        commands=[quote_masks(command) for command in commands],
        if_present=_as_lists(if_present or {}),
        gpu_modules=list(gpu_modules),
        slim_for=[f"sm_{sm}" for sm in slim_for],
        scripts=list(scripts),
    )
    files[SPEC_FILE] = spec.encode()
    return files


def _as_lists(modules: Modules) -> dict[str, list[str]]:
    return {package: list(names) for package, names in modules.items()}
