"""What Docker's own settings hold for a registry: a login, and certificates."""

import os
import ssl
import warnings
from dataclasses import dataclass, field
from pathlib import Path

import docker.auth
import docker.errors
from docker.utils.config import find_config_file
from platformdirs.unix import Unix

from envbuild.core.errors import EnvbuildError, InputError, Location
from envbuild.engine.daemon import settings_folder


@dataclass(frozen=True)
class Login:
    """A login is a user and a password. With no `user`, the secret is an OAuth refresh token."""

    user: str | None
    secret: str = field(repr=False)


def docker_login(host: str) -> Login | None:
    """Return what `docker login` stored for a registry, in its file or in a credential helper."""
    # Neither error is quoted or chained: its text may be the secret itself.
    try:
        settings = docker.auth.load_config()
    except (docker.errors.DockerException, ValueError, AttributeError, TypeError):
        fix = f"Mend or remove the file, then run `docker login {host}`."
        raise InputError(
            "Docker's logins are damaged", fix, Location(str(find_config_file()))
        ) from None
    registry = docker.auth.resolve_index_name(host)
    try:
        with warnings.catch_warnings(action="ignore"):
            stored = settings.resolve_authconfig(registry) or {}
    except (docker.errors.DockerException, ValueError, KeyError, TypeError):
        helper = f"docker-credential-{settings.get_credential_store(registry)}"
        raise EnvbuildError(
            f"the credential helper {helper} is missing, or failed for {host}",
            "Install or unlock it, or take it out of `credsStore` and `credHelpers`.",
            Location(str(find_config_file())),
        ) from None
    # The file's keys are in small letters, and a helper's in capitals.
    entry = {key.lower(): value for key, value in stored.items()}
    if entry.get("identitytoken"):
        return Login(None, entry["identitytoken"])
    if entry.get("password"):
        return Login(entry["username"], entry["password"])
    return None


def tls_context(host: str) -> ssl.SSLContext:
    """Return TLS settings with the system's authorities, and what Docker's `certs.d` adds.

    There, a .crt file is an authority, and a .cert file with its .key is a client certificate.
    """
    context = ssl.create_default_context()
    for parent in (Path("/etc/docker"), Unix("docker").user_config_path, settings_folder()):
        folder = parent / "certs.d" / host
        if not os.access(folder, os.R_OK | os.X_OK):
            continue
        for file in sorted(folder.iterdir()):
            try:
                if file.suffix == ".crt":
                    context.load_verify_locations(file)
                elif file.suffix == ".cert":
                    context.load_cert_chain(file, file.with_suffix(".key"))
            except OSError as error:
                cause = f"the certificate cannot be used: {error.strerror}"
                raise InputError(cause, "Replace or remove it.", Location(str(file))) from error
    return context
