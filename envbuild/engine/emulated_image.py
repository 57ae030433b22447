"""Run commands in an ARM image on an x86-64 machine, which Docker alone cannot do."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from envbuild.engine.emulation import Emulator
from envbuild.engine.host import HostSandbox
from envbuild.engine.image import Image
from envbuild.engine.protocol import SharedFolders
from envbuild.engine.sandbox import METADATA, PREFIX, Sandbox
from envbuild.engine.unpacking import unpack_layers

# The rest of the image is empty folders, where this machine's shared folders may lie.
_SHOWN = ("/usr", "/etc", "/bin", "/sbin", "/lib", PREFIX, METADATA)


@dataclass(frozen=True)
class EmulatedImage:
    """An image that is unpacked in a folder. All its programs run under qemu, the shell too."""

    root: Path
    variables: Mapping[str, str]
    emulator: Emulator

    @classmethod
    def unpack(cls, image: Image, root: Path, emulator: Emulator) -> "EmulatedImage":
        unpack_layers(image.layers, root, may_link=True)  # bubblewrap shows it read-only
        return cls(root, image.env, emulator)

    def sandbox(self, shared: SharedFolders, *, gpus: bool) -> Sandbox:
        """Return a sandbox in which the shared folders keep their own paths. It has no GPU."""
        return HostSandbox(
            Path(PREFIX),
            self.variables,
            writable=[*shared.writable],
            read_only=[*shared.read_only],
            emulator=self.emulator,
            system={self.root / place[1:]: place for place in _SHOWN},
        )
