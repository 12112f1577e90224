#pragma once

#include "actors/partitions/node_messages.hpp"

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

namespace sakia::impl {

/// The home's way to a follower on another node. It has one exchange under way at a time, which
/// carries the latest terms. Those that wait meanwhile share the next, unless each has a question.
/// A `shared_ptr` must own it. No clock, thread or I/O.
class RemoteFollower final : public FollowerLink,
                             public std::enable_shared_from_this<RemoteFollower> {
 public:
  struct Home {
    std::uint64_t epoch = 0;
    std::function<Duration()> uptime;
    std::function<bool()> is_sure;                    ///< As in `AppStorage`.
    std::function<void(std::function<void()>)> post;  ///< Runs a job after the present one.
  };

  /// `carrier` is null while there is none. `node` is `NodeId{}` if the partition has no claim.
  RemoteFollower(Home home, TermsCarrier* const& carrier, NodeId node, PartitionId partition)
      : home_{std::move(home)},
        carrier_{carrier},
        node_{node},
        lease_{home_.epoch, home_.uptime()},
        terms_{partition} {}
  RemoteFollower(const RemoteFollower&) = delete;
  ~RemoteFollower() = default;

  void exchange(FollowerTerms terms, std::function<void(FollowerReport)> done) override;
  [[nodiscard]] std::optional<Duration> terms_end() const override { return lease_.end(); }

 private:
  struct Waiting {
    FollowerQuestion question;
    std::function<void(FollowerReport)> done;
  };

  void send();
  /// The first `served` of those that wait have shared the exchange, which had so many `releases`.
  void on_answer(std::size_t served, std::size_t releases, const Answer<std::string>& answer);

  const Home home_;
  TermsCarrier* const& carrier_;
  const NodeId node_;
  GrantedLease lease_;
  NodeTerms terms_;
  std::deque<Waiting> waiting_;  ///< An exchange is under way unless it is empty.
};

}  // namespace sakia::impl
