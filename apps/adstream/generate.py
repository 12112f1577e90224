#!/usr/bin/env python3
"""Writes ad events to standard output, one JSON object a line."""

import argparse
import json
import random
import signal
import sys
import time
import uuid
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

AD_TYPES = ["banner", "modal", "sponsored-search", "mail", "mobile"]
EVENT_TYPES = ["view", "click", "purchase"]


def heads(seed: int) -> Iterator[str]:
    """Endless events, each up to its time."""
    chance = random.Random(seed)
    table = json.loads(Path(__file__).with_name("campaigns.json").read_bytes())
    ads = [ad for campaign in table.values() for ad in campaign]
    ids = [str(uuid.UUID(int=chance.getrandbits(128), version=4)) for _ in range(1000)]
    while True:
        columns = (chance.choices(each, k=1000) for each in (ids, ids, ads, AD_TYPES, EVENT_TYPES))
        for user, page, ad, ad_type, event_type in zip(*columns, strict=True):
            yield (
                f'{{"user_id":"{user}","page_id":"{page}","ad_id":"{ad}","ad_type":"{ad_type}",'
                f'"event_type":"{event_type}","event_time":'
            )


def event(head: str, milliseconds: int) -> str:
    return f'{head}{milliseconds},"ip_address":"192.0.2.1"}}\n'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("events", type=int, nargs="?", default=100_000, help="how many (default: %(default)s)")
    add("--rate", type=int, default=1000, help="events a second (default: %(default)s)")
    add("--start", type=int, default=1_700_000_000_000, metavar="MS", help="the first event time")
    add("--live", action="store_true", help="write them at that rate, with the clock's time")
    add("--disorder", type=int, default=0, metavar="MS", help="move each back by up to this much")
    add("--malformed", type=float, default=0, metavar="SHARE", help="cut this share of lines short")
    add("--seed", type=int, default=1)
    options = parser.parse_args()
    if options.events < 0 or options.rate < 1 or options.disorder < 0:
        parser.error("events and --disorder must be at least 0, and --rate at least 1")

    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    chance = random.Random(options.seed + 1)
    start = time.time_ns() // 1_000_000 if options.live else options.start
    for index, head in enumerate(islice(heads(options.seed), options.events)):
        moment = start + index * 1000 // options.rate
        if options.live and (early := moment / 1000 - time.time()) > 0:
            sys.stdout.flush()
            time.sleep(early)
        line = event(head, moment - int(chance.random() * options.disorder))
        if chance.random() < options.malformed:
            line = line[: chance.randrange(1, len(line) - 2)] + "\n"
        sys.stdout.write(line)


if __name__ == "__main__":
    main()
