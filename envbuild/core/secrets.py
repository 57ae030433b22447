"""Keep credentials out of messages, logs and locks."""

import re

_USER_INFO = re.compile(r"(?<=://)[^/\s]+@")
_CONDA_TOKEN = re.compile(r"/t/[\w-]+(?=/)")
_QUERY_SECRET = re.compile(
    r"([?&][\w-]*(?:token|key|secret|password|signature|sig|credential)=)[^&\s'\"]+", re.IGNORECASE
)


def redact(text: str) -> str:
    """Mask the passwords and tokens of every URL in `text`."""
    text = _USER_INFO.sub("***@", text)
    text = _CONDA_TOKEN.sub("/t/***", text)
    return _QUERY_SECRET.sub(r"\1***", text)
