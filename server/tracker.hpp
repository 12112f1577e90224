#pragma once

#include "actors/node.hpp"
#include "buckets/journal/entry.hpp"
#include "server/answer.hpp"

#include <functional>
#include <memory>
#include <optional>
#include <vector>

namespace sakia::impl {

struct Books;
struct AppStorage;
struct LiveRequest;
struct ServedVersion;

/// Follows requests from their start to their end, and has what happens to them stored.
/// Thread-safe.
class Tracker final : public Recorder {
 public:
  explicit Tracker(Books& books) : books_{books} {}

  /// A new request of `version`, which is not in the books yet.
  static std::shared_ptr<LiveRequest> make(const ServedVersion& version, RequestKind kind,
                                           std::string entry, const Checkpoint& first, Time now);
  /// The record of a request as it stands, for the journal.
  static RequestWrite write_of(LiveRequest& request, CheckpointPtr checkpoint);

  /// Enters a request that is about to be given to the node. It needs the books' mutex. Returns
  /// false if its app has been deleted, or has moved.
  bool enter(const std::shared_ptr<LiveRequest>& request, std::uint64_t deployment);
  /// Has `wake` called at the end of a running request, or with null after `wait`, which may be
  /// `Duration::max()`. It needs the books' mutex. Returns false if nobody may wait any more, and
  /// throws `Refused` if too many do.
  bool watch(const std::shared_ptr<LiveRequest>& request, Duration wait,
             std::function<void(const RequestResult*)> wake);
  /// Answers all who wait.
  void release_all();
  /// Closes a claimed app's storage, forgets its requests, and answers those who wait for them.
  void close(AppStorage& storage);

  void on_span(const Span& span);
  void on_start(AppId version, StartPhase start, Duration took);
  void on_ended(std::vector<Ended> ended) override;
  void record(Changes changes, std::function<void()> stored) override;

 private:
  /// An end that has been heard, and is not yet told.
  struct Ending {
    std::shared_ptr<LiveRequest> request;
    Ended ended;
    Time at;
  };

  std::optional<Ending> begin_end(Ended ended);
  RequestWrite write_of(Ending& ending);
  /// Stores it if need be, and then tells of it.
  void conclude(Ending ending);
  void tell(Ending ending, bool is_stored, bool is_retryable);
  void keep_recent(const Ending& ending);

  Books& books_;
};

}  // namespace sakia::impl
