#include "actors/partitions/shard_child_host.hpp"

#include "net/async/posted_back.hpp"

#include <utility>

namespace sakia::impl {

template <class T>
void ShardChildHost::at_home(Step<T> step, Reply<T> reply) const {
  const ShardAddress& home = shards_.front();
  if (self_ == 0) return step(home.children, std::move(reply));
  home.strand.post([&home, step = std::move(step),
                    reply = posted_back(shards_[self_].strand, std::move(reply))] {
    step(home.children, reply);
  });
}

template <class T>
void ShardChildHost::at_holder(RequestId id, Step<T> step, Reply<T> reply) const {
  const std::size_t index = shard_of_(id);
  const ShardAddress& holder = shards_[index];
  if (index == self_ && holder.holds(id)) return step(holder.children, std::move(reply));
  if (index == self_ || index == 0) return at_home(std::move(step), std::move(reply));
  holder.strand.post([&holder, &home = shards_.front(), id, step = std::move(step),
                      reply = posted_back(shards_[self_].strand, std::move(reply))] {
    if (holder.holds(id)) return step(holder.children, reply);
    home.strand.post([&home, step, reply] { step(home.children, reply); });
  });
}

void ShardChildHost::start(const ChildStart& start, Reply<RequestId> reply) {
  // Only the home retries a child that has failed.
  if (self_ == 0 || (start.call.retries == 0 && takes_calls_(start.call.app))) {
    return shards_[self_].children.start(start, std::move(reply));
  }
  at_home<RequestId>([start](ChildHost& host, auto to) { host.start(start, std::move(to)); },
                     std::move(reply));
}

void ShardChildHost::find(const ChildStart& start, Reply<RequestId> reply) {
  at_home<RequestId>([start](ChildHost& host, auto to) { host.find(start, std::move(to)); },
                     std::move(reply));
}

void ShardChildHost::find_caller(RequestId parent, Reply<RequestId> reply) {
  at_holder<RequestId>(
      parent, [parent](ChildHost& host, auto to) { host.find_caller(parent, std::move(to)); },
      std::move(reply));
}

void ShardChildHost::result(const std::string& app, RequestId id, bool may_wait,
                            Reply<RequestResult> reply) {
  at_holder<RequestResult>(
      id, [=](ChildHost& host, auto to) { host.result(app, id, may_wait, std::move(to)); },
      std::move(reply));
}

void ShardChildHost::cancel(const std::string& app, RequestId id, Reply<Done> reply) {
  at_holder<Done>(
      id, [=](ChildHost& host, auto to) { host.cancel(app, id, std::move(to)); }, std::move(reply));
}

}  // namespace sakia::impl
