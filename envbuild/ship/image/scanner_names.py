"""The CPE names under which the National Vulnerability Database lists conda's libraries.

No advisory database knows conda's own names. Debian's packages get no CPE, because their fixes
keep the old version number, and would show as open.
"""

import re

# The vendor and the product, by conda package.
_PRODUCTS = {
    "bzip2": "bzip:bzip2",
    "c-ares": "c-ares:c-ares",
    "curl": "haxx:curl",
    "expat": "libexpat_project:libexpat",
    "ffmpeg": "ffmpeg:ffmpeg",
    "freetype": "freetype:freetype",
    "git": "git-scm:git",
    "hdf5": "hdfgroup:hdf5",
    "krb5": "mit:kerberos_5",
    "libarchive": "libarchive:libarchive",
    "libcurl": "haxx:libcurl",
    "libexpat": "libexpat_project:libexpat",
    "libglib": "gnome:glib",
    "libjpeg-turbo": "libjpeg-turbo:libjpeg-turbo",
    "liblzma": "tukaani:xz",
    "libnghttp2": "nghttp2:nghttp2",
    "libopencv": "opencv:opencv",
    "libpng": "libpng:libpng",
    "libsqlite": "sqlite:sqlite",
    "libssh2": "libssh2:libssh2",
    "libtiff": "libtiff:libtiff",
    "libwebp-base": "webmproject:libwebp",
    "libxml2": "xmlsoft:libxml2",
    "libzlib": "zlib:zlib",
    "ncurses": "gnu:ncurses",
    "openjpeg": "uclouvain:openjpeg",
    "openssl": "openssl:openssl",
    "pcre2": "pcre:pcre2",
    "python": "python:python",
    "sqlite": "sqlite:sqlite",
    "xz": "tukaani:xz",
    "zlib": "zlib:zlib",
    "zstd": "facebook:zstandard",
}


def cpe_of(conda_package: str, version: str) -> str | None:
    """Return the CPE of one release of a conda package, if it is known."""
    product = _PRODUCTS.get(conda_package)
    if not product or not re.fullmatch(r"[\w.]+", version):
        return None
    return f"cpe:2.3:a:{product}:{version}:*:*:*:*:*:*:*"
