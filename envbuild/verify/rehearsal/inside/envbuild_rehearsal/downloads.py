"""Note each address that a command tries to download from. The attempt then fails by itself.

Run as `python -m envbuild_rehearsal.downloads PROGRAM ARGUMENTS`, this stands in for wget and curl.
"""

from __future__ import annotations

import functools
import os
import sys
from types import ModuleType
from typing import Any, Sequence

from . import journal
from .wrapping import after_import, before_each_call

# For each program, the options that name the file to write, and its exit code without a network.
PROGRAMS = {"wget": (("-O", "--output-document"), 4), "curl": (("-o", "--output"), 6)}


def _note(address: Any, destination: Any = None) -> None:
    path = os.path.abspath(os.fsdecode(destination)) if destination else ""
    journal.note(journal.DOWNLOAD, str(address), path)


def _note_request(client: Any, request: Any, *args: Any, **kwargs: Any) -> None:
    """Note a request of requests or of httpx, unless it sends something."""
    if request.method in ("GET", "HEAD"):
        _note(request.url)


def _watch_urllib(module: ModuleType) -> None:
    def note_opened(opener: Any, fullurl: Any, data: Any = None, *args: Any, **kwargs: Any) -> None:
        if data is None and getattr(fullurl, "data", None) is None:
            _note(getattr(fullurl, "full_url", fullurl))

    def note_retrieved(url: Any, filename: Any = None, *args: Any, **kwargs: Any) -> None:
        _note(url, filename)

    before_each_call(module.OpenerDirector, "open", note_opened)
    before_each_call(module, "urlretrieve", note_retrieved)


def _watch_torch_hub(module: ModuleType) -> None:
    def note_file(url: Any, dst: Any, *args: Any, **kwargs: Any) -> None:
        _note(url, dst)

    before_each_call(module, "download_url_to_file", note_file)


def _watch_hugging_face(module: Any) -> None:
    """Note the files that the hub's cache lacks. Offline, the library makes no request for them."""
    download = module.hf_hub_download

    @functools.wraps(download)
    def download_noted(repo_id: str, filename: str, *args: Any, **kwargs: Any) -> Any:
        try:
            return download(repo_id, filename, *args, **kwargs)
        except (OSError, ValueError) as error:
            if type(error).__name__ != "EntryNotFoundError":  # the model is known to have none
                place = {key: kwargs.get(key) for key in ("subfolder", "repo_type", "revision")}
                _note(module.hf_hub_url(repo_id, filename, **place))
            raise

    module.hf_hub_download = download_noted


def watch() -> None:
    """Watch the libraries through which Python code downloads."""
    after_import("urllib.request", _watch_urllib)
    after_import("torch.hub", _watch_torch_hub)
    after_import("huggingface_hub.file_download", _watch_hugging_face)
    after_import("requests", lambda module: before_each_call(module.Session, "send", _note_request))
    after_import("httpx", lambda module: before_each_call(module.Client, "send", _note_request))


def _value_of(options: Sequence[str], arguments: Sequence[str]) -> str:
    """Return the value of an option, written as `-O FILE`, `-qO FILE` or `--option=FILE`."""
    short, long = options
    for argument, following in zip(arguments, [*arguments[1:], ""]):
        is_short = argument[:1] == "-" and argument[1:].isalpha() and argument[-1] == short[-1]
        if is_short or argument == long:
            return following
        if argument.startswith(f"{long}="):
            return argument.partition("=")[2]
    return ""


def _stand_in(program: str, *arguments: str) -> int:
    """Note what wget or curl was to fetch, and fail as it would without a network."""
    options, exit_code = PROGRAMS[program]
    named = _value_of(options, arguments)
    folder = _value_of(("-P", "--directory-prefix"), arguments) if program == "wget" else ""
    for address in arguments:
        if not address.startswith(("http://", "https://")):
            continue
        destination = named
        if not named and (program == "wget" or "-O" in arguments):
            destination = os.path.join(folder, address.partition("?")[0].rpartition("/")[2])
        _note(address, None if destination == "-" else destination)
    print(f"{program}: Network is unreachable in a rehearsal", file=sys.stderr)
    return exit_code


if __name__ == "__main__":
    sys.exit(_stand_in(*sys.argv[1:]))
