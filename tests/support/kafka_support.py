"""librdkafka's mock cluster on loopback, and a front for it that adds what the mock lacks."""

import contextlib
import ctypes
import socket
import socketserver
import ssl
import struct
import threading
from collections import defaultdict

PRODUCE, FETCH, LIST_OFFSETS, METADATA, OFFSET_FETCH, FIND_COORDINATOR = 0, 1, 2, 3, 9, 10
SASL_HANDSHAKE, API_VERSIONS, INIT_PRODUCER, ADD_PARTITIONS, END_TXN = 17, 18, 22, 24, 26
TXN_OFFSET_COMMIT, SASL_AUTHENTICATE = 28, 36
TOPIC = "events"


def _crc_entry(value):
    for _ in range(8):
        value = value >> 1 ^ (0x82F63B78 if value & 1 else 0)
    return value


_CRC_TABLE = [_crc_entry(byte) for byte in range(256)]


def _crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc = _CRC_TABLE[(crc ^ byte) & 255] ^ crc >> 8
    return crc ^ 0xFFFFFFFF


def _varint(number):
    rest, out = (number << 1) ^ (number >> 63), b""
    while rest > 127:
        out, rest = out + bytes([rest & 127 | 128]), rest >> 7
    return out + bytes([rest])


def _sized(data):
    return _varint(-1) if data is None else _varint(len(data)) + data


def _text(text):
    return struct.pack(">h", len(text)) + text.encode()


def record_batch(messages, is_marker=False):
    """Of triples of a key, a value and a time in milliseconds."""
    first, body = messages[0][2], b""
    for number, (key, value, time) in enumerate(messages):
        fields = _varint(time - first) + _varint(number) + _sized(key) + _sized(value)
        body += _sized(b"\0" + fields + b"\0")
    flags, last = 0x30 if is_marker else 0, len(messages) - 1
    body = struct.pack(">hiqqqhii", flags, last, first, first, -1, -1, -1, last + 1) + body
    return struct.pack(">qiibI", 0, len(body) + 9, 0, 2, _crc32c(body)) + body


class Reader:
    def __init__(self, data):
        self.data, self.at = data, 0

    def take(self, size):
        self.at += max(size, 0)
        return None if size < 0 else self.data[self.at - size : self.at]

    def numbers(self, layout):
        return struct.unpack(">" + layout, self.take(struct.calcsize(">" + layout)))

    def text(self):
        return (self.take(*self.numbers("h")) or b"").decode()

    def varint(self):
        value = shift = 0
        while True:
            (byte,) = self.take(1)
            value, shift = value | (byte & 127) << shift, shift + 7
            if byte < 128:
                return value >> 1 ^ -(value & 1)


def _receive(stream):
    head = stream.read(4)
    if len(head) < 4:
        raise ConnectionError
    return stream.read(*struct.unpack(">i", head))


def _framed(data):
    return struct.pack(">i", len(data)) + data


class MockCluster:
    """One broker, with one topic. It keeps the last 5 MiB of a partition."""

    def __init__(self, partitions):
        self._library = library = ctypes.CDLL("librdkafka.so.1")
        for name in ("conf_new", "new", "mock_cluster_new"):
            getattr(library, f"rd_kafka_{name}").restype = ctypes.c_void_p
        library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
        conf = ctypes.c_void_p(library.rd_kafka_conf_new())
        library.rd_kafka_conf_set(conf, b"log_level", b"0", None, ctypes.c_size_t(0))
        self._handle = ctypes.c_void_p(library.rd_kafka_new(0, conf, None, ctypes.c_size_t(0)))
        self._cluster = ctypes.c_void_p(library.rd_kafka_mock_cluster_new(self._handle, 1))
        self.call("topic_create", TOPIC.encode(), partitions, 1)
        self.address = self.call("cluster_bootstraps").decode()
        self.port = int(self.address.rpartition(":")[2])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.call("cluster_destroy")
        self._library.rd_kafka_destroy(self._handle)

    def call(self, name, *arguments):
        return getattr(self._library, f"rd_kafka_mock_{name}")(self._cluster, *arguments)

    def inject(self, api, *errors):
        """The next requests of that kind get these error codes."""
        for error in errors:
            self.call("broker_push_request_error_rtts", 1, api, ctypes.c_size_t(1), error, 0)

    def injected_left(self, api):
        count = ctypes.c_size_t()
        self.call("broker_error_stack_cnt", 1, api, ctypes.byref(count))
        return count.value

    def append(self, partition, batch):
        request = struct.pack(">hhihhhii", PRODUCE, 3, 1, -1, -1, 1, 1000, 1) + _text(TOPIC)
        request += struct.pack(">ii", 1, partition) + _framed(batch)
        with socket.create_connection(("127.0.0.1", self.port)) as connection:
            connection.sendall(_framed(request))
            with connection.makefile("rb") as stream:
                answer = _receive(stream)
        assert answer[18 + len(TOPIC) : 20 + len(TOPIC)] == b"\0\0", answer

    def produce(self, partition, *values, time=1000):
        self.append(partition, record_batch([(None, value.encode(), time) for value in values]))

    def add_marker(self, partition):
        """As at the commit of a transaction."""
        self.append(partition, record_batch([(b"\0\0\0\1", bytes(6), 1000)], is_marker=True))


class Front(socketserver.ThreadingTCPServer):
    """Passes requests on to a mock, and adds Kafka's rules for transactions, TLS and SASL PLAIN.

    `committed` has what a reader with read_committed would get: a partition, key, value and time
    for each message. Clients see only the first `partitions`. `before_commit` and `after_commit`
    are called once, and may raise ConnectionError to cut the client off. Transactional IDs that
    start with one of `denied_prefixes` are refused.
    """

    daemon_threads = True

    def __init__(self, mock, partitions, tls=None, login=None):
        super().__init__(("127.0.0.1", 0), None)
        self.mock, self.partitions, self.tls, self.login = mock, partitions, tls, login
        self.port = self.server_address[1]
        self.address = f"127.0.0.1:{self.port}"
        self.committed, self.fenced_commits = [], 0
        self.before_commit = self.after_commit = None
        self.denied_prefixes = ()
        self._lock = threading.Lock()
        self._producers = {}  # By transactional ID: the only one that may commit.
        self._batches = defaultdict(dict)  # These two by producer, until its transaction ends.
        self._new_offsets = defaultdict(dict)
        self._offsets = {}
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def values(self):
        return [value.decode().strip() for _, _, value, _ in self.committed]

    def finish_request(self, request, _):
        with contextlib.suppress(OSError, ssl.SSLError), contextlib.ExitStack() as stack:
            client = request
            if self.tls:
                client = stack.enter_context(self.tls.wrap_socket(request, server_side=True))
            broker = stack.enter_context(socket.create_connection(("127.0.0.1", self.mock.port)))
            requests, answers = (stack.enter_context(s.makefile("rb")) for s in (client, broker))
            is_known = self.login is None
            while True:
                whole = _receive(requests)
                body = Reader(whole)
                api, version, _ = body.numbers("hhi")
                body.text()

                def forward(whole=whole):
                    broker.sendall(_framed(whole))
                    return _receive(answers)[4:]

                if api == SASL_AUTHENTICATE:
                    is_known = whole.endswith("\0{}\0{}".format(*self.login).encode())
                    answer = struct.pack(">h", 0 if is_known else 58) + _text("who?") + bytes(4)
                elif is_known or api in (API_VERSIONS, SASL_HANDSHAKE):
                    answer = self._answer(api, version, body, forward)
                else:
                    return
                client.sendall(_framed(whole[4:8] + answer))

    def _answer(self, api, version, body, forward):
        if api == SASL_HANDSHAKE:
            return struct.pack(">hi", 0, 1) + _text("PLAIN")
        if api == METADATA:
            return self._metadata()
        if api == OFFSET_FETCH:
            return self._offset(body)
        if api == END_TXN:
            return self._end(body, forward)
        answer = forward()
        with self._lock:
            if api == API_VERSIONS and answer.startswith(b"\0\0") and version == 0:
                more = struct.pack(">6h", SASL_HANDSHAKE, 0, 1, SASL_AUTHENTICATE, 0, 0)
                return struct.pack(">hi", 0, len(answer) // 6 + 1) + answer[6:] + more
            if api == FIND_COORDINATOR:
                if body.text().startswith(self.denied_prefixes):
                    answer = answer[:4] + struct.pack(">h", 53) + answer[6:]
                return answer[:-4] + struct.pack(">i", self.port)
            if api == INIT_PRODUCER and answer[5:7] == b"\0\0":
                name = body.take(body.take(2)[1] - 1).decode()
                self._producers[name] = struct.unpack(">qh", answer[7:17])
            if api == PRODUCE:
                self._note_messages(body, answer)
            if api == TXN_OFFSET_COMMIT and answer.endswith(b"\0\0"):
                _, group, producer = body.text(), body.text(), body.numbers("qh")
                body.numbers("i"), body.text(), body.numbers("iiqi")
                self._new_offsets[producer][group] = body.text()
        return answer

    def _metadata(self):
        answer = struct.pack(">ii", 1, 1) + _text("127.0.0.1") + struct.pack(">ih", self.port, -1)
        answer += _text("front") + struct.pack(">iih", 1, 1, 0) + _text(TOPIC)
        answer += struct.pack(">bi", 0, self.partitions)
        each = (struct.pack(">h6i", 0, n, 1, 1, 1, 1, 1) for n in range(self.partitions))
        return answer + b"".join(each)

    def _offset(self, body):
        found = self._offsets.get(body.text())
        answer = struct.pack(">ii", 0, 1) + _text(TOPIC)
        answer += struct.pack(">iiqi", 1, 0, -1 if found is None else 0, -1)
        return answer + _text(found or "") + bytes(4)

    def _note_messages(self, body, answer):
        if answer[14 + len(TOPIC) : 16 + len(TOPIC)] != b"\0\0":
            return
        body.text(), body.numbers("hii"), body.text()
        partition, *_, first_time, _, id_, epoch, sequence, count = body.numbers(
            "4xiiqiibIhiqqqhii"
        )
        messages = self._batches[id_, epoch][partition, sequence] = []
        for _ in range(count):
            body.varint(), body.take(1)
            time, _ = first_time + body.varint(), body.varint()
            messages.append((partition, body.take(body.varint()), body.take(body.varint()), time))
            body.varint()

    def _call_once(self, name):
        hook = getattr(self, name)
        setattr(self, name, None)
        if hook:
            hook()

    def _end(self, body, forward):
        name, producer, (commits,) = body.text(), body.numbers("qh"), body.numbers("b")
        if commits:
            self._call_once("before_commit")
        with self._lock:
            if self._producers[name] != producer:
                self.fenced_commits += commits
                return struct.pack(">ih", 0, 47)
            if not (answer := forward()).endswith(b"\0\0"):
                return answer
            batches, offsets = self._batches.pop(producer, {}), self._new_offsets.pop(producer, {})
            if commits:
                self.committed += [one for place in sorted(batches) for one in batches[place]]
                self._offsets |= offsets
        if commits:
            self._call_once("after_commit")
        return answer
