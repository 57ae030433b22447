"""The small source package that makes pip refuse the wheels beside another torch.

A requirement such as `torch==2.3.1` cannot do that. It admits 2.3.1+cu118 and 2.3.1+cu121 alike,
and where it is not met, pip replaces the target's torch with one from its index.
"""

import gzip
import json
from dataclasses import dataclass
from pathlib import Path

from envbuild.core.tars import bytes_member, small_tar
from envbuild.ship.bundle.compiled.inside.torch_build import describe
from envbuild.ship.bundle.manifest import RequiredTorch
from envbuild.ship.bundle.members import Member, text_member

_INSIDE = Path(__file__).with_name("inside")
_PYPROJECT = """\
[build-system]
requires = []
build-backend = "torch_check.backend"
backend-path = ["."]
"""
_SMOKE_CHECK = """

from envbuild_probe.library import cpu_only, expect


@cpu_only
def check_build(device):
    cause = mismatch({needs!r}, installed_build())
    expect(not cause, cause)
"""


@dataclass(frozen=True)
class TorchGuard:
    """The guard is a package that every compiled wheel requires. Building it checks torch."""

    needs: RequiredTorch
    # Tells tarballs apart, so that one which is installed does not vouch for another.
    key: str

    @property
    def name(self) -> str:
        return f"envbuild-torch-check-{self.key}"

    @property
    def version(self) -> str:
        """Return a local version. PyPI takes none, so no stranger can publish this package."""
        return f"1+{self.needs.label}"

    @property
    def requirement(self) -> str:
        return f"{self.name}=={self.version}"

    def sdist(self) -> Member:
        """Return the guard's source distribution, whose build backend does the check."""
        stem = f"{self.name.replace('-', '_')}-{self.version}"
        needs = self.needs.model_dump()
        files = {
            "PKG-INFO": (
                f"Metadata-Version: 2.1\nName: {self.name}\nVersion: {self.version}\n"
                f"Summary: Lets pip install compiled wheels only beside {describe(needs)}\n"
            ),
            "package.json": json.dumps({"stem": stem, "needs": needs}),
            "pyproject.toml": _PYPROJECT,
        }
        for script in sorted(_INSIDE.glob("*.py")):
            files[f"torch_check/{script.name}"] = script.read_text()
        tar = small_tar(
            bytes_member(f"{stem}/{name}", text.encode()) for name, text in files.items()
        )
        return text_member(f"wheels/{stem}.tar.gz", gzip.compress(tar, mtime=0))

    def smoke_check(self) -> str:
        """Return the same comparison as a library's check, for a torch that changed since."""
        comparison = (_INSIDE / "torch_build.py").read_text()
        return comparison + _SMOKE_CHECK.format(needs=self.needs.model_dump())
