from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envbuild.core.errors import InputError
from envbuild.ship.publish.destination import ImageFile, Reference, parse_destination

TEAM = Reference("registry.example.com", "team/env", "v1")


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("registry.example.com/team/env:v1", TEAM),
        (" docker://Registry.Example.com/team/env:v1\r", TEAM),
        ("https://registry.example.com/team/env:v1/", TEAM),
        ("registry.example.com#team/env:v1", TEAM),
        ("localhost/env", Reference("localhost", "env", "latest")),
        ("[::1]:5000/a__b.c-d:V_1.0", Reference("[::1]:5000", "a__b.c-d", "V_1.0")),
        ("http://harbor:80/env", Reference("harbor:80", "env", "latest", plain=True)),
        ("docker://example.com/env.tar", Reference("example.com", "env.tar", "latest")),
        ("env.tar", ImageFile("archive", Path("env.tar"))),
        ("oci-archive:images/env", ImageFile("archive", Path("images/env"))),
        ("./v1.0/点 云.SIF", ImageFile("sif", Path("v1.0/点 云.SIF"))),
        ("~/env.sqsh", ImageFile("squashfs", Path.home() / "env.sqsh")),
        ("/home/a@b/env.squashfs", ImageFile("squashfs", Path("/home/a@b/env.squashfs"))),
    ],
)
def test_destinations_as_people_type_them(typed, meant):
    assert parse_destination(typed) == meant


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("", "names neither"),
        ("team/env:v1", "names neither"),
        ("env.tar.gz", "names neither"),
        ("./images/env", "names neither"),
        ("example.com:70000/env", "names neither"),
        ("example.com/Team/env", "small letters"),
        ("example.com/../env", "cannot be an image's name"),
        (f"example.com/{'a' * 300}", "cannot be an image's name"),
        (f"example.com/{'a' * 200}!", "cannot be an image's name"),
        ("example.com/env:2.3.1+cu118", "cannot be a tag"),
        ("example.com/env:", "cannot be a tag"),
        (f"example.com/env@sha256:{'0' * 64}", "end DEST with a tag"),
        ("example.com/env.sif", "could be a file or an image"),
        ("oras://example.com/env.sif", "does not publish to oras://"),
        ("docker-archive:/", "is not a file"),
    ],
)
def test_bad_destinations_are_explained(typed, said):
    with pytest.raises(InputError, match=said):
        parse_destination(typed)


def test_a_folder_with_a_dot_is_no_registry(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "v1.0").mkdir()
    assert parse_destination("v1.0/env.sif") == ImageFile("sif", Path("v1.0/env.sif"))


@pytest.mark.parametrize("form", ["{}/env", "docker://{}/env", "{}/env.tar", "ftp://{}/env"])
def test_a_password_in_dest_is_not_repeated(form):
    with pytest.raises(InputError) as caught:
        parse_destination(form.format("me:hunter2@example.com"))
    assert "hunter2" not in str(caught.value)


@given(st.lists(st.sampled_from([*"/:.@#~[] aZ9-", "docker://", "x.test", ".sif"])).map("".join))
def test_any_text_is_read_or_refused(typed):
    with suppress(InputError):
        found = parse_destination(typed)
        assert isinstance(found, ImageFile) or parse_destination(f"docker://{found}") == found
