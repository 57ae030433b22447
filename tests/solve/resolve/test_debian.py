"""Choosing and verifying Debian's mirrors: signatures by real gpg, and mirrors on loopback."""

import hashlib
import lzma
import os
import shutil
import subprocess
from dataclasses import replace

import pytest

from envbuild.build.toolchain.variables import compilers_key
from envbuild.core.errors import EnvbuildError, InputError, Location
from envbuild.core.events import listening
from envbuild.core.platform import Platform
from envbuild.lock.io import dump_lock, read_lock
from envbuild.lock.model import DebianPackage, Toolchain
from envbuild.pipeline.steps.debian import renewing_debian
from envbuild.solve.plan import locks
from envbuild.solve.resolve import debian, debian_release
from envbuild.store import http, settings
from envbuild.store.addresses import debian_file
from envbuild.store.cache import open_cache
from envbuild.store.downloads import Downloader
from tests.support import tiny
from tests.support.common import change_unnoticeably, request_for, write_recipe

pytestmark = pytest.mark.skipif(not shutil.which("gpg"), reason="GnuPG is not installed")

DEB = b"a package"
DEB_PATH = "pool/main/a/apt/apt_1_amd64.deb"
UPDATE_PATH = "pool/updates/main/a/apt/apt_2_amd64.deb"
INDEX = "main/binary-amd64/Packages.xz"
WHERE = Location("recipe.yaml")
JULY, AUGUST = "Sat, 11 Jul 2026 10:16:37 UTC", "Tue, 11 Aug 2026 10:16:37 UTC"
LONG_AGO = "Sun, 11 Jun 2023 10:16:37 UTC"


def entry(name, version, path=None, more="", pool="pool/main"):
    path = path or f"{pool}/{name[0]}/{name}/{name}_{version.split(':')[-1]}_amd64.deb"
    return (
        f"Package: {name}\nVersion: {version}\nFilename: {path}\nSize: {len(DEB)}\n"
        f"SHA256: {hashlib.sha256(DEB).hexdigest()}\n{more}\n"
    )


def update(name, version, more=""):
    return entry(name, version, more=more, pool="pool/updates/main")


def index_of(*entries):
    return lzma.compress("".join(entries).encode())


PACKAGES = index_of(entry("apt", "1"))


def release(origin="Debian", codename="bookworm", index=INDEX, packages=PACKAGES, date=JULY):
    return (
        f"Origin: {origin}\nCodename: {codename}\nDate: {date}\n"
        f"SHA256:\n {hashlib.sha256(packages).hexdigest()} {len(packages)} {index}\n"
    ).encode()


@pytest.fixture(scope="module")
def gpg(tmp_path_factory):
    home = tmp_path_factory.mktemp("gpg")
    home.chmod(0o700)

    def run(*arguments, content=None):
        argv = ["gpg", "--homedir", home, "--batch", "--quiet", "--passphrase=", *arguments]
        return subprocess.run(argv, input=content, capture_output=True, check=True).stdout

    for name in ("trusted", "stranger"):
        run("--quick-generate-key", name, "ed25519", "sign", "never")
    yield run
    subprocess.run(["gpgconf", "--homedir", home, "--kill", "gpg-agent"], check=True)


@pytest.fixture
def serve(mirror, gpg, tmp_path, monkeypatch):
    """Makes a folder of the loopback server a mirror. Debian's own services lie there too."""
    for name in [name for name in os.environ if name.startswith("ENVBUILD_DEBIAN")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(settings, "APT_FOLDER", tmp_path)
    monkeypatch.setattr(settings, "_debian_service", lambda name: f"{mirror.url}/{name}")
    (tmp_path / "keys.gpg").write_bytes(gpg("--export", "trusted"))
    monkeypatch.setenv("ENVBUILD_DEBIAN_KEYRING", str(tmp_path / "keys.gpg"))

    def serve_suite(folder, codename, text, packages, key):
        signed = gpg("--local-user", key, "--clearsign", content=text)
        mirror.files[f"/{folder}/dists/{codename}/InRelease"] = signed
        mirror.files[f"/{folder}/dists/{codename}/{INDEX}"] = packages

    def serving(folder, text=None, key="trusted", *, packages=PACKAGES, updates=(), head=""):
        serve_suite(folder, "bookworm", text or release(packages=packages), packages, key)
        index, codename = index_of(*updates), "bookworm-security"
        text = head.encode() + release(codename=codename, packages=index, date=AUGUST)
        serve_suite(f"{folder}-security", codename, text, index, "trusted")

    return serving


def lock_base(cache):
    suite = debian.DebianSuite(Downloader(cache), Platform.X86_64)
    (package,), _ = suite.system([], WHERE)
    return debian_file(package, suite.time)


@pytest.mark.parametrize(
    "text",
    [
        release(origin="Docker", index="stable/binary-amd64/Packages"),
        release(origin="Vendor"),
        release(codename="bookworm-security"),
        release(index="contrib/binary-amd64/Packages.xz"),
        release().replace(b"Jul", b"???"),
        b"<html>Log in to the guest network \xff</html>\n",
    ],
    ids=["docker", "vendor", "other suite", "no main", "no date", "portal"],
)
def test_only_debians_own_release_makes_a_mirror(mirror, serve, empty_cache, tmp_path, text):
    (tmp_path / "sources.list").write_text(f"deb {mirror.url}/linux/ubuntu jammy main")
    serve("linux/debian", text)
    with pytest.raises(EnvbuildError, match=r"(?s)linux/debian.*ENVBUILD_DEBIAN_MIRROR"):
        lock_base(empty_cache)
    serve("deb/debian")
    assert lock_base(empty_cache).size == len(DEB)
    assert f"/linux/debian/dists/bookworm/{INDEX}" not in dict(mirror.requests)


def test_an_archived_release_still_locks_and_downloads(mirror, serve, empty_cache):
    serve("archive/debian")
    mirror.files[f"/archive/debian/{DEB_PATH}"] = DEB
    assert Downloader(empty_cache).fetch(lock_base(empty_cache)).read_bytes() == DEB


@pytest.mark.parametrize("time", ["20260711T101637Z", "20260712T101637Z"])
def test_a_file_that_left_the_pool_comes_from_the_snapshot(mirror, serve, empty_cache, time):
    serve("deb/debian")
    mirror.files[f"/snapshot/archive/debian/{time}/{DEB_PATH}"] = DEB
    assert Downloader(empty_cache).fetch(lock_base(empty_cache)).read_bytes() == DEB


def test_a_named_mirror_is_the_only_one(mirror, serve, empty_cache, monkeypatch):
    monkeypatch.setenv("ENVBUILD_DEBIAN_MIRROR", f"{mirror.url}/own")
    serve("own")
    assert [url for url, _ in lock_base(empty_cache).addresses()] == [
        f"{mirror.url}/own/{DEB_PATH}"
    ]


@pytest.mark.parametrize("host_has_keys", [True, False])
@pytest.mark.parametrize("fault", ["stranger", "edited", "unsigned"])
def test_a_release_without_a_good_signature_is_refused(
    mirror, serve, empty_cache, monkeypatch, tmp_path, fault, host_has_keys
):
    monkeypatch.setattr(
        debian_release, "HOST_KEYRING", tmp_path / ("keys.gpg" if host_has_keys else "none")
    )
    serve("deb/debian", key="stranger" if fault == "stranger" else "trusted")
    monkeypatch.setenv("PATH", str(tmp_path))  # no gpgv
    path = "/deb/debian/dists/bookworm/InRelease"
    if fault != "stranger":
        edited = mirror.files[path].replace(b"10:16", b"11:16")
        mirror.files[path] = edited if fault == "edited" else release()
    with pytest.raises(EnvbuildError, match="does not carry Debian's signature"):
        lock_base(empty_cache)


def test_text_outside_the_signature_is_not_believed(mirror, serve, empty_cache):
    serve("deb/debian", release(origin="Vendor"))
    path = "/deb/debian/dists/bookworm/InRelease"
    mirror.files[path] = release() + b"\n" + mirror.files[path]
    with pytest.raises(EnvbuildError, match="origin"):
        lock_base(empty_cache)


def test_a_missing_component_is_named(serve, empty_cache):
    serve("deb/debian")
    with pytest.raises(EnvbuildError, match="non-free"):
        debian.DebianSuite(Downloader(empty_cache), Platform.X86_64).alone(["nvidia-cuda-toolkit"])


def test_a_machine_without_gpgv_locks(serve, empty_cache, monkeypatch, tmp_path):
    serve("deb/debian")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert lock_base(empty_cache).size == len(DEB)


@pytest.mark.parametrize("content", [None, b"no keys"])
def test_a_bad_keyring_is_named(serve, empty_cache, monkeypatch, tmp_path, content):
    serve("deb/debian")
    if content:
        (tmp_path / "bad.gpg").write_bytes(content)
    monkeypatch.setenv("ENVBUILD_DEBIAN_KEYRING", str(tmp_path / "bad.gpg"))
    with pytest.raises(InputError, match=r"bad\.gpg: this keyring"):
        lock_base(empty_cache)


@pytest.mark.parametrize(
    "packages",
    [
        index_of(entry("apt", "1", "pool/x.deb")),
        index_of(entry("apt", "1", "pool/main/../../x.deb")),
        index_of(entry("apt", "1").replace("Size: ", "Size: x")),
        index_of("Package: apt\nVersion: 1\n"),
        index_of(entry("apt", "1"), entry("apt", "no version")),
        b"not xz",
    ],
    ids=["flat pool", "way out", "size", "no file", "version", "not xz"],
)
def test_a_malformed_index_is_an_error_that_names_the_mirror(serve, empty_cache, packages):
    serve("deb/debian", packages=packages)
    with pytest.raises(EnvbuildError, match=r"(?s)deb/debian .*ENVBUILD_DEBIAN_MIRROR"):
        lock_base(empty_cache)


def test_the_highest_version_of_either_suite_is_locked(serve, empty_cache):
    main = index_of(
        entry("apt", "1", more="Depends: same, later\n"),
        *(entry("same", "1"), entry("later", "1:1"), entry("tool", "1.9"), entry("unused", "1")),
    )
    updates = [
        *(update("same", "1"), update("later", "2"), update("unused", "2"), update("libnew", "1")),
        *(update("tool", "1.10", "Depends: libnew\n"), update("tool", "1.10~rc1")),
    ]
    serve("deb/debian", packages=main, updates=updates)
    base, apt = debian.DebianSuite(Downloader(empty_cache), Platform.X86_64).system(["tool"], WHERE)
    assert [(package.name, package.version, package.published) for package in base + apt] == [
        ("apt", "1", None),
        ("later", "1:1", None),
        ("same", "1", None),
        ("libnew", "1", "20260811T101637Z"),
        ("tool", "1.10", "20260811T101637Z"),
    ]


def test_a_new_update_is_not_hidden_by_the_cached_answer(serve, empty_cache):
    serve("deb/debian")
    assert lock_base(empty_cache).file == "apt_1_amd64.deb"
    serve("deb/debian", updates=[update("apt", "2")])
    assert lock_base(empty_cache).file == "apt_2_amd64.deb"


def test_an_index_is_parsed_once_for_all_recipes(serve, empty_cache, monkeypatch):
    serve("deb/debian", packages=index_of(entry("apt", "1"), entry("git", "1")))
    lock_base(empty_cache)
    monkeypatch.delattr(debian, "_parse_index")
    _, (git,) = debian.DebianSuite(Downloader(empty_cache), Platform.X86_64).system(["git"], WHERE)
    assert git.file == "git_1_amd64.deb"


def test_a_damaged_copy_of_the_parsed_index_is_not_trusted(serve, empty_cache):
    serve("deb/debian", packages=index_of(entry("apt", "1"), entry("git", "1")))
    lock_base(empty_cache)
    parsed = empty_cache.root.glob("debian/*/index.json")
    change_unnoticeably(max(parsed, key=os.path.getsize), b"git_1", b"git_9")
    with open_cache(empty_cache.root) as next_run:
        _, (git,) = debian.DebianSuite(Downloader(next_run), Platform.X86_64).system(["git"], WHERE)
    assert git.file == "git_1_amd64.deb"


@pytest.mark.parametrize(
    "place",
    [
        "deb/debian-security",
        "archive/debian-security",
        "snapshot/archive/debian-security/20260811T101637Z",
    ],
)
def test_an_update_comes_from_the_security_archive(mirror, serve, empty_cache, place):
    serve("deb/debian", updates=[update("apt", "2")])
    mirror.files[f"/{place}/{UPDATE_PATH}"] = DEB
    assert Downloader(empty_cache).fetch(lock_base(empty_cache)).read_bytes() == DEB


@pytest.mark.parametrize("fault", ["missing", "unsigned"])
def test_locking_stops_without_signed_updates(mirror, serve, empty_cache, monkeypatch, fault):
    serve("deb/debian")
    unsigned = release(codename="bookworm-security") if fault == "unsigned" else None
    mirror.files["/deb/debian-security/dists/bookworm-security/InRelease"] = unsigned
    with pytest.raises(EnvbuildError, match="ENVBUILD_DEBIAN_SECURITY_MIRROR"):
        lock_base(empty_cache)
    serve("other", updates=[update("apt", "2")])
    monkeypatch.setenv("ENVBUILD_DEBIAN_SECURITY_MIRROR", f"{mirror.url}/other-security")
    assert lock_base(empty_cache).file == "apt_2_amd64.deb"
    monkeypatch.setenv("ENVBUILD_DEBIAN_SECURITY_MIRROR", "none")
    events = []
    with listening(events.append):
        assert lock_base(empty_cache).file == "apt_1_amd64.deb"
    assert "no security updates" in str(events)


def test_an_expired_copy_of_the_updates_is_the_last_resort(serve, empty_cache):
    serve("deb/debian", updates=[update("apt", "2")], head=f"Valid-Until: {LONG_AGO}\n")
    events = []
    with listening(events.append):
        assert lock_base(empty_cache).file == "apt_2_amd64.deb"
    assert "has expired" in str(events)
    serve("archive/debian", updates=[update("apt", "3")])
    assert lock_base(empty_cache).file == "apt_3_amd64.deb"


def locked_entry(name, version, **fields):
    """Return a package whose bytes differ from those of every file on the mirror."""
    file = f"{name}_{version}_amd64.deb"
    fields = {"folder": f"pool/main/{name[0]}/{name}", "size": len(file), **fields}
    sha256 = hashlib.sha256(file.encode()).hexdigest()
    return DebianPackage(name=name, version=version, file=file, sha256=sha256, **fields)


class Rotting:
    """A recipe whose lock holds version 0 of a base package, an `apt` package and nvcc."""

    def __init__(self, folder, mirror):
        self.recipe = write_recipe(folder / "project/old.yaml", **tiny.FIELDS)
        self.path, self.mirror = self.recipe.with_suffix(".lock.json"), mirror
        apt, tool, nvcc = (locked_entry(name, "0") for name in ("apt", "tool", "nvcc"))
        self.before = read_lock(tiny.LOCK).model_copy(
            update={
                "debian_time": "20260101T000000Z",
                "base": (apt,),
                "apt": (tool,),
                "toolchain": Toolchain(debian=(nvcc,)),
            }
        )
        self.path.write_text(dump_lock(self.before))
        for package in (apt, tool, nvcc):
            mirror.files[f"/deb/debian/{package.folder}/{package.file}"] = package.file.encode()
            mirror.files[f"/deb/debian/{package.folder}/{package.name}_1_amd64.deb"] = DEB

    def answer(self, name, status):
        self.mirror.files[f"/deb/debian/pool/main/{name[0]}/{name}/{name}_0_amd64.deb"] = status

    def download(self, **fields):
        """Download the lock's Debian files as a build does, and return the lock that was used."""

        def build(request):
            lock = request.planned.lock
            packages = (*lock.base, *lock.apt, *lock.toolchain.debian)
            with open_cache() as cache:
                for package in packages:
                    Downloader(cache).fetch(debian_file(package, lock.debian_time))
            return lock

        return renewing_debian(build, replace(request_for(self.recipe, self.path.parent), **fields))


@pytest.fixture
def rotting(serve, mirror, tmp_path, monkeypatch):
    monkeypatch.setenv("ENVBUILD_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(http, "ATTEMPTS", 1)
    packages = index_of(*(entry(name, "1") for name in ("apt", "tool", "nvcc")))
    non_free = "non-free/binary-amd64/Packages.xz"
    text = release(packages=packages) + release(index=non_free).splitlines(keepends=True)[-1]
    serve("deb/debian", text, packages=packages)
    mirror.files[f"/deb/debian/dists/bookworm/{non_free}"] = PACKAGES
    return Rotting(tmp_path, mirror)


def versions(lock):
    return [package.version for package in (*lock.base, *lock.apt, *lock.toolchain.debian)]


def test_a_lock_whose_files_are_there_is_left_alone(rotting):
    assert rotting.download() == rotting.before == read_lock(rotting.path)


@pytest.mark.parametrize(
    ("gone", "expected"),
    [(["apt"], "110"), (["tool"], "110"), (["nvcc"], "001"), (["apt", "nvcc"], "111")],
)
def test_a_deleted_file_renews_its_own_part_alone(rotting, gone, expected):
    for name in gone:
        rotting.answer(name, 404)
    events = []
    with listening(events.append):
        lock = rotting.download()
    assert versions(lock) == list(expected) and read_lock(rotting.path) == lock
    assert f"Debian has replaced {gone[0]}_0_amd64.deb" in str(events)
    debian_fields = {"debian_time", "base", "apt", "toolchain"}
    before, after = (dict(state) for state in (rotting.before, lock))
    assert {name for name in after if after[name] != before[name]} <= debian_fields
    assert (compilers_key(lock, None) == compilers_key(rotting.before, None)) == (expected == "110")
    # Each file is still looked for in the snapshot of its own day.
    for package in (*lock.base, *lock.toolchain.debian):
        day = {"0": "20260101T000000Z", "1": "20260711T101637Z"}[package.version]
        assert (package.published or lock.debian_time) == day


def test_locked_forbids_the_renewal_and_gives_the_fix(rotting):
    rotting.answer("apt", 404)
    with pytest.raises(EnvbuildError, match=r"replaced apt_0.*--locked.*\nRun `envbuild lock "):
        rotting.download(locked=True)
    assert read_lock(rotting.path) == rotting.before


@pytest.mark.parametrize("fault", ["all down", "mirror down", "still listed", "mirror behind"])
def test_a_fault_of_the_network_or_the_mirror_renews_nothing(rotting, mirror, serve, fault):
    rotting.answer("apt", 503 if "down" in fault else 404)
    if fault == "all down":
        mirror.faults += [503] * 20
    elif fault == "mirror down":  # the archive and the snapshots still answer 404
        mirror.files["/deb/debian/dists/bookworm/InRelease"] = 503
    elif fault == "still listed":
        serve("deb/debian", packages=index_of(entry("apt", "0"), entry("tool", "1")))
    else:
        serve("deb/debian", release(date=LONG_AGO))
    with pytest.raises(EnvbuildError, match=r"apt_0_amd64\.deb could not be downloaded"):
        rotting.download()
    assert read_lock(rotting.path) == rotting.before


def test_a_lock_that_cannot_be_written_is_renewed_for_this_build(rotting):
    rotting.answer("apt", 404)
    # Permissions would not stop root, but a folder in the place of the writer's mutex does.
    rotting.path.with_name(f".{rotting.path.name}.writing").mkdir()
    events = []
    with listening(events.append):
        assert versions(rotting.download()) == list("110")
    assert "cannot be written" in str(events) and read_lock(rotting.path) == rotting.before


def test_an_installed_envbuild_renews_a_shipped_lock_into_the_current_folder(
    rotting, monkeypatch, tmp_path
):
    rotting.answer("apt", 404)
    monkeypatch.setattr(locks, "INSTALLED", True)
    monkeypatch.setattr(locks, "shipped", lambda name: rotting.path.parent)
    monkeypatch.chdir(tmp_path)
    assert rotting.download() == read_lock(tmp_path / rotting.path.name) != rotting.before
    assert read_lock(rotting.path) == rotting.before


@pytest.mark.heavy
def test_debians_real_releases_are_verified_on_a_host_with_no_keyring(monkeypatch, tmp_path):
    monkeypatch.setattr(debian_release, "HOST_KEYRING", tmp_path / "none")
    with open_cache() as cache:
        base, _ = debian.DebianSuite(Downloader(cache), Platform.X86_64).system([], WHERE)
    assert {"apt", "libc6"} <= {package.name for package in base}
