#pragma once

#include <sakia/workflow.hpp>

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>
#include <thread>
#include <vector>

using namespace std::chrono_literals;
using testing::AllOf;
using testing::HasSubstr;

template <class Condition>
bool eventually(Condition condition) {
  const auto deadline = std::chrono::steady_clock::now() + 60s;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(1ms);
  }
  return true;
}

/// The children of all a process's threads.
inline std::vector<pid_t> children_of(pid_t parent) {
  std::vector<pid_t> children;
  std::error_code gone;
  const std::filesystem::path threads = "/proc/" + std::to_string(parent) + "/task";
  for (std::filesystem::directory_iterator thread{threads, gone}, end; thread != end;
       thread.increment(gone)) {
    std::ifstream list{thread->path() / "children"};
    for (pid_t child = 0; list >> child;) children.push_back(child);
  }
  return children;
}

/// A real node with real executors. Its functions run in `folder`, where they leave signs of life.
class NodeTest : public testing::Test {
 protected:
  void SetUp() override {
    std::string name = std::filesystem::temp_directory_path() / "sakia-test-XXXXXX";
    folder = ::mkdtemp(name.data());
    flow = sakia::Workflow{"test", {.folder = folder}};
    options.data_folder = folder / "data";
  }

  void TearDown() override {
    if (runtime) expect_empty_store();
    runtime.reset();
    EXPECT_THAT(children_of(::getpid()), testing::IsEmpty());
    std::filesystem::remove_all(folder);
  }

  sakia::App start() { return runtime.emplace(options).load(flow); }

  void expect_empty_store() {
    // Each executor keeps at most a slab.
    constexpr std::uint64_t slabs = 16 << 20;
    EXPECT_TRUE(eventually([&] {
      const sakia::Status status = runtime->status();
      return status.objects == 0 && status.used_bytes == 0 && status.spilled_bytes == 0 &&
             status.active_requests == 0 && status.leased_bytes <= slabs;
    }));
  }

  [[nodiscard]] static pid_t launcher() { return children_of(::getpid()).at(0); }
  [[nodiscard]] static pid_t zygote() { return children_of(launcher()).at(0); }

  /// What functions have `note`d.
  [[nodiscard]] std::vector<std::string> notes() const {
    std::ifstream file{folder / "notes"};
    return {std::istream_iterator<std::string>{file}, std::istream_iterator<std::string>{}};
  }

  static void note(std::string_view word) {
    std::ofstream{"notes", std::ios::app} << std::string{word} + "\n";
  }

  std::filesystem::path folder;
  sakia::Workflow flow{"unset"};
  sakia::RuntimeOptions options;
  std::optional<sakia::Runtime> runtime;
};
