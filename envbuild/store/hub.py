"""Ask the Hugging Face hub, at the address and with the token that huggingface_hub is set to."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import huggingface_hub
from huggingface_hub import constants, errors
from huggingface_hub.hf_api import ModelInfo, RepoFile

from envbuild.core.errors import EnvbuildError, InputError, Location
from envbuild.store.downloads import Address
from envbuild.store.settings import Transport, timeout

_LOG_IN = "set HF_TOKEN or run `hf auth login`"


class HubUnreachable(EnvbuildError):
    """This error means that the hub did not answer."""


@dataclass(frozen=True)
class HubFile:
    """What the hub says of one file of a model."""

    size: int
    # The hub states it only for large files. Of the others it states git's hash.
    sha256: str | None
    blob: str


@dataclass(frozen=True)
class Model:
    """One commit of a model on the hub."""

    commit: str
    license: str | None
    is_gated: bool
    files: dict[str, HubFile]


def _token() -> str | None:
    """Return the user's token, unless there is none or huggingface_hub is told not to send it."""
    token = None if constants.HF_HUB_DISABLE_IMPLICIT_TOKEN else huggingface_hub.get_token()
    if token and not (token.isascii() and token.isprintable()):
        raise InputError("the Hugging Face token has characters that no token has", "Copy it anew.")
    return token


def remote_address(name: str, commit: str, path: str) -> Address:
    """Return the address of a model's file on the hub, with the user's token."""
    return huggingface_hub.hf_hub_url(name, path, revision=commit), Transport(token=_token())


def addresses(name: str, commit: str, path: str) -> Iterator[Address]:
    """Yield the addresses of a model's file. The user's own cache of the hub comes first."""
    cached = huggingface_hub.try_to_load_from_cache(name, path, revision=commit)
    if isinstance(cached, str):
        yield Path(cached).absolute().as_uri(), Transport()
    yield remote_address(name, commit, path)


@contextmanager
def _explaining_errors(name: str, revision: str, where: Location) -> Iterator[None]:
    """Turn the library's errors, which quote whatever the server sent, into envbuild's own."""
    has_token = bool(_token())
    try:
        yield
    except errors.GatedRepoError:
        problem = "your token's account has no access to it" if has_token else "no token is set"
        cause = f"{name} is gated, and {problem}"
        fix = f"Accept its terms at {constants.ENDPOINT}/{name}, then {_LOG_IN}."
        raise EnvbuildError(cause, fix, where) from None
    except errors.RevisionNotFoundError:
        cause = f"{name} has no branch, tag or commit {revision}"
        raise InputError(cause, "Correct `rev`.", where) from None
    except errors.RepositoryNotFoundError:
        cause = f"the hub has no model {name}"
        if has_token:
            cause += " that your token opens"
        fix = f"Correct the name. For a private model, {_LOG_IN}."
        raise InputError(cause, fix, where) from None
    except errors.OfflineModeIsEnabled:
        cause = f"{name} cannot be looked up while HF_HUB_OFFLINE or TRANSFORMERS_OFFLINE is set"
        raise HubUnreachable(cause, "Unset both, or run `deactivate`.", where) from None
    except errors.HfHubHTTPError as error:
        cause = f"the hub answered HTTP {error.response.status_code} for {name}"
        fix = "Check the name, HF_TOKEN and HF_ENDPOINT, and run again."
        raise HubUnreachable(cause, fix, where) from None
    except Exception as error:  # its HTTP client, and so these errors, change between releases
        cause = f"{constants.ENDPOINT} gave no usable answer for {name} ({type(error).__name__})"
        fix = "Check the network and the proxy, or name a mirror of the hub in HF_ENDPOINT."
        raise HubUnreachable(cause, fix, where) from None


def _license(info: ModelInfo) -> str | None:
    """Return the licences that a model's card states, or else those in its tags."""
    card = vars(info.card_data) if info.card_data else {}
    names = card.get("license_name") or card.get("license")
    if not names:
        tags = info.tags or []
        names = [tag.removeprefix("license:") for tag in tags if tag.startswith("license:")]
    if not isinstance(names, list):
        names = [names]
    return ", ".join(str(name) for name in names) or None


def look_up(name: str, revision: str, where: Location) -> Model:
    """Return the commit, licence and files of one revision of a model."""
    with _explaining_errors(name, revision, where):
        api = huggingface_hub.HfApi(token=_token() or False)
        info = api.model_info(name, revision=revision, timeout=timeout())
        files = {}
        for item in api.list_repo_tree(name, revision=info.sha, recursive=True):
            if isinstance(item, RepoFile):
                sha256 = item.lfs.sha256 if item.lfs else None
                files[item.path] = HubFile(item.size, sha256, item.blob_id)
        return Model(info.sha or "", _license(info), bool(info.gated), files)


def require_access(name: str, commit: str, path: str, where: Location) -> None:
    """Raise an error unless the user may download this file. Anyone may list a gated model."""
    with _explaining_errors(name, commit, where):
        url, transport = remote_address(name, commit, path)
        huggingface_hub.get_hf_file_metadata(url, token=transport.token or False, timeout=timeout())
