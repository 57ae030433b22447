"""Give a build the secrets that the lock masks, and keep them out of its log and its wheel."""

import os
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from envbuild.core.errors import EnvbuildError, InputError
from envbuild.core.secrets import mask_argument, mask_command, masked_parts
from envbuild.lock.model import MASK
from envbuild.source.packaging.job import Job

# A shorter value would turn up in a binary by chance.
_SHORTEST = 6


def _missing_secret(job: Job, name: str) -> InputError:
    cause = f"{job.name} is built with the secret {name}, and the recipe does not give its value"
    fix = f"Write the value in the package's entry, in place of {MASK}."
    return InputError(cause, fix, job.where)


def with_secrets(job: Job, variables: Mapping[str, str], arguments: Sequence[str]) -> Job:
    """Return the job with the recipe's values for all that the lock masks."""
    secrets: dict[str, str] = {}
    secret_values: dict[str, str] = {}
    for name, locked in job.source.env.items():
        if locked != MASK:
            continue
        value = variables.get(name, MASK)
        if value == MASK:
            raise _missing_secret(job, name)
        secrets[name] = value
        # Of CFLAGS="-O2 -DAPI_TOKEN=x", only x is secret.
        secret_parts = masked_parts(value, mask_command(value)) or [value]
        secret_values |= dict.fromkeys(secret_parts, name)

    unmasked = {mask_argument(argument): argument for argument in arguments}
    restored = []
    for locked in job.source.arguments:
        argument = unmasked.get(locked, locked) if MASK in locked else locked
        name = locked.lstrip("-").partition("=")[0]
        if MASK in argument:
            raise _missing_secret(job, name)
        restored.append(argument)
        secret_values |= dict.fromkeys(masked_parts(argument, locked), name)
    source = job.source.model_copy(update={"arguments": tuple(restored)})
    return replace(job, source=source, secrets=secrets, secret_values=secret_values)


def _secrets_of(job: Job) -> dict[bytes, str]:
    """Return each secret with its name, longest first, since one may contain another."""
    values = sorted(job.secret_values, key=len, reverse=True)
    return {os.fsencode(text): job.secret_values[text] for text in values if len(text) >= _SHORTEST}


@contextmanager
def masking_log(job: Job, log: Path) -> Iterator[None]:
    """Mask the job's secrets in the log when the block ends, as compilers print their options."""
    try:
        yield
    finally:
        for secret in _secrets_of(job):
            log.write_bytes(log.read_bytes().replace(secret, MASK.encode()))


def refuse_secrets(job: Job, wheel: Path) -> None:
    """Stop if the build has put one of its secrets into the wheel."""
    secrets = _secrets_of(job)
    if not secrets:
        return
    with zipfile.ZipFile(wheel) as archive:
        for member in archive.namelist():
            content = archive.read(member)
            for secret, name in secrets.items():
                if secret in content:
                    raise EnvbuildError(
                        f"the build of {job.name} put the secret in {name} into {member}",
                        "Have the code read it when it runs, and pass it with `envbuild run -e`. "
                        f"If it is no secret, list {name} under `not_secret`.",
                        job.where,
                    )
