"""Network namespaces whose packets are delayed by a process of ours, for kernels without netem."""

import fcntl
import heapq
import os
import select
import struct
import time
from collections.abc import Callable, Mapping
from typing import NoReturn

TUNSETIFF, IFF_TUN, IFF_NO_PI = 0x400454CA, 0x0001, 0x1000


def open_tunnel() -> int:
    """The device eth0, in this thread's namespace."""
    tunnel = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
    fcntl.ioctl(tunnel, TUNSETIFF, struct.pack("16sH22x", b"eth0", IFF_TUN | IFF_NO_PI))
    return tunnel


def switch(tunnels: Mapping[int, int], delay: Callable[[int, int], float]) -> NoReturn:
    """Passes packets on for ever. Machines go by the last byte of their address."""
    numbers = {tunnel: number for number, tunnel in tunnels.items()}
    flying: list[tuple[float, int, bytes]] = []
    while True:
        wait = max(flying[0][0] - time.monotonic(), 0) if flying else None
        for tunnel in select.select(list(numbers), [], [], wait)[0]:
            packet = os.read(tunnel, 65536)
            if packet[0] >> 4 == 4 and (to := packet[19]) in tunnels:
                heapq.heappush(flying, (time.monotonic() + delay(numbers[tunnel], to), to, packet))
        while flying and flying[0][0] <= time.monotonic():
            _, to, packet = heapq.heappop(flying)
            os.write(tunnels[to], packet)
