"""Keep credentials out of messages, logs and locks."""

import re
from collections.abc import Callable, Collection
from itertools import pairwise

from envbuild.core.secret_names import names_secret

_MASK = "***"
# From the end of a scheme to the next space, or to the next address in the text.
_AFTER_SCHEME = re.compile(r"(?<=://)(?:(?!://)\S)+")
_AT_HOST = re.compile(r"@(?:localhost|\d+(?:\.\d+){3}|(?:[\w-]+\.)+[a-zA-Z]+)[:/]")
_ESCAPES = {ord(mark): f"%{ord(mark):X}" for mark in "/?#@[]"}
_CONDA_TOKEN = re.compile(r"/t/[\w-]+(?=/)")
_PARAMETER = re.compile(r"(?P<start>[?&](?P<name>[\w.-]+)=)(?P<value>[^&\s'\"]+)")
# A query is masked also without its host, because HTTP libraries print only the path.
_QUERY = re.compile(r"(?<=[\w/*])\?[\w.-]+(?:=|&)[^\s'\"]+")
_SECRET_PARAMETER = re.compile(r".*(token|key|signature|sig)", re.IGNORECASE)
# What a server's signature covers. It is new in every copy of a signed address.
_SIGNING = re.compile(r"x-(amz|goog)-.*|expires|policy|key-pair-id|awsaccesskeyid", re.IGNORECASE)
_ACCESS_KEY = re.compile(r"api|app|access|auth|private|secret|subscription", re.IGNORECASE)
_URL = re.compile(r"(?P<root>https?://(?:\*\*\*@)?(?P<host>[^/\s]+))(?P<path>/[^\s'\"()`<>?#]*)")
_INDEX_OPTION = re.compile(r"(?:index[-_]url|find[-_]links|(?<!\S)-[if])[\s='\"]*$", re.IGNORECASE)
# Lower-case words, versions and numbers, as people name folders.
_PLAIN_PART = re.compile(r"(?:(?:[a-z]{1,13}\d{0,3}|\d{1,10})?(?:[-_.+]|%2B|$))+")
_SECRET_WORD = re.compile(r"token|secret", re.IGNORECASE)
_SHORTEST_TOKEN = 8
# The tokens of Hugging Face, GitHub, GitLab, PyPI, OpenAI, Slack, AWS and Google, and JWTs.
_KNOWN_TOKEN = re.compile(
    r"(?<![A-Za-z0-9])(?:hf_[A-Za-z0-9]{30,}|gh[pousr]_\w{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}"
    r"|pypi-AgE[\w-]{30,}|sk-(?=[\w-]*[A-Z])[\w-]{30,}|xox[abprs]-[\w-]{20,}|AKIA[A-Z0-9]{16}"
    r"|AIza[\w-]{35}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+)"
)
# Over ssh, a lone name before the host is an account.
_SSH_ACCOUNT = re.compile(r"ssh://[\w.-]+@")
# A whole word of eight or more characters with a digit, which is no option, path or Python.
_LONG_VALUE = r"(?![-/.])(?=[^\s'\"]*\d)(?P<value>[^\s'\"`;&|()<>\[,]{8,})(?![^\s'\";&|])"
# An override with one of these names leaves no doubt, however short its value is.
_CERTAIN_NAME = r"[\w.]*(?:api_?key|password|secret|(?:auth|access|api|hf|hub)[._]token)"
# Settings in a command: NAME=value, -DNAME=value, --name=value, --name value and name='value'.
# A lower-case name alone does not count, as `key=len` may be Python.
_SETTINGS = (
    re.compile(r"(?:(?<![\w-])|(?<=-D))(?P<name>[A-Z][A-Z0-9_]*)=(?P<value>[^\s'\"`;&|()]+)"),
    re.compile(r"(?<![\w-])--(?P<name>\w[\w-]*)(?:=| +(?!-))(?P<value>[^\s'\"`;&|()<>]+)"),
    re.compile(r"(?<![\w.-])(?P<name>[\w.-]+)=(?P<quote>['\"])(?P<value>[^'\"]+)(?P=quote)"),
    # An option with quotes: --name 'value' and '--name=value'.
    re.compile(r"(?<![\w-])--(?P<name>\w[\w-]*) +(?P<quote>['\"])(?P<value>[^'\"]+)(?P=quote)"),
    re.compile(r"(?P<quote>['\"])--(?P<name>\w[\w-]*)=(?P<value>[^'\"]+)(?P=quote)"),
    # Overrides of a configuration: group.name=value for Hydra, and GROUP.NAME value for yacs.
    # Many of their keys are no secrets, so the name or the value must leave little doubt.
    re.compile(rf"(?<![^\s'\"])\+*(?P<name>[\w.]+)={_LONG_VALUE}"),
    re.compile(rf"(?<!\S)(?P<name>[A-Z][A-Z0-9]*[._][A-Z0-9._]+) +{_LONG_VALUE}"),
    re.compile(
        rf"(?<![^\s'\"])\+*(?P<name>{_CERTAIN_NAME})="
        r"(?P<value>[^\s'\"`;&|()\[,.]+)(?![^\s'\";&|])"
    ),
    # After `export` and the like, the next word is another name, and no value.
    re.compile(
        r"(?<!\S)(?<!export )(?<!unset )(?<!-e )(?<!--env )(?=[A-Z0-9._]+ )"
        rf"(?P<name>(?i:{_CERTAIN_NAME})) +(?P<value>\w[^\s'\"`;&|()<>]*)"
    ),
    # A connection string's password=value, and JSON's "token": "value".
    re.compile(r"(?i)(?<![^\s;'\"])(?P<name>password|passwd|pwd)=(?P<value>[^\s'\"`;&|()]+)"),
    re.compile(r'"(?P<name>[\w.-]+)": *"(?P<value>[^"]+)"'),
    # The same as Python prints it, and an option in a list of arguments: "--name", "value".
    re.compile(r"'(?P<name>[\w.-]+)': *'(?P<value>[^']+)'"),
    re.compile(
        r"['\"]--(?P<name>\w[\w-]*)['\"],\s*(?P<quote>['\"])(?!-)(?P<value>(?:\\.|[^\\])*?)(?P=quote)"
    ),
    re.compile(r"(?P<name>Authorization): *(?:\w+ +)?(?P<value>[^\s'\"]+)", re.IGNORECASE),
)
_LOGGED_SETTING = re.compile(r"(?<![\w.-])(?P<name>[\w.-]+)=(?P<value>[^\s'\"`;&|(),=]+)")
# As curl takes a login. A user's and a group's number, as in `-u 1000:1000`, are none.
_USER_OPTION = re.compile(r"(?<!\S)((?:-u|--user)[ =]+['\"]?[A-Za-z][\w.@-]*:)[^\s'\"$][^\s'\"]*")
_WANDB_LOGIN = re.compile(r"(\bwandb +login +(?:--\S+ +)*['\"]?)\w[\w-]{19,}")
# A mask, or else a quoted or escaped part of a command, in which a mask is harmless.
_MASK_OR_QUOTED = re.compile(r"""\*\*\*|'[^']*'|"(?:\\.|[^"\\])*"|\\.""", re.DOTALL)
_ARGUMENT = re.compile(r"\A(?:-D|-*)(?P<name>[\w.-]+)=(?P<value>.+)", re.DOTALL)
# These name files by hashes and by people's account names, and have no tokens in their paths.
_PUBLIC_HOST = re.compile(
    r"(.*\.)?(github|githubusercontent|gitlab)\.com|files\.pythonhosted\.org|huggingface\.co"
)
_BEFORE_A_COMMIT = ("archive", "blob", "commit", "raw", "resolve", "tree")

# What looks like a token in the paths of this user's mirrors and sources, by host.
_path_tokens: dict[str, set[str]] = {}


def redact(text: str) -> str:
    """Mask the secrets in a message, and every value of a query, since any may be a token."""
    return _QUERY.sub(lambda query: _PARAMETER.sub(r"\g<start>***", query[0]), mask_urls(text))


def redact_log(text: str) -> str:
    """Mask the secrets in another program's output, which may quote commands and settings."""
    text = mask_command(redact(text))
    return _LOGGED_SETTING.sub(lambda setting: _masked_setting(setting, ()), text)


def mask_urls(text: str) -> str:
    """Mask the logins, the named tokens and the tokens in the paths of every URL in `text`."""
    return _URL.sub(_mask_tokens_in_path, mask_credentials(text))


def mask_credentials(text: str) -> str:
    """Mask only logins, named tokens and tokens of a well-known form."""
    text = _CONDA_TOKEN.sub("/t/***", mask_logins(text))
    text = _KNOWN_TOKEN.sub(_MASK, text)
    return _mask_parameters(text, _is_secret_parameter)


def stable_address(url: str) -> str:
    """Mask what cannot choose another file, so that a new password changes no hash.

    `key=` stays, because it may name an object in a bucket.
    """

    def is_credential(name: str, value: str) -> bool:
        if name.lower().endswith("key"):
            return bool(_ACCESS_KEY.search(name))
        return bool(_SIGNING.fullmatch(name)) or _is_secret_parameter(name, value)

    return _mask_parameters(mask_logins(url), is_credential)


def public_url(url: str) -> str:
    """Return an address as a lock may hold it: with no login, no query and no token in its path."""
    is_ssh = _SSH_ACCOUNT.match(url)  # there, the name before the host is needed and no secret
    url = url.partition("?")[0] if is_ssh else _without_credentials(url)
    return _URL.sub(lambda address: _mask_path(address, _random_folders(address)), url)


def public_index(url: str) -> str:
    """Return an index's address as a recipe may hold it. More of its path can be a token."""
    url = _without_credentials(url)
    address = _URL.match(url)
    if address and _PUBLIC_HOST.fullmatch(address["host"].lower()):
        return url
    return redact_index(url)


def mask_command(command: str, not_secret: Collection[str] = ()) -> str:
    """Mask the secrets in a shell command. A reference such as $HF_TOKEN is none."""
    for pattern in _SETTINGS:
        command = pattern.sub(lambda setting: _masked_setting(setting, not_secret), command)
    for pattern in (_USER_OPTION, _WANDB_LOGIN):
        command = pattern.sub(rf"\1{_MASK}", command)
    return re.sub(r"\S+", lambda word: _masked_word(word[0], not_secret), command)


def quote_masks(command: str) -> str:
    """Quote each mask in a shell command, because the shell would take it for all files' names."""
    return _MASK_OR_QUOTED.sub(lambda part: f"'{_MASK}'" if part[0] == _MASK else part[0], command)


def mask_argument(argument: str, not_secret: Collection[str] = ()) -> str:
    """Mask the secret in one argument of a build, such as token=VALUE."""
    argument = _ARGUMENT.sub(lambda setting: _masked_setting(setting, not_secret), argument)
    return mask_command(argument, not_secret)


def is_secret(name: str, value: str) -> bool:
    """Return whether a variable seems to hold a password or a token."""
    return names_secret(name, value) or "PRIVATE KEY-----" in value or mask_command(value) != value


def masked_parts(text: str, masked: str) -> tuple[str, ...]:
    """Return the parts of `text` that are *** in `masked`."""
    pattern = "(.+?)".join(re.escape(kept) for kept in masked.split(_MASK))
    match = re.fullmatch(pattern, text, re.DOTALL)
    return match.groups() if match else ()


def mask_logins(text: str) -> str:
    """Replace `user:password@` with `***@` in every URL of a text."""
    return _replace_logins(text, lambda _: "***@")


def without_login(url: str) -> str:
    """Remove `user:password@` from a URL."""
    return _replace_logins(url, lambda _: "")


def escape_login(url: str) -> str:
    """Percent-encode what would make a parser take a part of the password for the host."""
    return _replace_logins(url, lambda login: f"{login.translate(_ESCAPES)}@")


def redact_index(url: str) -> str:
    """Mask the address of an index or a mirror, whose path may itself be an access token."""
    url = mask_credentials(url)
    return _URL.sub(lambda address: _mask_path(address, _index_tokens(address["path"])), url)


def remember_mirror(url: str) -> None:
    """Mask the tokens in a mirror's path from now on, wherever its host is shown."""
    if address := _URL.match(mask_credentials(url)):
        _path_tokens.setdefault(address["host"].lower(), set()).update(
            _index_tokens(address["path"])
        )


def remember_source(url: str) -> None:
    """Mask the tokens in a file's address from now on. Only random-looking folders count."""
    if address := _URL.match(mask_credentials(url)):
        _path_tokens.setdefault(address["host"].lower(), set()).update(_random_folders(address))


def _is_secret_parameter(name: str, value: str) -> bool:
    return names_secret(name, value) or bool(_SECRET_PARAMETER.fullmatch(name))


def _mask_parameters(text: str, is_masked: Callable[[str, str], bool]) -> str:
    """Mask the value of each query parameter for which `is_masked(name, value)` holds."""

    def replaced(parameter: re.Match[str]) -> str:
        if is_masked(parameter["name"], parameter["value"]):
            return parameter["start"] + _MASK
        return parameter[0]

    return _PARAMETER.sub(replaced, text)


def _without_credentials(url: str) -> str:
    return mask_credentials(without_login(url).partition("?")[0])


def _masked_setting(setting: re.Match[str], not_secret: Collection[str]) -> str:
    """Return a matched `name=value`, with the value masked if the name is that of a secret."""
    name, value = setting["name"], setting["value"]
    # A bare `key` is far more often that of a dictionary.
    if name in (*not_secret, "key", "keys") or "$" in value[:1] or not names_secret(name, value):
        return setting[0]
    start, end = setting.span("value")
    return setting.string[setting.start() : start] + _MASK + setting.string[end : setting.end()]


def _masked_word(word: str, not_secret: Collection[str]) -> str:
    """Return one word of a command, with a login or a well-known form of token masked."""
    name, _, _ = word.lstrip("-").partition("=")
    if name in not_secret or _SSH_ACCOUNT.search(word):
        return word
    masked = mask_credentials(word) if "://" in word else _KNOWN_TOKEN.sub(_MASK, word)
    is_reference = all("$" in part for part in masked_parts(word, masked))
    return word if is_reference else masked


def _is_random(part: str) -> bool:
    """Return whether letters and digits are mixed as in a token, and not as in py38_cu113."""
    if re.search(r"token(?!i[sz])|secret|[0-9a-f]{8}(-[0-9a-f]{4}){3}-", part, re.IGNORECASE):
        return True
    for run in re.findall("[A-Za-z0-9]{8,}", part):
        changes = len(re.findall(r"(?=\d[A-Za-z]|[A-Za-z]\d|[a-z][A-Z])", run))
        if changes >= 4 and changes >= len(run) / 4:
            return True
    return False


def _random_folders(url: re.Match[str]) -> set[str]:
    """Return the folders of a URL's path that look like tokens, and not like commits."""
    if _PUBLIC_HOST.fullmatch(url["host"].lower()):
        return set()
    parts = url["path"].split("/")[:-1]
    tokens = set()
    for previous, part in pairwise(parts):
        if previous not in _BEFORE_A_COMMIT and _is_random(part):
            tokens.add(part)
    return tokens


def _replace_logins(text: str, replace: Callable[[str], str]) -> str:
    """Put `replace(login)` in place of each URL's login and its @."""

    def replaced(address: re.Match[str]) -> str:
        end = _end_of_login(address[0])
        if end < 0:
            return address[0]
        return replace(address[0][:end]) + address[0][end + 1 :]

    return _AFTER_SCHEME.sub(replaced, text)


def _end_of_login(address: str) -> int:
    """Find the @ that ends the login, or return -1. A password may hold unescaped slashes."""
    authority = address.partition("/")[0]
    user, colon, after_colon = authority.partition(":")
    if colon and not user.startswith("["):
        if host := _AT_HOST.search(address, len(user)):
            return host.start()
        # With no host after the @, `lab:8443/ops@v1` is a port, a path and a revision.
        first = address.find("@", len(user))
        if first >= 0 and not after_colon.isdecimal():
            return first + address[first:].partition("/")[0].rfind("@")
    return authority.rfind("@")


def _index_tokens(path: str) -> set[str]:
    """Return the parts of an index's path that are too long and too odd to be folders' names."""
    tokens = set()
    for part in path.split("/"):
        if len(part) < _SHORTEST_TOKEN:
            continue
        if _SECRET_WORD.search(part) or not _PLAIN_PART.fullmatch(part):
            tokens.add(part)
    return tokens


def _mask_tokens_in_path(url: re.Match[str]) -> str:
    """Mask the tokens in the path of an index, and those remembered for the URL's host.

    Other addresses keep their paths, because a commit's hash looks just like a token.
    """
    tokens = set(_path_tokens.get(url["host"].lower(), ()))
    text_before = url.string[max(0, url.start() - 20) : url.start()]
    index_path, simple, _ = f"{url['path'].rstrip('.,:;')}/".partition("/simple/")
    if simple or _INDEX_OPTION.search(text_before):
        tokens |= _index_tokens(index_path)
    return _mask_path(url, tokens)


def _mask_path(url: re.Match[str], tokens: set[str]) -> str:
    path = url["path"]
    for token in sorted(tokens, key=len, reverse=True):
        path = path.replace(f"/{token}", "/***")
    return url["root"] + path
