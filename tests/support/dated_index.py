"""An index on loopback whose pages give upload times."""

import hashlib
import io
import tarfile
import zipfile


def _list(mirror, name, file, content, day):
    page, digest = f"/simple/{name}/", hashlib.sha256(content).hexdigest()
    time = f'data-upload-time="{day}T12:00:00Z"' if day else ""
    link = f'<a href="../../{file}#sha256={digest}" {time}>{file}</a>'
    mirror.files |= {page: mirror.files.get(page, b"") + link.encode(), f"/{file}": content}


def _metadata(name, version, needs):
    lines = "".join(f"Requires-Dist: {one}\n" for one in needs)
    return f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{lines}"


def publish(mirror, name, version, day, *needs, tags="py3-none-any"):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as wheel:
        wheel.writestr(f"{name}-{version}.dist-info/METADATA", _metadata(name, version, needs))
    _list(mirror, name, f"{name}-{version}-{tags}.whl", buffer.getvalue(), day)


def publish_sdist(mirror, name, version, day, *needs, code=""):
    """`code` is its build backend, which needs nothing from the index."""
    files = {
        "PKG-INFO": _metadata(name, version, needs),
        "backend.py": code,
        "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\n'
        'backend-path = ["."]\n',
    }
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as tar:
        for inner, text in files.items():
            member = tarfile.TarInfo(f"{name}-{version}/{inner}")
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    _list(mirror, name, f"{name}-{version}.tar.gz", buffer.getvalue(), day)


def use_index(mirror, cache, monkeypatch):
    monkeypatch.setenv("ENVBUILD_CACHE", str(cache.root))
    monkeypatch.setenv("PIP_INDEX_URL", f"{mirror.url}/simple")
    monkeypatch.delenv("PIP_EXTRA_INDEX_URL", raising=False)
