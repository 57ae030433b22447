"""Layers that are unpacked side by side give the same files as an image does."""

from envbuild.core.tars import bytes_member, folder_member, symlink_member, tar_chunks
from envbuild.engine.image import Layer
from envbuild.engine.unpacking import unpack_layers


def layer(path, *members):
    size = path.write_bytes(b"".join(tar_chunks([folder_member("env"), *members])))
    return Layer(path.name, path, "", size)


def test_the_highest_layer_wins_although_a_lower_one_takes_longer(tmp_path):
    many = [bytes_member(f"env/{number}", b"") for number in range(2000)]
    shared = [bytes_member("env/file", b"old"), bytes_member("env/link", b"old")]
    lower = layer(tmp_path / "lower", *many, *shared)
    upper = layer(
        tmp_path / "upper", bytes_member("env/file", b"new"), symlink_member("env/link", "file")
    )

    unpack_layers([lower, upper], tmp_path / "root")

    env = tmp_path / "root/env"
    assert (env / "file").read_bytes() == b"new"
    assert (env / "link").is_symlink()
    assert len(list(env.iterdir())) == 2002
