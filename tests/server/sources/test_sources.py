"""A server's sources: through kills, deploys, failures and backlogs."""

import shutil
import signal
import sys

import jsonschema
from server_support import OBJECTS, Server, pack_objects
from source_case import SourceCase, lines
from support import APPS, ROOT, processes_in_session, sakia, wait_until

sys.path.insert(0, str(ROOT / "sdk/python"))
import sakia as library

PLUGIN = r"""
#include <sakia/extensions.hpp>
#include <sakia/sink.hpp>
#include <sakia/source.hpp>

#include <filesystem>
#include <thread>

// Gives the times 0, 500, 1000 and so on, each once the folder has a file of that name.
class Times : public sakia::StreamSource {
 public:
  explicit Times(std::filesystem::path folder) : folder_{std::move(folder)} {}
  void start(const sakia::SourcePositions& positions) override {
    if (positions.contains("all")) next_ = std::stoull(positions.at("all"));
  }
  bool read(sakia::SourceOutput& output, sakia::Duration) override {
    if (exists(folder_ / "error")) throw sakia::Error{"no connection"};
    if (exists(folder_ / "fatal")) throw sakia::Fatal{"the position has expired"};
    if (exists(folder_ / "crash")) std::abort();
    const std::string text = std::to_string(next_);
    const sakia::SourceRecord record{.bytes = text, .offset = next_};
    if (exists(folder_ / text)) output.send("all", {&record, 1}, std::to_string(next_ += 500));
    const bool is_at_end = !exists(folder_ / std::to_string(next_));
    output.report("all", {.offset = next_, .is_at_end = is_at_end});
    std::this_thread::sleep_for(std::chrono::milliseconds{5});
    return true;
  }
  void wake() override {}

 private:
  std::filesystem::path folder_;
  std::uint64_t next_ = 0;
};

struct Aborts : sakia::StreamSink {
  sakia::SinkProgress write(const sakia::SinkBatch& batch) override {
    if (!batch.objects.empty()) std::abort();
    return {};
  }
};

SAKIA_PLUGIN(extensions) {
  extensions.add_sink("aborts", [](const sakia::Settings&) -> sakia::OpenSink {
    return [](const sakia::ConnectorContext&) { return std::make_unique<Aborts>(); };
  });
  extensions.add_source("times", [](const sakia::Settings& settings) -> sakia::OpenSource {
    return [folder = settings.text("folder")](const sakia::ConnectorContext&) {
      return std::make_unique<Times>(folder);
    };
  });
}
"""

SECOND_WINDOW = """
[[triggers]]
bucket = "events"
kind = "by_time"
event_time = true
window = "2s"
run = "report"
"""


class Sources(SourceCase):
    def serve(self, *options, config=""):
        self.node = self.enterContext(Server(*options, config=config, shared=self.folder))
        self.node.deploy("tail", self.files())

    def restart(self):
        self.node.kill()
        self.node.start()

    def post(self, path, status=200):
        return self.node.request("POST", f"/v1/{path}").expect(status)

    def pause(self, is_paused):
        self.node.request("PATCH", "/v1/apps/tail", {"paused": is_paused}).expect(200)

    def files_of_all_logs(self, more=""):
        files = self.files(path=self.folder / "*.log", idle="1h")
        return files | {"sakia.toml": files["sakia.toml"] + more}

    def append_at_once(self, text):
        """The first few records of an outage are set aside if each is a batch by itself."""
        before = self.log.read_text() if self.log.exists() else ""
        self.write("draft", (before + text).encode()).rename(self.log)

    def test_each_line_counts_once_through_kills_rotations_and_deploys(self):
        self.serve("--shards", 2)
        times = range(0, 32_000, 4)
        for number in range(8):
            part = lines(times[1000 * number : 1000 * (number + 1)], size=3000)
            self.append(part[:-20])
            if number == 2:
                self.node.deploy("tail", self.files("# Another version.\n"))
            if number == 3:
                self.post("apps/tail/rollback")
            wait_until(lambda: self.source()["watermark"], "a part is read")
            self.node.kill()
            self.append(part[-20:])
            if number % 3 == 1:
                self.log.rename(f"{self.log}.{number}")
            if number % 3 == 2:
                shutil.copy(self.log, f"{self.log}.{number}")
                self.log.write_text("")
            self.node.start()
        self.assert_counts(times)
        self.assertEqual({one["kind"] for one in self.listed("succeeded")}, {"firing"})
        self.assertEqual(self.listed("running"), [])

    def test_a_slow_batch_keeps_its_place_through_a_kill(self):
        self.serve()
        self.append("100 gate\n")
        wait_until((self.folder / "at-gate").exists, "the first batch runs")
        self.append(lines(range(200, 5000, 100)))
        wait_until(lambda: self.listed("running"), "the first batch is stored for the second")
        self.log.unlink()
        self.restart()
        (self.folder / "gate").touch()
        self.assert_counts(range(100, 5000, 100))

    def test_a_bad_record_is_kept_until_it_is_retried(self):
        self.serve()
        self.append(lines(range(0, 3000, 10)) + "3500 throw\n" + lines(range(3000, 3400, 10)))
        self.wait_for_source(set_aside=1, state="active")
        wait_until(lambda: self.listed("failed"), "it is stored")
        self.restart()
        (kept,) = self.listed("failed")
        self.assertEqual((kept["kind"], kept["expires_at"]), ("record", None))
        self.assertRegex(kept["error"], 'the line "3500 throw".*"events.log".*a bad line')
        self.assertEqual(self.source()["set_aside"], 1)

        self.post(f"requests/{kept['id']}/retry", 202)
        self.node.result(kept["id"]).expect(500)
        self.assertIsNone(self.listed("failed")[0]["expires_at"])
        self.node.deploy("tail", self.files("IS_FIXED = True\n"))
        self.post(f"requests/{kept['id']}/retry", 202)
        self.node.result(kept["id"]).expect(200)
        self.assert_counts([*range(0, 3400, 10), 3500])

    def test_a_record_that_times_out_is_set_aside(self):
        self.node = self.enterContext(Server(shared=self.folder))
        files = self.files()
        files["sakia.toml"] = files["sakia.toml"].replace('"2m"', '"2s", attempts = 1')
        self.append("100 hang\n")
        self.node.deploy("tail", files)
        self.wait_for_source(set_aside=1)
        self.append("200\n")
        self.assert_counts([200], failures=1)

    def test_it_waits_out_an_outage_and_a_kill(self):
        self.serve()
        outage = self.write("outage", "")
        self.append_at_once(lines(range(0, 6000, 5), size=2000))
        self.wait_for_source(state="failing")
        self.assertRegex(self.source()["error"], "every record fails.*nothing works")
        self.assertIn(b"nothing works", self.post("apps/tail/drain?timeout=100ms", 504).body)
        self.restart()
        self.wait_for_source(state="failing")
        self.assertEqual(self.node.stop(), 0)
        self.assertNotIn("requests still run", self.node.log())
        self.node.start()
        self.wait_for_source(state="failing")
        outage.unlink()
        self.assert_counts(range(0, 6000, 5))
        self.wait_for_source(state="active", set_aside=0)

    def test_it_goes_on_once_a_bad_version_is_rolled_back(self):
        self.serve()
        self.append(lines(range(0, 1000, 5)))
        wait_until(lambda: self.source()["watermark"], "the first version has worked")
        self.node.deploy("tail", self.files("IS_BROKEN = True\n"))
        self.append_at_once(lines(range(1000, 21_000, 5), size=2000))
        wait_until(lambda: self.get("/v1/apps/tail")["rolled_back"], "it is rolled back")
        self.assert_counts(range(0, 21_000, 5))

    def test_it_waits_while_the_quota_is_full(self):
        self.serve(config='limits.late_quota = "1KiB"')
        self.append("100 throw\n")
        self.wait_for_source(state="waiting")
        self.assertIn("late_quota", self.source()["waits_for"])
        self.append("200\n")
        self.node.request("DELETE", f"/v1/requests/{self.listed('failed')[0]['id']}").expect(200)
        self.assert_counts([200])

    def test_it_slows_down_for_a_pause_and_for_slow_firings(self):
        self.serve("--store-size", "64MiB")
        self.pause(True)
        self.wait_for_source(state="paused", waits_for="the app is paused")
        slow = self.write("slow", "")
        times = range(0, 2_500_000, 1000)
        self.append(lines(times))
        self.wait_for_source(partition_count=1)
        self.assertIsNone(self.source()["watermark"])
        self.pause(False)
        wait_until(lambda: "backlog" in (self.source()["waits_for"] or ""), "firings pile up")
        self.append(lines([2_500_000] * 30, size=100_000))
        wait_until(lambda: self.source()["lag"] > 1_000_000, "it lags")
        slow.unlink()
        self.wait_for_source(state="active", lag=0)
        self.post("apps/tail/drain", 204)
        self.assertEqual(self.get("/v1/apps/tail")["requests"]["failed"], 0)

    def test_a_silent_file_stops_holding_the_watermark(self):
        self.node = self.enterContext(Server(shared=self.folder))
        self.append("100\n", self.folder / "quiet.log")
        self.append(lines([200, 5000]))
        self.node.deploy("tail", self.files(path=self.folder / "*.log", idle="1h"))
        self.wait_for_source(watermark="1970-01-01T00:00:00.100000Z", partition_count=2)
        self.node.deploy("tail", self.files(path=self.folder / "*.log", idle="100ms"))
        self.wait_for_source(watermark="1970-01-01T00:00:05.000000Z")
        self.assert_counts([100, 200, 5000])

    def test_a_silent_file_holds_a_trigger_that_only_the_candidate_has(self):
        self.node = self.enterContext(Server(shared=self.folder))
        quiet = self.folder / "quiet.log"
        self.append("100\n", quiet)
        self.append("100\n")
        self.node.deploy("tail", self.files_of_all_logs())
        self.wait_for_source(watermark="1970-01-01T00:00:00.100000Z", partition_count=2)
        files = self.files_of_all_logs(SECOND_WINDOW)
        body = pack_objects((name, text.encode()) for name, text in files.items())
        headers = {"Content-Type": OBJECTS}
        self.node.request("PUT", "/v1/apps/tail?percent=99", body, headers=headers).expect(200)
        self.append("5000\n")
        wait_until(
            lambda: len("100\n5000\n") in [one["offset"] for one in self.source()["partitions"]],
            "the line is read",
        )
        self.append("200\n", quiet)
        self.post("apps/tail/drain", 204)
        self.assertEqual(self.listed("failed"), [])

    def test_a_file_that_has_gone_does_not_hold_a_trigger_that_comes_back(self):
        self.node = self.enterContext(Server(shared=self.folder))
        gone = self.folder / "gone.log"
        self.append("100\n", gone)
        self.append("100\n")
        self.node.deploy("tail", self.files_of_all_logs(SECOND_WINDOW))
        self.wait_for_source(watermark="1970-01-01T00:00:00.100000Z", partition_count=2)
        self.node.deploy("tail", self.files_of_all_logs())
        gone.unlink()
        self.wait_for_source(partition_count=1)
        self.post("apps/tail/rollback")
        self.append("5000\n")
        self.wait_for_source(watermark="1970-01-01T00:00:05.000000Z")

    def test_positions_outlast_a_restore_and_not_the_app(self):
        self.serve()
        self.append(lines([100, 1100]))
        self.assert_counts([100, 1100])
        described = sakia("describe", "tail", env=self.node.client_env).stdout.decode()
        self.assertRegex(described, r"ingest +file +active")
        self.assertRegex(described, r"events.log +ingest +11 ")
        components = self.get("/v1/openapi.json")["components"]
        jsonschema.validate(self.source(), components["schemas"]["Source"])
        metrics = self.node.request("GET", "/metrics").body.decode()
        self.assertIn('sakia_source_offset{app="tail",source="ingest"} 11', metrics)

        backup = self.folder / "backup"
        self.assertEqual(sakia("backup", backup, env=self.node.client_env).returncode, 0)
        self.node.kill()
        shutil.rmtree(self.node.data)
        self.assertEqual(sakia("restore", backup, "--data-dir", self.node.data).returncode, 0)
        self.node.start()
        self.append(lines([2100]))
        self.assert_counts([100, 1100, 2100])

        self.node.request("DELETE", "/v1/apps/tail").expect(204)
        self.node.deploy("tail", self.files())
        self.assert_counts([100, 1100, 2100])

    def test_a_plug_in_outlasts_kills_and_its_own_faults(self):
        self.node = self.enterContext(
            Server("--plugin", self.write("plugin.cpp", PLUGIN), shared=self.folder)
        )
        self.node.deploy("tail", self.files(source={"kind": "times", "folder": self.folder}))
        for at in (0, 500):
            self.write(str(at), "")
            self.wait_for_source(state="active", partition_count=1)
            self.restart()
        for name, error in (("error", "no connection"), ("fatal", "the position has expired")):
            fault = self.write(name, "")
            self.wait_for_source(state="failing", error=error)
            fault.unlink()
        self.pause(True)
        self.pause(False)
        self.write("1000", "")
        self.assert_counts([0, 500, 1000])

        files = self.files(source={"kind": "times", "folder": self.folder})
        files["sakia.toml"] += '[[sinks]]\nbucket = "events"\nkind = "aborts"\n'
        self.node.deploy("tail", files)
        self.write("1500", "")
        self.assertEqual(self.node.process.wait(), -signal.SIGABRT)
        self.node.start()
        cause = 'the sink "aborts" crashed the server'
        wait_until(
            lambda: any(cause in str(one["error"]) for one in self.get("/v1/apps/tail")["sinks"]),
            "the sink shows its crash",
        )

        self.write("crash", "")
        self.assertEqual(self.node.process.wait(), -signal.SIGABRT)
        self.node.start()
        self.wait_for_source(state="failing")
        self.assertIn('the source "times" crashed the server', self.source()["error"])

    def test_a_batch_with_side_effects_keeps_its_inputs_through_a_kill(self):
        self.node = self.enterContext(Server(shared=self.folder))
        files = self.files()
        files["sakia.toml"] = files["sakia.toml"].replace('"2m"', '"2m", side_effects = true')
        self.append("100 gate\n")
        self.node.deploy("tail", files)
        wait_until((self.folder / "at-gate").exists, "the batch runs")
        (before,) = self.listed("running")
        self.restart()
        self.assertIn(before["id"], [one["id"] for one in self.listed("running")])
        (self.folder / "gate").touch()
        self.assert_counts([100])

    def test_an_app_that_sleeps_wakes_for_a_line(self):
        self.node = self.enterContext(Server(config='sleep_after = "50ms"', shared=self.folder))
        files = self.files()
        self.node.deploy("tail", files | {"sakia.toml": 'idle = "50ms"\n' + files["sakia.toml"]})
        server = self.node.process.pid
        wait_until(lambda: len(list(processes_in_session(server))) == 1, "the app sleeps")
        self.append("100\n")
        self.wait_for_source(watermark="1970-01-01T00:00:00.100000Z")

    def test_a_workflow_in_python_has_a_source(self):
        flow = library.Workflow("tail", source=APPS / "tail/tail.py", env={"FOLDER": "/tmp"})
        flow.function("ingest", sends="events")
        flow.function("report")
        flow.trigger("events", "by_time", run="report", window="1s", event_time=True)
        flow.source("file", run="ingest", path=self.log)
        self.node = self.enterContext(Server(shared=self.folder))
        self.append(lines([100, 1100]))
        with library.Client(self.node.url, token=self.node.token) as client:
            client.deploy(flow)
        self.assert_counts([100, 1100])

    def test_it_reads_only_what_the_sandbox_shows(self):
        self.serve()
        outside = self.node.folder / "outside.log"
        outside.write_text("100\n")
        for path, cause in ((outside, "sandbox.read_only"), ("events.log", "absolute path")):
            self.assertIn(cause, self.node.upload("tail", self.files(path=path)).body.decode())
        self.log.symlink_to(outside)
        self.wait_for_source(state="failing")
        self.assertIn("outside the app's sandbox", self.source()["error"])
        self.assertIsNone(self.source()["watermark"])
