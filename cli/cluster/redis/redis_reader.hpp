#pragma once

#include "buckets/journal/copy/content_sink.hpp"
#include "net/access/access.hpp"

#include <cstdint>
#include <map>
#include <memory>
#include <string>

namespace sakia::impl {

namespace redis {
class Connection;
}

/// Reads what a stopped cluster has in Redis; format.hpp has the format. It sends no command that
/// writes, and its user needs only `+@read +info`. Calls block, and throw `Error`.
class RedisReader {
 public:
  /// Each batch and each new writer changes it.
  struct StoreState {
    std::uint64_t epoch = 0;
    std::string writer;
    std::string last_batch;

    friend bool operator==(const StoreState&, const StoreState&) = default;
  };

  RedisReader(const std::string& address, const Access& access, const std::string& cluster);
  ~RedisReader();

  /// By app. A deleted app keeps an empty store.
  std::map<std::string, StoreState> stores();
  void read(const std::string& app, Spool& spool, ContentSink& to);

 private:
  StoreState state_of(const std::string& app);

  const std::unique_ptr<redis::Connection> connection_;
  const std::string prefix_;
};

}  // namespace sakia::impl
