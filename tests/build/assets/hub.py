"""A Hugging Face hub on loopback, which hands its large files over to another server."""

import hashlib
import json
import threading
from contextlib import contextmanager
from urllib.parse import unquote, urlsplit

from tests.support.mirror import Handler, Mirror

TOKEN = "hf_SecretSecretSecret"


def _entry(path, content):
    blob = hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
    entry = {"type": "file", "path": path, "size": len(content), "oid": blob}
    if path.endswith((".safetensors", ".bin", ".pt")):
        sha256 = hashlib.sha256(content).hexdigest()
        entry["lfs"] = {"oid": sha256, "size": len(content), "pointerSize": 130}
    return entry


class HubHandler(Handler):
    def send_json(self, value):
        self.answer(200, json.dumps(value).encode(), {})

    def refuse(self, status, code):
        # A server may repeat what it was sent.
        said = f"{code} for {self.headers.get('Authorization')}"
        body = json.dumps({"error": said}).encode()
        self.answer(status, body, {"X-Error-Code": code, "X-Error-Message": said})

    def do_GET(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        hub.requests.append((self.path, dict(self.headers)))
        parts = path.removeprefix("/api/models").split("/")[1:]
        if len(parts) < 4 or (name := "/".join(parts[:2])) not in hub.refs:
            return self.refuse(401, "RepoNotFound")
        action, commit = parts[2], hub.refs[name].get(parts[3], parts[3])
        if commit not in hub.commits:
            return self.refuse(404, "RevisionNotFound")
        files, gated = hub.commits[commit], name in hub.gated
        if action == "revision":
            about = {"id": name, "sha": commit, "gated": gated and "manual"}
            return self.send_json(about | {"cardData": {"license": "mit"}})
        if action == "tree":
            return self.send_json([_entry(*one) for one in files.items()])
        if gated and self.headers.get("Authorization") != f"Bearer {TOKEN}":
            return self.refuse(401, "GatedRepo")
        entry = _entry(file := "/".join(parts[4:]), files[file])
        headers = {"X-Repo-Commit": commit, "ETag": f'"{entry["oid"]}"'}
        if "lfs" not in entry:
            return self.answer(200, hub.files.get(file, files[file]), headers)
        hub.storage.files[place := f"/{entry['lfs']['oid']}"] = files[file]
        storage = hub.storage.url.replace("127.0.0.1", "localhost")
        headers |= {"Location": storage + place, "X-Linked-Size": entry["size"]}
        return self.answer(302, b"", headers)


class Hub(Mirror):
    """`files` holds what is sent in place of a small file's listed content."""

    def __init__(self, storage):
        super().__init__()
        self.RequestHandlerClass = HubHandler
        self.storage, self.refs, self.commits, self.gated = storage, {}, {}, set()

    def push(self, name, files, branch="main"):
        commit = hashlib.sha1(repr((name, files)).encode()).hexdigest()
        self.commits[commit] = files
        self.refs.setdefault(name, {})[branch] = commit
        return commit


@contextmanager
def running_hub(storage):
    with Hub(storage) as hub:
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()
