"""Keep traffic for this machine away from the proxies that the environment names."""

import ipaddress
import socket
from contextlib import suppress


def is_this_machine(host: str) -> bool:
    """Whether a connection to `host` never leaves this machine."""
    name = host.lower().rstrip(".")
    with suppress(OSError):
        name = socket.inet_ntoa(socket.inet_aton(name))  # Short forms, such as 127.1.
    try:
        address = ipaddress.ip_address(name)
    except ValueError:
        return name == "localhost" or name.endswith(".localhost")
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified
