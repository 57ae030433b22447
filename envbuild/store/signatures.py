"""Sign with an SSH key, and check a signature against an `allowed_signers` file.

OpenSSH's `ssh-keygen -Y` does the cryptography, so keys in an agent or on a token work too.
"""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from envbuild.core.errors import EnvbuildError, InputError, Location
from envbuild.core.files import sha256_of
from envbuild.core.processes import Finished, run_program

# A signature holds its namespace, so one made for git, or for a wheel, is worthless for a bundle.
Namespace = Literal["envbuild-wheel", "envbuild-bundle"]

SIGNERS = "ENVBUILD_SIGNERS"
_INSTALL_OPENSSH = "Install OpenSSH 8.2 or later: Debian's openssh-client, or conda's openssh."


class BadSignature(EnvbuildError):
    """The content was changed after it was signed."""


class UnknownSigner(EnvbuildError):
    """The signature is sound, but its key is not one that may sign this."""


@dataclass(frozen=True)
class SigningKey:
    """A key that has been seen to sign. Get it from `load_key`."""

    path: Path
    # The hash of the key's file. With it, a build is out of date once that file holds a new key.
    sha256: str


def load_key(path: Path) -> SigningKey:
    """Try a key at once, so that a long build does not fail at its end."""
    path = path.expanduser().absolute()
    if not path.is_file():
        fix = "Name an SSH key. `ssh-keygen -t ed25519 -f KEY` makes one."
        raise InputError("there is no such key", fix, Location(str(path)))
    key = SigningKey(path, sha256_of(path))
    sign(b"", key, "envbuild-wheel")
    return key


def sign(content: bytes, key: SigningKey, namespace: Namespace) -> bytes:
    """Return the signature of a text."""
    result = _ssh_keygen("sign", "-f", key.path, "-n", namespace, content=content)
    if result.returncode:
        # The last line has the reason. Any before it are a banner.
        reason = result.stderr.strip().rpartition("\n")[2]
        raise InputError(
            f"ssh-keygen cannot sign with this key: {reason}",
            "Name a private key that only you can read. If it has a passphrase, `ssh-add` it.",
            Location(str(key.path)),
        )
    return result.stdout.encode()


def signers_file() -> Path | None:
    """Return the `allowed_signers` file that ENVBUILD_SIGNERS names, if that is set."""
    name = os.environ.get(SIGNERS)
    if not name:
        return None
    path = Path(name).expanduser().absolute()
    if not (path.is_file() and os.access(path, os.R_OK)):
        fix = "Name a file in which each line has a name and a public key."
        raise InputError(f"{SIGNERS} names a file that cannot be read", fix, Location(str(path)))
    return path


def signer_of(content: bytes, signature: bytes, signers: Path, namespace: Namespace) -> str:
    """Return the name under which `signers` lists the key that signed this content.

    Raise BadSignature or UnknownSigner if there is none.
    """
    with tempfile.NamedTemporaryFile(suffix=".sig") as file:
        file.write(signature)
        file.flush()
        checked = ("-n", namespace, "-s", file.name)
        if _ssh_keygen("check-novalidate", *checked, content=content).returncode:
            raise BadSignature("its signature does not match it")
        found = _ssh_keygen("find-principals", "-f", signers, "-s", file.name)
        for name in found.stdout.splitlines():
            verified = _ssh_keygen("verify", "-f", signers, "-I", name, *checked, content=content)
            if verified.returncode == 0:
                return name
    raise UnknownSigner(f"it is signed by a key that {signers} does not allow")


def _ssh_keygen(operation: str, *arguments: str | Path, content: bytes = b"") -> Finished:
    """Run one operation of `ssh-keygen -Y` on this content."""
    try:
        text = content.decode()
    except UnicodeDecodeError:  # envbuild signs only text
        raise BadSignature("its signature does not match it") from None
    try:
        result = run_program(["ssh-keygen", "-Y", operation, *arguments], stdin=text)
    except FileNotFoundError:
        raise EnvbuildError("signatures need ssh-keygen", _INSTALL_OPENSSH) from None
    if "usage: ssh-keygen" in result.stderr:
        raise EnvbuildError("this ssh-keygen is too old for signatures", _INSTALL_OPENSSH)
    if "No user exists" in result.stderr:  # as in a container that runs under an arbitrary uid
        cause = f"ssh-keygen does not run, because the user {os.getuid()} has no account"
        raise EnvbuildError(cause, "Run as a user who is listed in /etc/passwd.")
    return result
