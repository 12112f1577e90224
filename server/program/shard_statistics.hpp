#pragma once

#include "net/async/strand.hpp"
#include "net/http/http_server.hpp"

#include <cstddef>
#include <functional>
#include <memory>
#include <utility>

namespace sakia::impl {

/// Adds the statistics of the shards from `next` on, each on its own loop, and then calls `done` on
/// the first's. A shard has a `service`, and the server `users`.
template <class Shards>
void add_statistics(const std::shared_ptr<Shards>& shards, std::size_t next, HttpStatistics sum,
                    std::function<void(HttpStatistics)> done) {
  if (next == shards->size()) {
    return shards->front().service.strand().post(std::bind_front(std::move(done), std::move(sum)));
  }
  (*shards)[next].service.strand().post([shards, next, sum, done = std::move(done)]() mutable {
    const HttpStatistics own = (*shards)[next].users.statistics();
    sum.connections += own.connections;
    for (const auto& [status, count] : own.responses) sum.responses[status] += count;
    add_statistics(shards, next + 1, std::move(sum), std::move(done));
  });
}

/// For `Backend::http_statistics`.
template <class Shards>
auto statistics_of(const std::shared_ptr<Shards>& shards) {
  return [all = std::weak_ptr{shards}](std::function<void(HttpStatistics)> done) {
    if (const auto alive = all.lock()) add_statistics(alive, 0, {}, std::move(done));
  };
}

}  // namespace sakia::impl
