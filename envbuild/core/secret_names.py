"""Tell the names of passwords and tokens from harmless names that resemble them."""

import re

# A word that contains one of these names a secret, as in PGPASSWORD.
_CERTAIN_PARTS = (
    *("PASSWORD", "PASSWD", "PASSPHRASE", "SECRET", "CREDENTIAL", "WEBHOOK"),
    *("APIKEY", "ACCESSKEY", "ACCOUNTKEY", "PRIVATEKEY", "AUTHKEY", "AUTHORIZATION"),
)
# These name a secret in GH_PAT and SMTP_PASS, and none in SORT_KEY or MAX_TOKENS.
_DOUBTFUL_WORDS = {
    *("KEY", "KEYS", "TOKEN", "TOKENS", "PASS", "PWD", "PW", "PAT", "AUTH", "JWT"),
    *("BEARER", "COOKIE", "COOKIES", "CREDS", "DSN"),
}
# A name that ends in one of these says something about the thing, as HASH_KEY_BITS does.
_PROPERTIES = {
    *("BITS", "BYTES", "SIZE", "LEN", "LENGTH", "WIDTH", "DIM", "DIMS", "CHANNELS", "COUNT", "NUM"),
    *("LIMIT", "RATE", "RATIO", "DROPOUT", "THRESHOLD", "INTERVAL", "STEP", "STRIDE", "TIMEOUT"),
    *("TYPE", "DTYPE", "MODE", "METHOD", "FORMAT", "NAME", "FILE", "PATH", "DIR", "ENABLED"),
    *("FRAME", "FRAMES", "POINT", "POINTS"),
}
# One of these directly before a doubtful word gives it its everyday meaning.
_EVERYDAY = {
    *("MAX", "MIN", "NUM", "N", "NEW", "SORT", "CACHE", "DICT", "METRIC", "LABEL", "IMAGE"),
    *("FEATURE", "CHECKPOINT", "CKPT", "PAD", "BOS", "EOS", "CLS", "SEP", "UNK", "MASK"),
    *("FORWARD", "BACKWARD", "RENDER", "DATA", "INPUT", "OUTPUT", "TARGET", "STATE", "LOSS"),
}
_NO_PASSWORDS = {"BYPASS", "COMPASS", "LOWPASS", "HIGHPASS", "BANDPASS", "MULTIPASS"}
_SWITCH = re.compile(r"\d{1,3}|true|false|yes|no|on|off|none", re.IGNORECASE)


def _words(name: str) -> list[str]:
    """Split a name in snake_case, kebab-case or camelCase into upper-case words."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return re.findall("[A-Z]+", spaced.upper())


def names_secret(name: str, value: str) -> bool:
    """Return whether the name of a variable or an option says that its value is a secret."""
    words = _words(name)
    if not value or not words or words[-1] in _PROPERTIES or name == "PWD":
        return False
    for previous, word in zip(["", *words], words, strict=False):
        if any(part in word for part in _CERTAIN_PARTS):
            return True
        is_doubtful = word in _DOUBTFUL_WORDS or word.endswith(("TOKEN", "PASS"))
        is_doubtful = is_doubtful and word not in _NO_PASSWORDS
        if is_doubtful and previous not in _EVERYDAY and not _SWITCH.fullmatch(value):
            return True
    return False
