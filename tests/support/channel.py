"""A conda channel on loopback: made-up files, and optionally a part of the real channel."""

import asyncio
import hashlib
import io
import json
import tarfile

from conda_package_streaming.package_streaming import stream_conda_component
from rattler import Channel as RealChannel
from rattler import Gateway

from envbuild.store.place import cache_root
from envbuild.store.settings import conda_mirrors
from tests.support.mirror import Redirect

SUBDIRS = ("linux-64", "noarch")


def files_in(package):
    """Read a real package's files, its metadata included."""
    files = {}
    for component in ("info", "pkg"):
        with package.open("rb") as file:
            for archive, member in stream_conda_component(package, file, component):
                if member.isfile():
                    files[member.name] = archive.extractfile(member).read()
    return files


class LoopbackChannel:
    def __init__(self, mirror):
        self._mirror = mirror
        self._records = {subdir: {} for subdir in SUBDIRS}
        self._publish()

    def _publish(self):
        for subdir, records in self._records.items():
            index = {"info": {"subdir": subdir}, "packages": {}, "packages.conda": {}}
            for file, record in records.items():
                index["packages.conda" if file.endswith(".conda") else "packages"][file] = record
            self._mirror.files[f"/conda-forge/{subdir}/repodata.json"] = json.dumps(index).encode()

    def pass_through(self, specs):
        """Offer the real channel's files that meet these specs. Call it before `take_over`."""
        real = conda_mirrors("conda-forge").urls[0]
        gateway = Gateway(cache_dir=cache_root() / "repodata")
        for records in asyncio.run(gateway.query([RealChannel(real)], SUBDIRS, list(specs), False)):
            for record in records:
                fields = json.loads(record.to_json())
                place = f"/conda-forge/{record.subdir}/{record.file_name}"
                self._mirror.files[place] = Redirect(fields.pop("url"))
                del fields["channel"], fields["fn"]
                self._records[record.subdir][record.file_name] = fields
        self._publish()

    def take_over(self, monkeypatch, folder):
        """Make this the user's mirror of conda-forge."""
        settings = {"mirrored_channels": {"conda-forge": [f"{self._mirror.url}/conda-forge"]}}
        (folder / "condarc").write_text(json.dumps(settings))
        monkeypatch.setenv("CONDARC", str(folder / "condarc"))

    def add(self, stem, *depends, files=None, constrains=()):
        """Add the file NAME-VERSION-BUILD. A build that ends in `_N` has the build number N."""
        name, version, build = stem.rsplit("-", 2)
        record = {
            "name": name,
            "version": version,
            "build": build,
            "build_number": int(build.rpartition("_")[2]),
            "depends": list(depends),
            "constrains": list(constrains),
            "subdir": "linux-64",
        }
        files = (
            {"info/files": b""} | (files or {}) | {"info/index.json": json.dumps(record).encode()}
        )
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w:bz2", compresslevel=1) as archive:
            for path, content in files.items():
                member = tarfile.TarInfo(path)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
        content, file = packed.getvalue(), f"{stem}.tar.bz2"
        record |= {name: hashlib.new(name, content).hexdigest() for name in ("md5", "sha256")}
        self._records["linux-64"][file] = record | {"size": len(content)}
        self._mirror.files[f"/conda-forge/linux-64/{file}"] = content
        self._publish()
        return file
