#pragma once

#include "actors/sources/source_records.hpp"

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace sakia::impl {

/// Has the sources of the apps whose home this is read, and starts a request for each batch.
class SourceRunner {
 public:
  SourceRunner(const ServiceContext& context, const AppTable& apps, LiveRequestTable& requests,
               SourceRecords& records)
      : context_{context}, apps_{apps}, requests_{requests}, records_{records} {}
  SourceRunner(const SourceRunner&) = delete;
  /// Waits for the sources' threads.
  ~SourceRunner();

  /// The app has started here, has another current version, or was paused or resumed.
  void on_change(const std::string& name);
  /// Anything has happened that may let its sources go on, or stop them.
  void advance(const ServedAppPtr& app);

  /// From the first call to the second, its sources read what they have now, and then wait.
  void begin_drain(const ServedAppPtr& app);
  void end_drain(const ServedAppPtr& app);
  /// What keeps a drain from going on. Empty once all sources wait.
  [[nodiscard]] static std::string why_not_drained(const ServedApp& app);

 private:
  /// Returns whether it waits for something that does not say when it is over.
  bool advance(const ServedAppPtr& app, const std::string& name, ServedSource& source);
  void start_reader(const ServedAppPtr& app, std::size_t index, ServedSource& source);
  void launch(ServedApp& app, ServedSource& source, SourceStep step);
  void start_request(ServedApp& app, ServedSource& source, const VersionPtr& version,
                     SourceStep step);
  /// Empty if it may be read.
  [[nodiscard]] std::string why_waiting(const ServedApp& app, ServedSource& source) const;
  void advance_after(const ServedAppPtr& app, Duration delay);

  const ServiceContext& context_;
  const AppTable& apps_;
  LiveRequestTable& requests_;
  SourceRecords& records_;
  /// All whose threads may still run, so that no other owner has to wait for one.
  std::vector<std::shared_ptr<SourceReader>> readers_;
  Time last_start_;
};

}  // namespace sakia::impl
