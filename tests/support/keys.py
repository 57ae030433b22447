"""SSH keys for signing, and files that allow them."""

import subprocess

from tests.support.registry import needs


def make_key(path, passphrase=""):
    needs("ssh-keygen")
    subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", passphrase, "-f", path], check=True)
    return path


def allow(key, options=""):
    """Write an allowed_signers file in which the key has its file's name."""
    path = key.with_suffix(".signers")
    path.write_text(f"{key.name} {options} {key.with_suffix('.pub').read_text()}")
    return path
