"""`sakia run` on an app with sources."""

import gzip
import signal

from source_case import SourceCase, lines
from support import sakia

PLUGIN = r"""
#include <sakia/extensions.hpp>
#include <sakia/source.hpp>

#include <vector>

// Two partitions, of which "ahead" is read to its end before "behind" gives anything.
class Numbers : public sakia::StreamSource {
 public:
  explicit Numbers(std::int64_t count) : count_{count} {}
  void start(const sakia::SourcePositions&) override {}
  bool read(sakia::SourceOutput& output, sakia::Duration) override {
    const std::string partition = step_ == 0 ? "ahead" : "behind";
    if (step_ == 0) output.report("behind", {});
    std::vector<std::string> texts;
    for (auto i = 0; i < count_; ++i) {
      texts.push_back(std::to_string(1000 * i + step_) + (step_ == 1 && i == 2 ? " throw " : " ") +
                      std::string(i % 2 * 400, 'x'));
    }
    std::vector<sakia::SourceRecord> records;
    for (const auto& text : texts) records.push_back({.bytes = text, .offset = records.size()});
    output.send(partition, records, "end");
    output.report(partition, {.is_at_end = true});
    return ++step_ < 2;
  }
  void wake() override {}

 private:
  std::int64_t count_;
  int step_ = 0;
};

SAKIA_PLUGIN(extensions) {
  extensions.add_source("numbers", [](const sakia::Settings& settings) -> sakia::OpenSource {
    return [count = std::stoll(settings.text("count"))](const sakia::ConnectorContext&) {
      return std::make_unique<Numbers>(count);
    };
  });
}
"""


def numbers(text):
    return [int(line.split()[0]) for line in text.splitlines()]


class Run(SourceCase):
    def app(self, *arguments, **options):
        for name, text in self.files(*arguments, **options).items():
            self.write("app/" + name, text.encode())
        return self.folder / "app"

    def test_it_reads_to_the_end_and_drains(self):
        self.append(lines(range(0, 9000, 3), size=2000) + "9000")
        done = sakia("run", self.app())
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual(numbers(done.stdout), [*range(0, 9001, 3)])

    def test_replies_come_in_the_order_of_the_file(self):
        text = lines(range(3000), "echo ", size=2000)
        self.append(text)
        self.assert_prints(sakia("run", self.app()), text.encode())

    def test_a_file_that_is_behind_the_others_makes_nothing_late(self):
        self.append(lines(range(0, 9000, 100)), self.folder / "a.log")
        self.append(lines(range(1, 4000, 2), size=2000), self.folder / "b.log")
        done = sakia("run", self.app(path="../?.log"))
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual(numbers(done.stdout), sorted([*range(0, 9000, 100), *range(1, 4000, 2)]))

    def test_records_that_always_fail_are_set_aside(self):
        self.append(lines([100]) + "200 throw\n" + lines(range(300, 3000, 10)) + "3000 crash\n")
        self.append("3100 extra fails\n3200 extra\n" + lines(range(3300, 9000, 3), size=2000))
        done = sakia("run", self.app())
        self.assertEqual(done.returncode, 1)
        self.assertEqual(
            numbers(done.stdout), [100, *range(300, 3000, 10), 3200, *range(3300, 9000, 3)]
        )
        errors = done.stderr.decode()
        self.assertRegex(errors, '"200 throw", at or just after byte 5 of "events.log".*a bad line')
        self.assertRegex(errors, 'set aside the line "3000 crash".*status 3')
        self.assertRegex(errors, 'set aside a part of a batch: function "extra".*a bad extra')

    def test_on_failure_gets_the_record(self):
        self.append("100\n200 throw\n300\n")
        app = self.app("@sakia.function\ndef note(ctx):\n    ctx.reply(ctx.input())\n")
        manifest = app / "sakia.toml"
        manifest.write_text(
            manifest.read_text().replace('"2m" }', '"2m", on_failure = "bad" }\nnote = {}')
            + '[[triggers]]\nbucket = "bad"\nkind = "immediate"\nrun = "note"\n'
        )
        done = sakia("run", app)
        self.assertEqual(done.returncode, 0, done.stderr)
        for text in (b"200 throw\n", b"a bad line", b"100\n300\n"):
            self.assertIn(text, done.stdout)

    def test_it_ends_when_everything_fails(self):
        self.append(lines(range(1000)))
        done = sakia("run", self.app("IS_BROKEN = True\n"))
        self.assert_fails(done, 1, "every record that was tried has failed", "nothing works")

    def test_what_cannot_be_read_is_named(self):
        self.assert_fails(sakia("run", self.app()), 1, "there is no file", self.log)
        self.log.write_bytes(gzip.compress(b"100\n"))
        self.assert_fails(sakia("run", self.app()), 1, "events.log", "gzip")
        self.assert_fails(sakia("run", self.app(path=self.folder)), 1, "is a folder")
        self.assert_fails(sakia("check", self.app(max_lines=1)), 2, 'did you mean "max_line"')
        self.assert_fails(sakia("check", self.app(kind="fiel")), 2, 'did you mean "file"')
        self.assert_fails(sakia("run", self.app(), "--text", "1"), 2, "give no input")

    def test_it_follows_until_a_signal(self):
        run = self.start("run", self.app(), "--follow")
        for times in ([100, 1100], [2100]):
            self.append(lines(times))
            self.assertEqual(int(run.stdout.readline()), times[-1] - 1000)
        run.send_signal(signal.SIGINT)
        self.assertEqual(run.wait(), -signal.SIGINT)

    def test_a_plug_in_brings_a_source(self):
        app = self.app(source={"kind": "numbers", "count": 4})
        done = sakia("run", app, "--plugin", self.write("plugin.cpp", PLUGIN))
        self.assertEqual(numbers(done.stdout), [0, 1, 1000, 1001, 2000, 3000, 3001], done.stderr)
        self.assertRegex(done.stderr.decode(), 'offset 2 of the partition "behind".*a bad line')
