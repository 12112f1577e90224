#pragma once

#include "actors/requests/live_request_table.hpp"

#include <functional>

namespace sakia::impl {

/// The sources' part of what a server stores: it puts their positions into the journal's entries,
/// and keeps what fails. Its calls ignore requests that are no source's.
class SourceRecords {
 public:
  /// `on_change` hears of an app whose sources may have room again.
  SourceRecords(const ServiceContext& context, LiveRequestTable& requests,
                std::function<void(const ServedAppPtr&)> on_change)
      : context_{context}, requests_{requests}, on_change_{std::move(on_change)} {}

  /// Reads an app's positions. It blocks.
  static void restore(ServedApp& app);

  /// The app's next entry has that checkpoint. Returns whether it tells of a failed probe.
  static bool on_checkpoint(const LiveRequest& request, const Checkpoint& checkpoint);
  /// The app's next entry has the request's end, and perhaps effects of it.
  static void on_storing_end(LiveRequest& request, const Ended& ended, std::uint64_t quota);
  /// After those two: adds what the entry must have with them.
  void complete(const ServedAppPtr& app, JournalEntry& entry);
  /// Has the sources hear when that entry is stored. Call it last.
  void watch(const ServedAppPtr& app, JournalEntry& entry);
  /// The request has left the table.
  void on_ended(const ServedAppPtr& app, const LiveRequest& request);
  /// Stores the positions of steps that have had no effect.
  void flush(const ServedAppPtr& app);

 private:
  /// Null unless it is a batch, or a record that was set aside.
  static ServedSource* source_of(ServedApp& app, const LiveRequest& request);
  void add_write(const std::string& name, ServedSource& source, JournalEntry& entry);

  const ServiceContext& context_;
  LiveRequestTable& requests_;
  const std::function<void(const ServedAppPtr&)> on_change_;
};

}  // namespace sakia::impl
