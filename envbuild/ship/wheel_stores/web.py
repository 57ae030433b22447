"""A wheel store on a web server, which serves the files of a store's folder as they are."""

from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import requests

from envbuild.core.errors import EnvbuildError
from envbuild.core.files import CHUNK
from envbuild.ship.wheel_stores.protocol import EntryUnreadable, receive
from envbuild.ship.wheel_stores.statement import (
    LARGEST_DOCUMENT,
    SIGNATURE,
    STATEMENT,
    Signed,
    WheelStatement,
)
from envbuild.store import http
from envbuild.store.settings import Transport


@dataclass(frozen=True)
class WebStore:
    """A store that can only be read. Its `url` has no final slash."""

    url: str

    def statement(self, key: str) -> Signed | None:
        text = self._document(key, STATEMENT)
        return Signed(text, self._document(key, SIGNATURE)) if text else None

    def download(self, statement: WheelStatement, target: Path) -> None:
        def attempt() -> None:
            with self._get(statement.key, statement.file) as response:
                receive(response.iter_content(CHUNK), statement, target)

        try:
            http.retrying(attempt)
        except requests.RequestException as error:
            raise EntryUnreadable(f"it cannot be downloaded: {http.describe(error)}") from None

    def _document(self, key: str, name: str) -> bytes:
        """Return the start of a file, or nothing if the server has no such file."""

        def attempt() -> bytes:
            with self._get(key, name) as response:
                return http.read_at_most(response, LARGEST_DOCUMENT)

        try:
            return http.retrying(attempt)
        except requests.RequestException as error:
            if http.is_not_found(error):
                return b""
            # A bucket that may not be listed answers 403 for a file that it lacks.
            if http.status_of(error) == 403:
                raise EntryUnreadable(http.describe(error)) from None
            raise EnvbuildError(http.describe(error)) from None

    def _get(self, key: str, name: str) -> requests.Response:
        return http.get(f"{self.url}/{key}/{quote(name)}", Transport())
