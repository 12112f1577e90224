"""Input files as people have them: packed, in folders, with equal names, and being written to."""

import bz2
import gzip
import io
import lzma
import os
import random
import sys
import tarfile
import zipfile

from server_support import Server
from support import APPS, PATIENCE, ROOT, TestCase, sakia, wait_until

sys.path.insert(0, str(ROOT / "sdk/python"))
import sakia as library
from sakia._upload import Upload

TEXT = "".join(f"línea {n} 🙂\n" for n in range(40_000))
PLAIN = TEXT.encode()

READER = {
    "sakia.toml": """
        name = "reader"
        entry = "texts"
        functions.texts.source = "app.py"
        functions.keys.source = "app.py"
        functions.script.source = "app.js"
        functions.slow = { source = "app.py", sends = ["next"] }
        functions.echo.source = "app.py"
        triggers = [{ bucket = "next", kind = "immediate", run = "echo" }]
    """,
    "app.py": """
        import os, time, sakia

        @sakia.function
        def texts(ctx):
            for text in ctx.read_text(ctx.input()):
                ctx.reply(f"<{text.key()}>")
                ctx.reply(text)

        @sakia.function
        def keys(ctx):
            ctx.reply(" ".join(f"{file.key()}={file.text()}" for file in ctx.inputs()))

        @sakia.function
        def slow(ctx):
            open("started", "w").close()
            while not os.path.exists("changed"):
                time.sleep(0.01)
            letters = bytes(sorted(set(ctx.input().bytes())))
            ctx.send("next", letters) if ctx.param("hop") else ctx.reply(letters)

        @sakia.function
        def echo(ctx):
            ctx.reply(ctx.input())
    """,
    "app.js": """
        export function script(ctx) {
          for (const text of ctx.read_text(ctx.input())) {
            ctx.reply(`<${text.key()}>`);
            ctx.reply(text.bytes());
          }
        }
    """,
}


def zipped(files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


def tarred(files, link_to=None):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
        if link_to:
            entry = tarfile.TarInfo("link")
            entry.type, entry.linkname = tarfile.LNKTYPE, link_to
            archive.addfile(entry)
    return packed.getvalue()


def flipped(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


class OnAServer(TestCase):
    @classmethod
    def setUpClass(cls):
        cls.server = cls.enterClassContext(Server())
        cls.server.deploy("reader", READER)
        cls.client = cls.enterClassContext(library.Client(cls.server.url, token=cls.server.token))

    def test_each_format_gives_the_same_text(self):
        for name, saved in {
            "plain": PLAIN,
            "marked": TEXT.encode("utf-8-sig"),
            "gzip": gzip.compress(PLAIN[:1001], 1) + gzip.compress(PLAIN[1001:], 1),
            "bzip2": bz2.compress(PLAIN),
            "xz": lzma.compress(PLAIN, preset=0),
            "utf-16": TEXT.encode("utf-16"),
            "big-endian": ("\ufeff" + TEXT).encode("utf-16-be"),
            "utf-32 in gzip": gzip.compress(TEXT.encode("utf-32"), 1),
        }.items():
            for entry in ("texts", "script"):
                with self.subTest(name, entry=entry):
                    answer = self.server.call("reader", saved, key="k", entry=entry).expect(200)
                    self.assertTrue(answer.body == b"<k>" + PLAIN)

    def test_an_archive_gives_each_of_its_files(self):
        files = {"é/a": b"one", "é/._a": bytes(50), "b.gz": gzip.compress(b"two"), "c": b""}
        for saved in (zipped(files), tarred(files), lzma.compress(tarred(files))):
            for entry in ("texts", "script"):
                answer = self.server.call("reader", saved, key="k", entry=entry).expect(200)
                self.assertEqual(answer.body.decode(), "<k/é/a>one<k/b.gz>two<k/c>")

        many = {f"{'x' * 300}{n}": b"y" * 300 for n in range(9)}
        answer = self.server.call("reader", zipped(many), entry="script").expect(200)
        self.assertEqual(answer.body.decode(), "".join(f"<{name}>{'y' * 300}" for name in many))

    def test_what_cannot_be_read_is_refused_with_the_cause(self):
        stored, nested = gzip.compress(PLAIN, 0), PLAIN[:10]
        for _ in range(9):
            nested = gzip.compress(nested)
        for saved, cause in [
            (stored[:-1], "gzip data is cut short"),
            (flipped(stored, 5000), "incorrect data check"),
            (stored + b"more", "gzip data is damaged"),
            (bz2.compress(PLAIN[:999]) + b"more", "other bytes follow"),
            (lzma.compress(PLAIN[:999])[:-20], "xz data is damaged"),
            (zipped({"a": PLAIN})[:-30], "zip data is damaged"),
            (tarred({"a": PLAIN})[:9000], "tar data is damaged"),
            (tarred({"a": PLAIN}, link_to="a"), '"link" in it is a hard link'),
            (zipped({"a.png": random.Random(1).randbytes(9000)}), '"a.png" in "k" as text'),
            (zipped({"[Content_Types].xml": "<Types/>"}), "office document"),
            (TEXT.encode("utf-16-le"), "no byte-order mark"),
            (TEXT.encode("utf-16")[:-1], "ends within a character"),
            ("a\ud800b".encode("utf-16", "surrogatepass"), "not valid UTF-16LE at byte 4"),
            (nested, "more than 8 times"),
        ]:
            with self.subTest(cause):
                self.assertIn(cause, self.server.call("reader", saved, key="k").json()["detail"])

    def test_folders_and_equal_names_get_the_same_keys_everywhere(self):
        app = self.folder / "app"
        for name, content in READER.items():
            self.write(f"app/{name}", content)
        for name in ("n/x/s", "s/x/s", "s/t", "s/.hidden", "s/.git/config", "t", "u"):
            self.write(name, name)
        for names, expected in [
            (["s"], "t=s/t x/s=s/x/s"),
            (["n/x/s", "s/x/s", "u", "u"], "n/x/s=n/x/s s/x/s=s/x/s u=u u=u"),
            (["t", "s", "n"], f"{self.folder.name}/t=t s/t=s/t s/x/s=s/x/s n/x/s=n/x/s"),
        ]:
            options = ["--entry=keys", *(f"--input={name}" for name in names)]
            for start in (("run", app), ("call", "reader")):
                done = sakia(*start, *options, cwd=self.folder, env=self.server.client_env)
                self.assert_prints(done, expected.encode())
            paths = (self.folder / name for name in names)
            self.assertEqual(self.client.app("reader").call(*paths, entry="keys").text(), expected)

    def test_uploaded_files_with_one_name_stay_apart(self):
        names = ['filename="a"', 'filename="a (2)"', 'filename="a"', 'name="f"', 'name="f"']
        body = "".join(f"--b\r\nContent-Disposition: form-data; {n}\r\n\r\nx\r\n" for n in names)
        form = {"Content-Type": "multipart/form-data; boundary=b"}
        answer = self.server.call("reader", f"{body}--b--".encode(), form, entry="keys")
        self.assertEqual(answer.body, b"a=x a (2)=x a (3)=x f=x f=x")

    def test_a_folder_that_cannot_be_read_whole_is_refused(self):
        for name in ("empty", "loop", "broken"):
            (self.folder / name).mkdir()
        (self.folder / "loop/up").symlink_to(".")
        (self.folder / "broken/link").symlink_to("absent")
        for name, cause in [("empty", "no files"), ("loop", "lies in"), ("broken", "broken link")]:
            path = self.folder / name
            done = sakia("call", "reader", "--input", path, env=self.server.client_env)
            self.assert_fails(done, 2, cause)
            self.assertRaisesRegex(library.UsageError, cause, self.client.app("reader").call, path)

    def test_a_file_that_changes_before_it_is_sent_is_refused(self):
        file = self.write("log", b"o" * 300_000)
        options = ("call", "reader", "--entry=echo", "--input", file, "--input", "-")
        process = self.start(*options, env=self.server.client_env)
        process.stdin.write(bytes(1 << 20))  # More than a pipe holds, so it is past the file.
        upload = Upload([file])
        self.addCleanup(upload.close)
        file.write_bytes(b"n" * 300_000)
        self.assertIn(b'log" changed', process.communicate(timeout=PATIENCE)[1])
        self.assertRaisesRegex(library.Error, "log' changed", list, upload)


def rewrite_and_keep_the_time(file):
    before = file.stat()
    file.write_bytes(b"n" * before.st_size)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


class WhileItRuns(TestCase):
    def run_and(self, change, *options):
        for name, content in READER.items():
            self.write(name, content)
        for mark in ("started", "changed"):
            (self.folder / mark).unlink(missing_ok=True)
        file = self.write("big.log", b"o" * 300_000)
        process = self.start("run", self.folder, "--entry=slow", "--input", file, *options)
        wait_until((self.folder / "started").exists, "the function runs")
        change(file)
        self.write("changed", "")
        output, error = process.communicate(timeout=PATIENCE)
        return process.returncode, output, error

    def test_a_file_that_is_written_to_fails_the_request_by_name(self):
        for change, *options in [
            (lambda file: file.write_bytes(b"n" * 300_000),),
            (lambda file: file.write_bytes(b"n" * 300_000), "--param=hop=1"),
            (lambda file: file.write_bytes(b""),),
            (rewrite_and_keep_the_time,),
        ]:
            status, output, error = self.run_and(change, *options)
            self.assertEqual((status, output), (1, b""))
            self.assertIn(b'big.log" changed', error)

    def test_a_file_that_is_moved_or_replaced_gives_its_result(self):
        for change in (
            lambda file: file.rename(file.with_suffix(".1")),
            lambda file: self.write("new", "n").replace(file),
        ):
            self.assertEqual(self.run_and(change), (0, b"o", b""))

    def test_a_result_that_is_a_part_of_the_file_is_never_a_blend(self):
        file = self.write("big.log", b"o" * (20 << 20))
        process = self.start("run", APPS / "toolbox", "--entry=describe", "--input", file)
        output = process.stdout.read(100)
        file.write_bytes(b"n" * (20 << 20))
        output += process.stdout.read()
        self.assertEqual(process.wait(PATIENCE), 1)
        self.assertNotIn(b"n", output)
        self.assertIn(b'big.log" changed', process.stderr.read())
