"""Give the same access to the files of a bundle or an image, whether it is a folder or a tar."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path

from envbuild.binaries.file_range import DamagedError, FileRange

# By its path inside the bundle or image, a function that opens each file. They are opened one at
# a time, because there may be thousands.
Files = Mapping[str, Callable[[], AbstractContextManager[FileRange]]]

MANIFEST = "manifest.json"
_LARGEST_DOCUMENT = 1 << 24
# The folders in which bundles and OCI layouts keep their files.
_FOLDERS = ("", "conda", "wheels", "blobs/sha256")


def files_in_folder(folder: Path) -> Files:
    """Return the files that matter of an unpacked bundle, a wheelhouse or an OCI layout."""
    files = {}
    for subfolder in _FOLDERS:
        for path in (folder / subfolder).glob("*"):
            if path.is_file():
                files[str(path.relative_to(folder))] = partial(_open_path, path)
    return files


@contextmanager
def _open_path(path: Path) -> Iterator[FileRange]:
    with path.open("rb") as file:
        yield FileRange.of(file)


def files_in_tar(members: Mapping[str, FileRange]) -> Files:
    """Return a tar's files, without the one folder that a bundle unpacks to."""
    top_names = {name.partition("/")[0] for name in members}
    top = f"{top_names.pop()}/" if len(top_names) == 1 else ""
    return {name.removeprefix(top): partial(_open_member, part) for name, part in members.items()}


def _open_member(member: FileRange) -> AbstractContextManager[FileRange]:
    return nullcontext(member)


def read_document(files: Files, path: str) -> bytes:
    """Return the bytes of a JSON document, up to a limit that no real one reaches."""
    with files[path]() as file:
        return file.peek(0, _LARGEST_DOCUMENT)


@contextmanager
def reading_manifest() -> Iterator[None]:
    """Report a manifest of the wrong shape as damage."""
    try:
        yield
    except (LookupError, TypeError, AttributeError) as error:
        raise DamagedError(f"its manifest does not describe its files: {error}") from error


def stated_gpus(value: object) -> tuple[str, ...]:
    """Return the GPUs in a manifest's or a label's list."""
    return tuple(str(gpu) for gpu in value) if isinstance(value, list) else ()
