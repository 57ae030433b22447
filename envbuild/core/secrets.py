"""Keep credentials out of messages, logs and locks."""

import re
from collections.abc import Callable

# From the end of a scheme to the next space, or to the next address in the text.
_AFTER_SCHEME = re.compile(r"(?<=://)(?:(?!://)\S)+")
_AT_HOST = re.compile(r"@(?:localhost|\d+(?:\.\d+){3}|(?:[\w-]+\.)+[a-zA-Z]+)[:/]")
_ESCAPES = {ord(mark): f"%{ord(mark):X}" for mark in "/?#@[]"}
_CONDA_TOKEN = re.compile(r"/t/[\w-]+(?=/)")
_QUERY_SECRET = re.compile(
    r"([?&][\w-]*(?:token|key|secret|password|signature|sig|credential)=)[^&\s'\"]+", re.IGNORECASE
)
_URL = re.compile(r"(?P<root>https?://(?:\*\*\*@)?(?P<host>[^/\s]+))(?P<path>/[^\s'\"()`<>?#]*)")
_INDEX_OPTION = re.compile(r"(?:index[-_]url|find[-_]links|(?<!\S)-[if])[\s='\"]*$", re.IGNORECASE)
# Lower-case words, versions and numbers, as people name folders.
_PLAIN_PART = re.compile(r"(?:(?:[a-z]{1,13}\d{0,3}|\d{1,10})?(?:[-_.+]|%2B|$))+")
_SECRET_WORD = re.compile(r"token|secret", re.IGNORECASE)
_SECRET_NAME = re.compile(r"(^|_)(TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|KEY)($|_)", re.I)
_SHORTEST_TOKEN = 8

# What looks like a token in the paths of this user's mirrors, by host.
_mirror_tokens: dict[str, set[str]] = {}


def redact(text: str) -> str:
    """Mask the passwords and tokens of every URL in `text`."""
    return _URL.sub(_masked_path, mask_credentials(text))


def mask_credentials(text: str) -> str:
    """Mask only logins and named tokens, so that two different addresses stay different."""
    text = _replace_logins(text, lambda _: "***@")
    text = _CONDA_TOKEN.sub("/t/***", text)
    return _QUERY_SECRET.sub(r"\1***", text)


def is_secret(name: str, value: str) -> bool:
    """Whether a variable seems to hold a password or a token."""
    return bool(_SECRET_NAME.search(name)) or mask_credentials(value) != value


def without_login(url: str) -> str:
    return _replace_logins(url, lambda _: "")


def escape_login(url: str) -> str:
    """Percent-encode what would make a parser take a part of the password for the host."""
    return _replace_logins(url, lambda login: f"{login.translate(_ESCAPES)}@")


def redact_index(url: str) -> str:
    """Mask the address of an index or a mirror, whose path may itself be an access token."""
    return _URL.sub(lambda found: _masked(found, _tokens(found["path"])), mask_credentials(url))


def remember_mirror(url: str) -> None:
    """From now on, mask the tokens in its path wherever an address of its host is shown."""
    if found := _URL.match(mask_credentials(url)):
        _mirror_tokens.setdefault(found["host"].lower(), set()).update(_tokens(found["path"]))


def _replace_logins(text: str, replace: Callable[[str], str]) -> str:
    def replaced(address: re.Match[str]) -> str:
        end = _end_of_login(address[0])
        return address[0] if end < 0 else replace(address[0][:end]) + address[0][end + 1 :]

    return _AFTER_SCHEME.sub(replaced, text)


def _end_of_login(address: str) -> int:
    """The index of the @ that ends the login, or -1. A password may hold unescaped slashes."""
    authority = address.partition("/")[0]
    user, colon, after_colon = authority.partition(":")
    if colon and not user.startswith("["):
        if host := _AT_HOST.search(address, len(user)):
            return host.start()
        # With no host after the @, `lab:8443/ops@v1` is a port, a path and a revision.
        if not after_colon.isdecimal() and (first := address.find("@", len(user))) >= 0:
            return first + address[first:].partition("/")[0].rfind("@")
    return authority.rfind("@")


def _tokens(path: str) -> set[str]:
    return {
        part
        for part in path.split("/")
        if len(part) >= _SHORTEST_TOKEN
        and (_SECRET_WORD.search(part) or not _PLAIN_PART.fullmatch(part))
    }


def _masked_path(url: re.Match[str]) -> str:
    """Other addresses keep their paths: a commit's hash looks just like a token."""
    before = url.string[max(0, url.start() - 20) : url.start()]
    index, simple, _ = f"{url['path'].rstrip('.,:;')}/".partition("/simple/")
    tokens = _tokens(index) if simple or _INDEX_OPTION.search(before) else set()
    return _masked(url, tokens | _mirror_tokens.get(url["host"].lower(), set()))


def _masked(url: re.Match[str], tokens: set[str]) -> str:
    path = url["path"]
    for token in sorted(tokens, key=len, reverse=True):
        path = path.replace(f"/{token}", "/***")
    return url["root"] + path
