"""Ask a local Docker one question without its SDK, whose import takes longer than the answer."""

import json
import socket

_PATIENCE = 2


def has_image_id(socket_path: str, name: str, image_id: str) -> bool:
    """False also if Docker does not answer as expected."""
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(_PATIENCE)
            connection.connect(socket_path)
            # Under HTTP/1.0 the body is plain, and ends with the connection.
            connection.sendall(f"GET /images/{name}/json HTTP/1.0\r\nHost: docker\r\n\r\n".encode())
            with connection.makefile("rb") as response:
                body = response.read().partition(b"\r\n\r\n")[2]
        return bool(json.loads(body)["Id"] == image_id)
    except (OSError, ValueError, LookupError, TypeError):
        return False
