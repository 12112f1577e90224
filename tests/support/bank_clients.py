"""Clients that make transfers in apps/bank without a break, and keep their own history.

with Bank(cluster.nodes) as bank:
    with bank.recovering("a node is killed"):
        cluster.nodes[0].kill()
    bank.close()
"""

import contextlib
import http.client
import itertools
import json
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from bank_audit import ACCOUNTS, audit, opening_books
from support import APPS, PATIENCE, wait_until

BOOKS = "/v1/apps/bank/collections/books"
RECOVERY = 30  # Seconds: the longest outage that a fault may cause.
GIVING_UP = 3  # Seconds that a client waits for an answer.


class Bank:
    """Each client sends a transfer once, to any node that runs, and then pauses for `pause` s."""

    def __init__(self, nodes, clients=6, pause=0.02):
        self.nodes, self.clients, self.pause = nodes, clients, pause
        self.orders, self.receipts = {}, {}  # By ID, which is also the idempotency key.
        self.unanswered = set()
        self.repeated = 0  # How many of those were settled.
        self.successes = []  # When each call that got a receipt began and ended.
        self.recoveries = []  # Each fault, and the seconds of its outage.
        self._clock_start = 0
        self._numbers = itertools.count()
        self._stopping = threading.Event()

    def __enter__(self):
        self.nodes[0].deploy("bank", APPS / "bank")
        rows = ({"key": key, "value": json.dumps(row)} for key, row in opening_books().items())
        self.nodes[0].request("POST", BOOKS, "\n".join(map(json.dumps, rows))).expect(204)
        self._pool = ThreadPoolExecutor(self.clients)
        self._loops = [self._pool.submit(self._make_transfers) for _ in range(self.clients)]
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._pool.shutdown()

    def _make_transfers(self):
        while not self._stopping.wait(self.pause):
            id_ = f"transfer-{next(self._numbers)}"
            payer, payee = random.sample(ACCOUNTS, 2)
            amount = random.randint(1, 300)
            self.orders[id_] = {"id": id_, "payer": payer, "payee": payee, "amount": amount}
            began = time.monotonic()
            if receipt := self.send(id_):
                self.receipts[id_] = receipt
                self.successes.append((began, time.monotonic()))
            else:
                self.unanswered.add(id_)
                self._stopping.wait(0.2)

    def _ask(self, method, path, body=None, headers=(), seconds=GIVING_UP):
        """The body of the answer, or None if there is none yet."""
        node = random.choice([node for node in self.nodes if node.is_running] or self.nodes)
        fields = {"Authorization": f"Bearer {node.token}", **dict(headers)}
        try:
            with contextlib.closing(node.connect()) as connection:
                connection.sock.settimeout(seconds)
                connection.request(method, path, body, fields)
                response = connection.getresponse()
                text = response.read()
        except (OSError, http.client.HTTPException):
            return None
        assert response.status in (200, 429, 503), f"{node}, {headers}: {response.status} {text}"
        return text if response.status == 200 else None

    def send(self, id_, key=None):
        """Gives the receipt, if it is answered."""
        headers = {"Idempotency-Key": key or id_}
        text = self._ask("POST", "/v1/apps/bank/call", json.dumps(self.orders[id_]), headers)
        return text and json.loads(text)

    def insist(self, call):
        deadline = time.monotonic() + PATIENCE
        while (answer := call()) is None:
            assert time.monotonic() < deadline, "no node answers"
            time.sleep(0.1)
        return answer

    def books(self):
        text = self.insist(lambda: self._ask("GET", BOOKS, seconds=RECOVERY))
        return {row["key"]: json.loads(row["value"]) for row in map(json.loads, text.splitlines())}

    def await_transfers(self, count=20, seconds=PATIENCE):
        """Until so many succeed that begin from now on."""
        since, first = time.monotonic(), len(self.successes)

        def have_succeeded():
            for loop in self._loops:
                if loop.done():
                    loop.result()
            return sum(began > since for began, _ in self.successes[first:]) >= count

        wait_until(have_succeeded, f"{count} transfers succeed", seconds)

    @contextlib.contextmanager
    def recovering(self, fault):
        """The body causes the fault, and may do what an operator would.

        The outage is the longest time with no success, from the body's start until after its end.
        """
        self.await_transfers()
        self.start_the_clock()
        yield
        self.await_transfers(seconds=3 * RECOVERY)
        ends = sorted(ended for _, ended in self.successes.copy() if ended > self._clock_start)
        outage = max(b - a for a, b in itertools.pairwise([self._clock_start, *ends]))
        self.recoveries.append((fault, round(outage, 1)))
        assert outage <= RECOVERY, f"no call succeeded for {outage:.0f} s after: {fault}"
        self.check()

    def start_the_clock(self):
        """Within `recovering`, the time so far does not count."""
        self._clock_start = time.monotonic()

    def check(self):
        """Audits the books, repeats the unanswered transfers and some others, and audits again."""
        self._audit()
        repeats = sorted(self.unanswered.copy())
        for id_ in list(self.receipts)[-50::5]:
            again = self.insist(lambda id_=id_: self.send(id_))
            assert again == self.receipts[id_], f"{id_}: {self.receipts[id_]}, and now {again}"
        for id_ in repeats:
            self.receipts[id_] = self.insist(lambda id_=id_: self.send(id_))
            self.unanswered.remove(id_)
        self.repeated += len(repeats)
        self._audit()

    def _audit(self):
        receipts = self.receipts.copy()
        books = self.books()
        wrong = audit(books, self.orders.copy(), receipts)
        assert not wrong, "\n".join(wrong[:20])

    def close(self):
        """Stops the clients. Every transfer must then be booked exactly once."""
        self._stopping.set()
        for loop in self._loops:
            loop.result()
        self.check()
        assert self.receipts.keys() == self.orders.keys()

    def summary(self):
        worst = max((seconds for _, seconds in self.recoveries), default=0)
        return (
            f"{len(self.receipts)} transfers, {self.repeated} of them settled by a repeat; "
            f"{len(self.recoveries)} faults, with outages of at most {worst} s"
        )
