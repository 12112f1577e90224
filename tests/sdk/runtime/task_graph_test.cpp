// Runs recorded production workflows, in WfFormat, with a thousandth of their data.
#include "support.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>
#include <nlohmann/json.hpp>

#include <csignal>
#include <fstream>
#include <map>
#include <random>
#include <set>
#include <vector>

namespace {

using Names = std::vector<std::string>;

struct File {
  std::string name;
  std::size_t size = 0;
  Names readers;
  MSGPACK_DEFINE(name, size, readers)
};

struct Task {
  Names parents;
  Names inputs;
  std::vector<File> outputs;
};

using Tasks = std::map<std::string, Task>;

/// What an attempt saw and did.
struct Record {
  std::uint32_t nonce = 0;  ///< Differs in each attempt, and decides the bytes of its outputs.
  int attempt = 0;
  std::int64_t start = 0;
  std::int64_t end = 0;
  std::vector<std::pair<std::string, std::size_t>> input_hashes;
  MSGPACK_DEFINE(nonce, attempt, start, end, input_hashes)
};

/// The task that makes the files which the record starts with.
const std::string stage = "stage";

Tasks read_tasks(const std::filesystem::path& path) {
  const auto graph = nlohmann::json::parse(std::ifstream{path})["workflow"]["specification"];
  std::map<std::string, File> files;
  for (const auto& file : graph["files"]) {
    files[file["id"]] = {file["id"], file["sizeInBytes"].get<std::size_t>() / 1000 % 1'000'000};
  }
  for (const auto& task : graph["tasks"]) {
    for (const std::string name : task["inputFiles"]) files.at(name).readers.push_back(task["id"]);
  }
  Tasks tasks;
  for (const auto& entry : graph["tasks"]) {
    Task& task = tasks[entry["id"]] = {entry["parents"], entry["inputFiles"]};
    for (const std::string name : entry["outputFiles"]) {
      task.outputs.push_back(files.extract(name).mapped());
    }
  }
  for (const auto& [name, file] : files) tasks[stage].outputs.push_back(file);
  return tasks;
}

std::string contents(const File& file, std::uint32_t nonce) {
  std::string bytes = file.name + std::to_string(nonce);
  while (bytes.size() < file.size) bytes += bytes;
  bytes.resize(std::max(file.size, file.name.size() + 10));
  return bytes;
}

std::size_t hash(std::string_view bytes) { return std::hash<std::string_view>{}(bytes); }

std::int64_t now() { return std::chrono::steady_clock::now().time_since_epoch().count(); }

/// The body of every task. The parameter of its name lists its outputs.
void run_task(Context& ctx) {
  Record record{.nonce = std::random_device{}(), .attempt = ctx.attempt(), .start = now()};
  if (const auto fifo = ctx.param("killer")) {
    std::ofstream{std::string{*fifo}}.write(sakia::ordinal(getpid()).data(), 20);
  }
  for (const sakia::Object& in : ctx.inputs()) {
    record.input_hashes.emplace_back(in.key(), hash(in.text()));
  }
  const auto outputs = sakia::decode<std::vector<File>>(ctx.param(ctx.function_name()).value());
  for (const File& file : outputs) {
    const std::string bytes = contents(file, record.nonce);
    for (const std::string& reader : file.readers) ctx.send(reader, bytes, {.key = file.name});
  }
  std::this_thread::sleep_for(2ms);
  record.end = now();
  ctx.reply_value(record, {.key = ctx.function_name()});
}

/// Each task has a bucket of its name, and waits there for the set of its input files.
sakia::Workflow build(const Tasks& tasks) {
  sakia::Workflow flow{"record", {.entry = stage}};
  for (const auto& [name, task] : tasks) {
    auto function = flow.function<run_task>(name).attempts(100).backoff(10us);
    if (name != stage) function.on(name, sakia::by_set(task.inputs));
    for (const File& file : task.outputs) {
      for (const std::string& reader : file.readers) function.sends(reader);
    }
  }
  return flow;
}

/// Returns how many tasks needed another attempt.
int check(const Tasks& tasks, const sakia::Result& result) {
  std::map<std::string, Record> records;
  for (const sakia::Object& reply : result.replies()) {
    EXPECT_TRUE(records.emplace(reply.key(), reply.as<Record>()).second) << reply.key();
  }
  EXPECT_EQ(records.size(), tasks.size());

  std::map<std::string, std::size_t> hashes;
  for (const auto& [name, task] : tasks) {
    for (const File& file : task.outputs) {
      hashes[file.name] = hash(contents(file, records.at(name).nonce));
    }
  }
  int retried = 0;
  for (const auto& [name, task] : tasks) {
    const Record& record = records.at(name);
    for (const std::string& parent : task.parents) {
      EXPECT_GE(record.start, records.at(parent).end) << name << " after " << parent;
    }
    decltype(record.input_hashes) expected;
    for (const std::string& input : task.inputs) expected.emplace_back(input, hashes.at(input));
    EXPECT_EQ(record.input_hashes, expected) << name;
    retried += record.attempt > 1;
  }
  return retried;
}

/// Kills a third of the executors that announce a task in `fifo`, after a random moment.
void kill_executors(const std::stop_token& stop, int fifo) {
  std::mt19937 random{1};
  std::set<pid_t> killed;
  std::string digits(20, '0');
  while (!stop.stop_requested()) {
    pollfd ready{.fd = fifo, .events = POLLIN};
    if (poll(&ready, 1, 10) != 1 || read(fifo, digits.data(), digits.size()) != 20) continue;
    const pid_t pid = std::stoi(digits);
    if (random() % 3 != 0 || !killed.insert(pid).second) continue;
    std::this_thread::sleep_for(std::chrono::microseconds{random() % 2500});
    kill(pid, SIGKILL);
  }
}

class TaskGraph : public InFolder, public testing::WithParamInterface<const char*> {
 protected:
  void SetUp() override {
    const auto path = std::filesystem::path{SAKIA_SOURCE_DIR "/../shared/workflows"} / GetParam();
    if (!std::filesystem::exists(path)) GTEST_SKIP() << "there is no " << path;
    tasks_ = read_tasks(path);
    ASSERT_GT(tasks_.size(), 10);
    for (const auto& [name, task] : tasks_) {
      options_.params.emplace_back(name, sakia::encode(task.outputs));
    }
  }

  void TearDown() override {
    EXPECT_TRUE(eventually([&] {
      const sakia::Status status = runtime_.status();
      return status.objects + status.used_bytes == 0;
    }));
  }

  Tasks tasks_;
  sakia::CallOptions options_;
  sakia::Runtime runtime_;
};

TEST_P(TaskGraph, RunsEveryTaskOnceAfterItsParents) {
  const sakia::App app = runtime_.load(build(tasks_));
  const sakia::Future first = app.call({}, options_);
  const sakia::Future beside = app.call({}, options_);
  EXPECT_EQ(check(tasks_, first.get()), 0);
  EXPECT_EQ(check(tasks_, beside.get()), 0);
  EXPECT_TRUE(eventually([&] { return runtime_.status().invocations_done == 2 * tasks_.size(); }));
}

TEST_P(TaskGraph, DoesSoWhileExecutorsAreKilled) {
  const std::string path = folder_ / "pids";
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  const int fifo = open(path.c_str(), O_RDWR | O_CLOEXEC);
  options_.params.emplace_back("killer", path);
  const sakia::App app = runtime_.load(build(tasks_));

  constexpr int enough = 30;
  int retried = 0;
  {
    const std::jthread killer{kill_executors, fifo};
    for (int run = 0; run < 200 && retried < enough; ++run) {
      retried += check(tasks_, app.call({}, options_).get());
    }
  }
  close(fifo);
  EXPECT_GE(retried, enough);
  EXPECT_GE(runtime_.status().lost_executors, enough);
}

INSTANTIATE_TEST_SUITE_P(Records, TaskGraph,
                         testing::Values("bacass-dirt02-001.json", "blast-chameleon-small-001.json",
                                         "epigenomics-chameleon-hep-1seq-100k-001.json",
                                         "montage-chameleon-2mass-005d-001.json"));

}  // namespace
