#!/usr/bin/env python3
"""Counts the events again, and compares with what the app printed. Exits with 1 if they differ."""

import argparse
import json
import sys
from collections import Counter
from pathlib import Path

APP = Path(__file__).parent
YEAR_2100 = 4_102_444_800_000
SECONDS = (10**8, YEAR_2100 // 1000)  # The years 1973 to 2100, in the wrong unit.
LONGEST_LINE = 1 << 20
REJECTS = ("malformed_lines", "views_of_unknown_ads", "events_of_unknown_types")

# By (window's start, campaign), or by one of REJECTS.
Counts = Counter[tuple[int, str] | str]


def parse(line: bytes) -> tuple[str, str, int] | None:
    """The type, ad and time, or nothing if the line is malformed."""
    try:
        event = json.loads(line.decode())
        kind, ad, stamp = event["event_type"], event["ad_id"], event["event_time"]
        time = float(stamp)
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
        return None
    typed = isinstance(kind, str) and isinstance(ad, str) and not isinstance(stamp, bool)
    is_in_ms = 0 <= time < YEAR_2100 and not SECONDS[0] <= time < SECONDS[1]
    sound = typed and is_in_ms and len(line) <= LONGEST_LINE
    return (kind, ad, int(time)) if sound else None


def count_events(events: Path) -> Counts:
    window = json.loads((APP / "window.json").read_bytes())["length_ms"]
    table = json.loads((APP / "campaigns.json").read_bytes())
    campaign_of = {ad: campaign for campaign, ads in table.items() for ad in ads}
    counts: Counts = Counter()
    with events.open(encoding="latin-1") as lines:  # The bytes as they are, with any line end.
        for raw in lines:
            line = raw.encode("latin-1").removeprefix(b"\xef\xbb\xbf").strip(b" \t\n")
            if not line:
                continue
            if (event := parse(line)) is None:
                counts["malformed_lines"] += 1
                continue
            kind, ad, time = event
            if kind == "view" and ad in campaign_of:
                counts[time - time % window, campaign_of[ad]] += 1
            elif kind == "view":
                counts["views_of_unknown_ads"] += 1
            elif kind not in ("click", "purchase"):
                counts["events_of_unknown_types"] += 1
    return counts


def count_results(results: Path) -> tuple[Counts, int]:
    """Also gives how many of the views were late. Exits if a window was reported twice."""
    counts: Counts = Counter()
    reported, late = set(), 0
    for row in map(json.loads, results.read_bytes().splitlines()):
        if "campaign_id" not in row:
            counts.update({name: row[name] for name in REJECTS if name in row})
            continue
        place = row["window_start"], row["campaign_id"]
        counts[place] += row.get("views", 0) + row.get("late_views", 0)
        late += row.get("late_views", 0)
        if "views" in row:
            if place in reported:
                sys.exit(f"wrong: {place} is reported twice")
            reported.add(place)
    return counts, late


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("events", type=Path, help="uncompressed, in UTF-8")
    parser.add_argument("results", type=Path)
    parser.add_argument("--allow-late", action="store_true", help="accept views reported as late")
    options = parser.parse_args()
    try:
        wanted = count_events(options.events)
        found, late = count_results(options.results)
    except OSError as error:
        parser.error(str(error))
    except (ValueError, KeyError, TypeError) as error:
        sys.exit(f"wrong: {options.results} is not what the app prints: {error}")

    if wrong := [place for place in wanted | found if wanted[place] != found[place]]:
        first = wrong[0]
        sys.exit(f"wrong: {len(wrong)} counts; {first} is {found[first]}, not {wanted[first]}")
    if late and not options.allow_late:
        sys.exit(f"wrong: {late} views were late; raise lateness, or pass --allow-late")
    rejects = {name: wanted[name] for name in REJECTS}
    views = wanted.total() - sum(rejects.values())
    print("exact:", json.dumps({"views": views - late, "late_views": late} | rejects))


if __name__ == "__main__":
    main()
