"""Find the Debian package of a program that a project starts."""

_NAMED_LIKE_THEIR_PACKAGE = frozenset(
    {"bzip2", "curl", "ffmpeg", "git", "gnuplot", "less", "make", "rsync", "unzip", "wget", "zip"}
)
_IN_OTHER_PACKAGES = {
    "7z": "p7zip-full",
    "Xvfb": "xvfb",
    "convert": "imagemagick",
    "dot": "graphviz",
    "ffprobe": "ffmpeg",
    "free": "procps",
    "mogrify": "imagemagick",
    "pkill": "procps",
    "ps": "procps",
    "xvfb-run": "xvfb",
    "xz": "xz-utils",
}


def debian_package_of_program(program: str) -> str | None:
    """Return the Debian package that holds a program, such as ffmpeg for ffprobe."""
    return program if program in _NAMED_LIKE_THEIR_PACKAGE else _IN_OTHER_PACKAGES.get(program)
