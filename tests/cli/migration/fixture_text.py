"""Rows of bytes as text that can be reviewed, and a client for Redis.

A line is a row, and spaces part its words. Bytes are percent-encoded, the empty word is `%`, and
`(A*500)` is a run of 500 bytes. Lines that start with `#` are comments.
"""

import re
from urllib.parse import quote_from_bytes, unquote_to_bytes


def to_word(data):
    def quoted(part):
        return quote_from_bytes(part, safe="/:,=\"'[]{}")

    parts, done = [], 0
    for run in re.finditer(rb"(.)\1{31,}+", data, re.DOTALL):
        parts.append(f"{quoted(data[done : run.start()])}({quoted(run[1])}*{len(run[0])})")
        done = run.end()
    return "".join(parts) + quoted(data[done:]) or "%"


def from_word(word):
    if word == "%":
        return b""
    parts = re.findall(r"\(([^*]+)\*(\d+)\)|([^(]+)", word)
    return b"".join(unquote_to_bytes(byte or plain) * int(n or 1) for byte, n, plain in parts)


def read_rows(file):
    lines = (line for line in file.read_text().splitlines() if not line.startswith("#"))
    return [list(map(from_word, line.split())) for line in lines]


def as_bytes(word):
    return word if isinstance(word, bytes) else str(word).encode()


class RedisClient:
    def __init__(self, connection):
        self._connection = connection
        self._answers = connection.makefile("rb")

    def close(self):
        self._answers.close()
        self._connection.close()

    def ask(self, *words):
        parts = [b"$%d\r\n%b\r\n" % (len(word), word) for word in map(as_bytes, words)]
        self._connection.sendall(b"*%d\r\n" % len(parts) + b"".join(parts))
        return self._read()

    def _read(self):
        line = self._answers.readline()
        kind, rest = line[:1], line[1:-2]
        assert kind in (b"+", b":", b"$", b"*"), line
        if kind in (b"+", b":"):
            return rest
        if int(rest) < 0:
            return None
        if kind == b"$":
            return self._answers.read(int(rest) + 2)[:-2]
        return [self._read() for _ in range(int(rest))]

    def dump(self):
        """The commands that would make all its keys."""
        rows = []
        for key in sorted(self.ask("KEYS", "*")):
            match self.ask("TYPE", key):
                case b"hash":
                    for field in sorted(self.ask("HKEYS", key)):
                        rows.append([b"HSET", key, field, self.ask("HGET", key, field)])
                case b"zset":
                    rows += ([b"ZADD", key, b"0", one] for one in self.ask("ZRANGE", key, 0, -1))
                case _:
                    rows += ([b"RPUSH", key, one] for one in self.ask("LRANGE", key, 0, -1))
        return rows
