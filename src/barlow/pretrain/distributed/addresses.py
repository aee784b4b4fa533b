"""Where the processes listen. Nothing there is authenticated, so it is as narrow as can be."""

import ipaddress
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import psutil
import torch.distributed as dist

from barlow.core.errors import BarlowError

LOOPBACK = "127.0.0.1:0"  # any free port


@contextmanager
def serving(address: str) -> Iterator[str]:
    """Runs the launcher's store on that host:port alone, and yields it with its actual port.

    The launcher would listen on every interface, but it shares a store that has its port.
    """
    named, _, port = address.rpartition(":")
    host = named.strip("[]")
    try:
        family, *_, place = socket.getaddrinfo(host, int(port), type=socket.SOCK_STREAM)[0]
        if host not in (place[0], "localhost") and ipaddress.ip_address(place[0]).is_loopback:
            raise OSError(f"here that name means {place[0]}, which no other machine can reach")
        listener = socket.create_server(place, family=family)
    except (OSError, OverflowError) as error:
        raise BarlowError(
            f"Cannot listen on {address} ({error}). Set runtime.address to one of this machine's "
            "IP addresses and a free port."
        ) from error
    bound = listener.getsockname()[1]
    store = dist.TCPStore(  # type: ignore[attr-defined]
        host,
        bound,
        is_master=True,
        wait_for_workers=False,
        multi_tenant=True,
        master_listen_fd=listener.detach(),
    )
    try:
        yield f"{named}:{bound}"
    finally:
        del store


def confine_workers(first_machine: str, machines: int) -> None:
    """To the interface that leads to the first machine. With several, a user may name another."""
    interface = _interface_towards(first_machine)
    for name, value in (("GLOO_SOCKET_IFNAME", interface), ("NCCL_SOCKET_IFNAME", f"={interface}")):
        if machines == 1 or name not in os.environ:
            os.environ[name] = value


def _interface_towards(host: str) -> str:
    family, kind, _, _, address = socket.getaddrinfo(host, 1, type=socket.SOCK_DGRAM)[0]
    with socket.socket(family, kind) as probe:
        probe.connect(address)  # picks a route, and sends nothing
        own = probe.getsockname()[0]
    interfaces = psutil.net_if_addrs().items()
    return str(
        next(name for name, found in interfaces if any(each.address == own for each in found))
    )
