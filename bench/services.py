"""Cold starts, the sandbox's cost, idle services, and slow cold starts under two timeouts.

Its arguments choose among: cold, hops, idle, story.
"""

import contextlib
import shutil
import socket
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from footprint import cpu_seconds, megabytes
from support import ROOT, process_tree, report

from server import CALL, Target, empty_sakia, sakia, wait_until

LANGUAGES = {
    "cpp": ("C++", "cpp", 2),
    "python": ("Python", "py", 5),
    "javascript": ("JavaScript", "js", 9),
}
median = statistics.median


def deploy_hello(server: Target, name: str, language: str, top: str = "") -> None:
    """An app of that language alone, with the route /NAME."""
    folder = server.folder / language
    folder.mkdir(exist_ok=True)
    source = f"hello.{LANGUAGES[language][1]}"
    shutil.copy(ROOT / "bench/apps/hello" / source, folder)
    route = f'routes = [{{ path = "/{name}", run = "in_{language}" }}]'
    (folder / "sakia.toml").write_text(f'name = "{name}"\nsource = "{source}"\n{top}\n{route}\n')
    server.deploy(name, folder)


def process_names(server: Target) -> list[str]:
    while True:
        with contextlib.suppress(OSError):
            return [(one / "comm").read_text().strip() for one in process_tree(server.pid)][1:]


def milliseconds_from_zero(server: Target, name: str, samples: int, snapshot: set[str]) -> float:
    times = []
    with socket.create_connection(("127.0.0.1", server.edge_port)) as connection:
        for _ in range(samples):
            wait_until(lambda: set(process_names(server)) == snapshot)
            time.sleep(0.05)
            began = time.perf_counter()
            connection.sendall(f"GET /{name} HTTP/1.1\r\nHost: a\r\n\r\n".encode())
            answer = connection.recv(4096)
            times.append(time.perf_counter() - began)
            assert answer.endswith(f"Hello, /{name}".encode()), answer
    return 1e3 * median(times)


def cold() -> None:
    for language, (title, _, target) in LANGUAGES.items():
        with empty_sakia() as server:
            deploy_hello(server, "a", language, 'idle = "10ms"')
            took = milliseconds_from_zero(server, "a", 41, set(process_names(server)))
        report(f"{title}: from zero executors to a reply, p50", took, "ms", at_most=target)
        with empty_sakia('sleep_after = "10ms"') as server:
            deploy_hello(server, "a", language, 'idle = "10ms"')
            report("  from no process at all", milliseconds_from_zero(server, "a", 11, set()), "ms")


def hops() -> None:
    count = 1_000_000

    def hop(server: Target) -> float:
        began = time.perf_counter()
        assert server.request("POST", f"{CALL}?entry=ping", b"%d" % count) == (200, b"done")
        return (time.perf_counter() - began) / count * 1e6

    with sakia("on") as inside, sakia("off") as outside:
        chains = [(hop(inside), hop(outside)) for _ in range(9)]
        calls = [(inside.wrk(CALL, 1, 1).p50, outside.wrk(CALL, 1, 1).p50) for _ in range(9)]
    report("a hop of a chain in a sandbox", median(ours for ours, _ in chains), "us")
    report("  against none", median(ours / other for ours, other in chains), "x", at_most=1.1)
    report("a call through the node into a sandbox, p50", median(ours for ours, _ in calls), "us")
    report("  against none", median(ours / other for ours, other in calls), "x", at_most=1.1)


def idle() -> None:
    count = 1000
    with empty_sakia() as server:
        deploy_hello(server, "busy", "cpp")
        alone = server.edge().wrk("/busy", 1, 2, is_call=False).p50
        before = megabytes(server.pid, "Pss")
        for number in range(count):
            deploy_hello(server, f"app{number}", "cpp")
        time.sleep(1)
        each = (megabytes(server.pid, "Pss") - before) / count * 1000
        report("each of 1,000 C++ services, just deployed (PSS)", each, "kB", at_most=100)
        used, rest = cpu_seconds(server.pid), 5
        time.sleep(rest)
        report("  idle CPU of all", 100 * (cpu_seconds(server.pid) - used) / rest, "% core")
        among = server.edge().wrk("/busy", 1, 2, is_call=False).p50
        report("  a warm route among them, against alone", among / alone, "x")

    with empty_sakia('sleep_after = "100ms"') as server:
        before = megabytes(server.pid, "Pss")
        for number in range(count):
            language = "javascript" if number % 10 == 0 else ("cpp", "python")[number % 2]
            deploy_hello(server, f"app{number}", language, 'idle = "10ms"')
            assert server.edge().request("GET", f"/app{number}")[0] == 200
        wait_until(lambda: not process_names(server))
        time.sleep(2.5)  # Then their stores give their pages back.
        each = (megabytes(server.pid, "Pss") - before) / count * 1000
        report("each of 1,000 in three languages, called once and asleep", each, "kB", at_most=100)


def story() -> None:
    def call(server: Target) -> float:
        began = time.perf_counter()
        assert server.request("POST", "/v1/apps/lazy/call")[0] == 200
        return 1e3 * (time.perf_counter() - began)

    for timeout in ("30s", "auto"):
        with empty_sakia() as server, ThreadPoolExecutor(3) as pool:
            folder = shutil.copytree(ROOT / "bench/apps/lazy", server.folder / "lazy")
            manifest = folder / "sakia.toml"
            manifest.write_text(manifest.read_text().replace("30s", timeout))
            server.deploy("lazy", folder)
            times = list(pool.map(call, [server] * 1000))
            [function] = server.get("/v1/apps/lazy")["functions"]
        report(f'slow cold starts with timeout = "{timeout}", p99', sorted(times)[989], "ms")
        report("  p50", median(times), "ms")
        report("  calls that took over 400 ms", sum(one > 400 for one in times) / 10, "%")
        report("  attempts for each call", (function["done"] + function["failed"]) / 1000, "")


def main() -> None:
    parts = {part.__name__: part for part in (cold, hops, idle, story)}
    for name in sys.argv[1:] or parts:
        parts[name]()


if __name__ == "__main__":
    main()
