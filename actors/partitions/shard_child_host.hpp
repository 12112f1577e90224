#pragma once

#include "actors/requests/child_host.hpp"
#include "net/async/strand.hpp"

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

namespace sakia::impl {

/// How other shards of a node reach one. They may only post to `strand`; the rest is for its jobs.
struct ShardAddress {
  Strand& strand;
  ChildHost& children;
  std::function<bool(RequestId)> holds;  ///< As `Service::holds`.
};

/// Leads each step of a child call to the shard that can take it. A child starts on its parent's
/// shard if its app takes calls there, and otherwise on the first, which is every app's home.
class ShardChildHost final : public ChildHost {
 public:
  /// `shards` must be complete before the first call, and outlive it.
  ShardChildHost(const std::vector<ShardAddress>& shards, std::size_t self,
                 std::function<bool(const std::string& app)> takes_calls,
                 std::function<std::size_t(RequestId)> shard_of)
      : shards_{shards},
        self_{self},
        takes_calls_{std::move(takes_calls)},
        shard_of_{std::move(shard_of)} {}

  void start(const ChildStart& start, Reply<RequestId> reply) override;
  void find(const ChildStart& start, Reply<RequestId> reply) override;
  void find_caller(RequestId parent, Reply<RequestId> reply) override;
  void result(const std::string& app, RequestId id, bool may_wait,
              Reply<RequestResult> reply) override;
  void cancel(const std::string& app, RequestId id, Reply<Done> reply) override;

 private:
  template <class T>
  using Step = std::function<void(ChildHost&, Reply<T>)>;

  template <class T>
  void at_home(Step<T> step, Reply<T> reply) const;
  /// At the shard that has numbered the request if that still has it, and else at the home.
  template <class T>
  void at_holder(RequestId id, Step<T> step, Reply<T> reply) const;

  const std::vector<ShardAddress>& shards_;
  const std::size_t self_;
  const std::function<bool(const std::string&)> takes_calls_;
  const std::function<std::size_t(RequestId)> shard_of_;
};

}  // namespace sakia::impl
