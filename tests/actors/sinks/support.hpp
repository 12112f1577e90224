#pragma once

#include <sakia/sink.hpp>
#include "actors/connectors/node_connector_context.hpp"
#include "buckets/store/store.hpp"
#include "connectors/built_in.hpp"
#include "core/file.hpp"
#include "core/ids.hpp"
#include "triggers/registry.hpp"

#include <sys/resource.h>

#include <csignal>
#include <filesystem>
#include <memory>
#include <string>

namespace sakia::impl {

/// In memory if possible, since these tests sync often.
struct SinkFolder {
  SinkFolder() { std::filesystem::create_directory(path); }
  SinkFolder(const SinkFolder&) = delete;
  ~SinkFolder() { std::filesystem::remove_all(path); }

  [[nodiscard]] std::string read(const std::string& name) const {
    return std::filesystem::exists(path / name) ? read_file(path / name) : "";
  }

  const std::filesystem::path path =
      (std::filesystem::exists("/dev/shm") ? "/dev/shm" : std::filesystem::temp_directory_path()) /
      ("sakia sinks " + std::to_string(random_origin()));
};

/// While it lives, the disk is full for any file of that size.
class FullDisk {
 public:
  explicit FullDisk(std::uint64_t size) {
    ::getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit limit{size, before_.rlim_max};
    ::setrlimit(RLIMIT_FSIZE, &limit);
  }
  FullDisk(const FullDisk&) = delete;
  ~FullDisk() {
    ::setrlimit(RLIMIT_FSIZE, &before_);
    static_cast<void>(std::signal(SIGXFSZ, handler_));
  }

 private:
  rlimit before_{};
  void (*handler_)(int) = std::signal(SIGXFSZ, SIG_IGN);
};

/// An app whose bucket `sink` goes to that file.
inline std::shared_ptr<const Plan> file_app(const std::filesystem::path& file,
                                            const std::string& sink = "out") {
  AppSpec spec{.name = "test", .entry = "take"};
  spec.functions = {{.name = "take", .sends = {sink}}};
  spec.sinks = {{.kind = "file", .bucket = sink, .settings = {{"path", file.string()}}}};
  TriggerRegistry kinds;
  kinds.add(built_in_connectors());
  return std::make_shared<const Plan>(make_plan(std::move(spec), kinds));
}

/// A plan's first sink, with its context.
struct OpenedSink {
  explicit OpenedSink(const std::shared_ptr<const Plan>& its_plan)
      : plan{its_plan},
        context{{plan, "sink", plan->sinks.at(0).name}, {}},
        sink{plan->sinks.at(0).open(context)} {}

  std::shared_ptr<const Plan> plan;
  NodeConnectorContext context;
  std::unique_ptr<StreamSink> sink;
};

}  // namespace sakia::impl
