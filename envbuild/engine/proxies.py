"""Keep the logins in proxies' addresses away from containers."""

import os
from collections.abc import Mapping
from typing import Any

from envbuild.core.secrets import without_login


def proxy_without_login(address: str) -> str:
    """Remove `user:password@` from a proxy's address, which may lack a scheme."""
    if "://" in address:
        return without_login(address)
    return address.rpartition("@")[2]


def docker_proxy_overrides(docker_config: Mapping[str, Any]) -> dict[str, str]:
    """Return variables to override the proxies that `docker run` would add with their logins."""
    sections = docker_config.get("proxies") or {}
    current = sections.get(os.environ.get("DOCKER_HOST")) or sections.get("default") or {}
    overrides = {}
    for scheme in ("http", "https", "ftp", "all"):
        key = f"{scheme}Proxy"
        # A Docker context may choose any section, so a login in any of them counts.
        if any("@" in section.get(key, "") for section in sections.values()):
            address = proxy_without_login(current.get(key, ""))
            overrides[f"{scheme}_proxy"] = address
            overrides[f"{scheme.upper()}_PROXY"] = address
    return overrides
