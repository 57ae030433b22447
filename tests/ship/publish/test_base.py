"""Reading a user's base image from the output of `docker save`."""

import bz2
import gzip
import json
import lzma

import pytest
import zstandard

from envbuild.ship.publish.base import unpack_saved_image
from tests.support.images import layer


@pytest.mark.parametrize(
    "compress", [bytes, gzip.compress, zstandard.compress, bz2.compress, lzma.compress]
)
def test_layers_are_read_in_any_compression(compress, tmp_path):
    content = layer(tmp_path, "inner", {"etc/note": b"base"}).path.read_bytes()
    config = {"config": {"Env": ["A=1"]}}
    # Docker's classic store saves a repeated layer as a link to the first copy.
    manifest = [{"Config": "c.json", "Layers": ["a/layer.tar", "b/layer.tar"]}]
    files = {
        "manifest.json": json.dumps(manifest).encode(),
        "c.json": json.dumps(config).encode(),
        "a/layer.tar": compress(content),
        "b/layer.tar": "../a/layer.tar",
    }
    unpack_saved_image(layer(tmp_path, "saved", files).path, tmp_path)
    assert json.loads((tmp_path / "config.json").read_bytes()) == config
    assert (tmp_path / "1.tar").read_bytes() == (tmp_path / "2.tar").read_bytes() == content
