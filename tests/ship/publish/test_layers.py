"""Compressing layers, and merging them."""

import ctypes
import gzip
import tarfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envbuild.core.errors import EnvbuildError
from envbuild.ship.publish import oci
from envbuild.ship.publish.flatten import flattened
from tests.support.images import layer, tiny_image


@given(st.lists(st.binary(max_size=600), max_size=4))
def test_gzip_reads_what_was_compressed(chunks):
    assert gzip.decompress(b"".join(oci.gzipped(chunks))) == b"".join(chunks)


@pytest.mark.heavy
def test_the_compressors_address_does_not_shape_the_bytes(tmp_path):
    names = ("opt/env", "x/t/env/lib", "opt/env/bin", "opt/env/bin/python")
    content = layer(tmp_path, "echoes", dict.fromkeys(names)).path.read_bytes()
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_void_p
    results, spacers = set(), []
    for _ in range(20_000):
        results.add(b"".join(oci.gzipped([content])))
        # Takes the place that the compressor left, so that the next one lies further on.
        spacers.append(libc.malloc(66_000))
    for spacer in spacers:
        libc.free(ctypes.c_void_p(spacer))
    assert len(results) == 1


def test_a_layer_is_compressed_once(image, cache, tmp_path):
    first = oci.oci_image(image, cache)
    changed = tiny_image(tmp_path, b"second")
    for unchanged in changed.layers[:2]:
        unchanged.path.unlink()
    second = oci.oci_image(changed, cache)
    assert second.layers[:2] == first.layers[:2]
    assert second.manifest.digest != first.manifest.digest


def merged(folder, *layers):
    paths = [layer(folder, str(number), entries).path for number, entries in enumerate(layers)]
    with flattened(paths) as tree, (folder / "flat.tar").open("wb") as out:
        tree.write(out)
    with tarfile.open(folder / "flat.tar") as tar:
        return {
            h.name: tar.extractfile(h).read() if h.isreg() else "=" * h.islnk() + h.linkname or None
            for h in tar
        }


@pytest.mark.parametrize(
    ("lower", "upper", "expected"),
    [
        ({"a": b"1", "b": b"1"}, {"./a": b"2"}, {"a": b"2", "b": b"1"}),
        ({"d": None, "d/a": b"1"}, {"d": None, "d/b": b"2"}, {"d": None, "d/a": b"1", "d/b": b"2"}),
        ({"d/a": b"1", "e": b"1"}, {".wh.d": b""}, {"e": b"1"}),
        ({"d/a": b"1"}, {"d/b": b"2", "d/.wh..wh..opq": b""}, {"d": None, "d/b": b"2"}),
        ({"d/a": b"1"}, {"d": "elsewhere"}, {"d": "elsewhere"}),
        ({"d": "/etc"}, {"d/a": b"2"}, {"d": None, "d/a": b"2"}),
        ({"z": b"1", "a": "=z"}, {}, {"a": b"1", "z": "=a"}),
        ({"a": b"1", "b": "=a"}, {"a": b"2"}, {"a": b"2", "b": b"1"}),
        ({"a": b"1", "b": "=a"}, {".wh.a": b""}, {"b": b"1"}),
    ],
)
def test_layers_merge_as_an_overlay_does(tmp_path, lower, upper, expected):
    assert merged(tmp_path, lower, upper) == expected


@pytest.mark.parametrize("entries", [{"../outside": b"1"}, {"link": "=missing"}])
def test_a_malformed_layer_is_refused(tmp_path, entries):
    with pytest.raises(EnvbuildError, match="is damaged"):
        merged(tmp_path, entries)
