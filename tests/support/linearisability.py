"""Checks a recorded history of appends to one list, and of reads of it.

Each append has its own tag, so the final list gives the only order in which they can have taken
effect, and each read names its place in that. What is left to check is real time.
"""

import math
from collections import Counter
from dataclasses import dataclass


@dataclass
class Call:
    begun: float
    ended: float = math.inf  # Never, if its outcome is unknown.
    tag: str | None = None  # None for a read.
    length: int | None = None  # Of the list that it saw, with its own tag.
    last: str | None = None  # What a read saw at the end.
    node: str = ""


def violation(calls: list[Call], final: list[str]) -> str | None:
    if twice := [tag for tag, count in Counter(final).items() if count > 1]:
        return f"applied twice: {twice}"
    places = {tag: index + 1 for index, tag in enumerate(final)}
    if strays := set(places) - {call.tag for call in calls}:
        return f"never asked for: {strays}"
    placed = []
    for call in calls:
        if call.tag is None:
            if call.length is None:
                continue
            if call.length > len(final) or call.last != ([None, *final])[call.length]:
                return f"it read what was never so: {call}"
            placed.append((call.length + 0.5, call))
        elif call.length not in (None, places.get(call.tag)):
            return f"it is lost, or not where it was said to be: {call}"
        elif call.tag in places:
            placed.append((places[call.tag], call))
    # Reads of one length may take any order, so those that began first go first.
    placed.sort(key=lambda entry: (entry[0], entry[1].begun))
    latest = None
    for _, call in placed:
        if latest and call.ended < latest.begun:
            return f"{latest} comes before {call}, which had ended by then"
        latest = max(latest or call, call, key=lambda each: each.begun)
    return None
