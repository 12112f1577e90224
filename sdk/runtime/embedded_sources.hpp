#pragma once

#include <sakia/app.hpp>
#include "actors/connectors/source_reader.hpp"
#include "buckets/outcome.hpp"

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

namespace sakia::impl {

class EmbeddedNode;
class Node;

/// One call of `App::read_sources`, which runs on its caller's thread. No position is stored.
class EmbeddedSources {
 public:
  /// A bounded read stops after so many failed batches in a row.
  static constexpr std::size_t most_failures = 8;

  /// All must outlive it.
  EmbeddedSources(EmbeddedNode& embedded, Node& node, const AppHandle& app,
                  const ReadOptions& options);

  void read();

 private:
  /// What the readers' threads and the node's have for it.
  struct Inbox {
    void notify();

    std::mutex mutex;
    std::condition_variable changed;
    bool has_news = false;
    std::map<RequestId, Outcome> ends;
  };
  struct Batch {
    RequestId request;
    std::uint64_t size = 0;  ///< Of its inputs, and then of its replies.
    std::optional<Outcome> outcome{};
  };
  struct Source {
    std::unique_ptr<SourceReader> reader;
    std::deque<Batch> batches{};
    std::size_t failures = 0;  ///< In a row.
  };

  /// Returns whether it has ended.
  bool advance(std::size_t index, std::map<RequestId, Outcome>& ends);
  void launch(std::size_t index, SourceStep step);
  void deliver(Source& source, Outcome outcome) const;
  /// Stops the readers. The batches in flight go on, unless it `cancels` them.
  void stop(bool cancels);
  void throw_errors() const;

  EmbeddedNode& embedded_;
  Node& node_;
  const AppHandle& app_;
  const ReadOptions& options_;
  const std::shared_ptr<Inbox> inbox_ = std::make_shared<Inbox>();
  std::vector<Source> sources_;
};

}  // namespace sakia::impl
