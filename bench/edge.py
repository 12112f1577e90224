"""Warm routes in sandboxes under wrk: C++ beside nginx, and JavaScript beside bare node:http."""

import statistics
import subprocess

from support import ROOT, report

from server import ROUNDS, Load, Target, empty_sakia, nginx

median = statistics.median


def rounds(connections: int, *places: tuple[Target, str]) -> list[list[Load]]:
    """For each place, a load in each round. They take turns, and the first round only warms."""
    all_rounds = [
        [target.wrk(path, connections, 2, is_call=False) for target, path in places]
        for _ in range(ROUNDS + 1)
    ]
    return [list(loads) for loads in zip(*all_rounds[1:], strict=True)]


def native(edge: Target) -> None:
    with nginx() as fixed:
        its, cpp, python = rounds(1, (fixed, "/"), (edge, "/cpp/x"), (edge, "/python/x"))
    report("a C++ route on one connection, p50", median(load.p50 for load in cpp), "us")
    report("  nginx with a fixed reply", median(load.p50 for load in its), "us")
    ratio = median(ours.p50 / other.p50 for ours, other in zip(cpp, its, strict=True))
    report("  against nginx", ratio, "x", at_most=3)
    report("a Python route on one connection, p50", median(load.p50 for load in python), "us")
    [busy] = rounds(64, (edge, "/cpp/x"))
    report("a C++ route on 64 connections", median(load.rate for load in busy), "/s")


def javascript(edge: Target) -> None:
    with subprocess.Popen(["node", ROOT / "bench/node_server.js"], stdout=subprocess.PIPE) as node:
        try:
            assert node.stdout
            bare = Target(int(node.stdout.readline()), node.pid, edge.folder)
            path = "/javascript/x"
            ours, same, raw = rounds(64, (edge, path), (bare, path), (bare, "/raw"))
            [lone] = rounds(1, (edge, path))
        finally:
            node.terminate()

    def share(other: list[Load]) -> float:
        return 100 * median(a.rate / b.rate for a, b in zip(ours, other, strict=True))

    report("a JavaScript route on 64 connections", median(load.rate for load in ours), "/s")
    report("  the same handler on node:http", median(load.rate for load in same), "/s")
    report("  against that", share(same), "%", at_least=50)
    report("  node:http with no Request or Response", median(load.rate for load in raw), "/s")
    report("  against that", share(raw), "%")
    report(
        "a JavaScript route on one connection, p50", median(a.p50 for a in lone), "us", at_most=500
    )


def main() -> None:
    with empty_sakia() as server:
        server.deploy("hello")
        native(server.edge())
        javascript(server.edge())


if __name__ == "__main__":
    main()
