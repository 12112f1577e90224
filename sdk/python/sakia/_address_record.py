"""Where a data folder's running server listens. core/address_record.cpp writes the record."""

import contextlib
import fcntl
from pathlib import Path
from typing import NamedTuple

FORMAT = "1"


class RecordedAddress(NamedTuple):
    scheme: str
    host: str  # In numbers; IPv6 in brackets.
    port: str


def if_running(record: Path) -> list[RecordedAddress]:
    with contextlib.suppress(OSError), record.open(encoding="ascii", errors="replace") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:  # Its server has the lock.
            words = file.read(512).split()
            if words[:1] == [FORMAT]:
                return list(map(RecordedAddress, words[1::3], words[2::3], words[3::3]))
    return []


def recorded_addresses(data_folder: Path) -> list[RecordedAddress]:
    """Those of the folder's server, or of the nodes of its `sakia cluster up`, that run now."""
    return if_running(data_folder / "address") or recorded_nodes(data_folder)


def recorded_nodes(data_folder: Path) -> list[RecordedAddress]:
    """Only those of the nodes."""
    try:
        nodes = sorted((data_folder / "cluster").iterdir())
    except OSError:
        return []
    return [address for node in nodes for address in if_running(node / "address")]
