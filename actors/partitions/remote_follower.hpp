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
/// A `shared_ptr` must own it.
class RemoteFollower final : public FollowerLink,
                             public std::enable_shared_from_this<RemoteFollower> {
 public:
  /// `carrier` is null while there is none. `node` is `NodeId{}` if the partition has no claim.
  RemoteFollower(Strand& strand, TermsCarrier* const& carrier, AppStoragePtr storage, NodeId node,
                 PartitionId partition)
      : strand_{strand},
        carrier_{carrier},
        storage_{std::move(storage)},
        node_{node},
        lease_{storage_->epoch, uptime()},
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

  Strand& strand_;
  TermsCarrier* const& carrier_;
  const AppStoragePtr storage_;
  const NodeId node_;
  GrantedLease lease_;
  NodeTerms terms_;
  std::deque<Waiting> waiting_;  ///< An exchange is under way unless it is empty.
};

}  // namespace sakia::impl
