"""The size of a cluster's tables under a steady load, with a `retention` of 10 s.

PostgreSQL has its default settings, so autovacuum comes about once a minute, and the tables grow
for the first few minutes. The argument is the number of minutes to run, 8 by default.
"""

import itertools
import subprocess
import sys
import time
import tomllib

from cluster import launchers
from durable import cluster_of_one, load
from support import report

PAUSE_MS = 100  # On each of 64 connections, which makes about 600 workflows a second.
SIZE = """
SELECT sum(pg_total_relation_size(oid)) FROM pg_class
WHERE relnamespace = 'sakia'::regnamespace AND relkind = 'r'
"""


def main(minutes: float) -> None:
    psql = launchers("postgres_programs").postgres_programs() / "psql"
    with cluster_of_one('retention = "10s"') as sakia:
        node = tomllib.loads((sakia.folder / "data/cluster/node-1.toml").read_text())
        query = [psql, "-XAtw", "-d", node["cluster"]["postgres"], "-c", SIZE]
        sakia.deploy("steps")
        firsts, tops, start = itertools.count(0, 10**6), [], time.monotonic()
        for quarter in range(1, 5):
            rates: list[float] = []
            sizes: list[float] = []
            while not sizes or time.monotonic() < start + 15 * minutes * quarter:
                rates.append(load(sakia, "/v1/apps/steps/call", next(firsts), PAUSE_MS).rate)
                sizes.append(int(subprocess.check_output(query)) / 1e6)
            tops.append(max(sizes))
            report(f"tables and indexes, the most in quarter {quarter}", tops[-1], "MB")
            report("  workflows", sum(rates) / len(rates), "/s")
    report("the last quarter against the one before", tops[3] / tops[2], "x", at_most=1.1)


if __name__ == "__main__":
    main(float(sys.argv[1]) if len(sys.argv) > 1 else 8)
