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
    """With no `user`, the secret is an OAuth refresh token."""

    user: str | None
    secret: str = field(repr=False)


def docker_login(host: str) -> Login | None:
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
    return Login(entry["username"], entry["password"]) if entry.get("password") else None


def tls_context(host: str) -> ssl.SSLContext:
    """The system's authorities, with those and the client certificate of Docker's `certs.d`."""
    context = ssl.create_default_context()
    folders = (
        Path("/etc/docker"),
        Unix("docker").user_config_path,
        settings_folder(),
    )
    for folder in (parent / "certs.d" / host for parent in folders):
        for file in sorted(folder.iterdir()) if os.access(folder, os.R_OK | os.X_OK) else ():
            try:
                if file.suffix == ".crt":
                    context.load_verify_locations(file)
                elif file.suffix == ".cert":
                    context.load_cert_chain(file, file.with_suffix(".key"))
            except OSError as error:
                cause = f"the certificate cannot be used: {error.strerror}"
                raise InputError(cause, "Replace or remove it.", Location(str(file))) from error
    return context
