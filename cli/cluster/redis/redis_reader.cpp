#include "cli/cluster/redis/redis_reader.hpp"

#include "cli/cluster/redis/connection.hpp"
#include "cli/cluster/redis/pending_batch.hpp"
#include "core/text.hpp"

#include <algorithm>
#include <charconv>
#include <span>
#include <utility>
#include <vector>

namespace sakia::impl {
namespace redis {
namespace {

/// One pass over one app's store.
class StoreScan {
 public:
  StoreScan(Connection& connection, std::string prefix, Spool& spool, ContentSink& to)
      : connection_{connection}, prefix_{std::move(prefix)}, spool_{spool}, to_{to} {}

  void run() {
    for (std::uint64_t index = 0;; ++index) {
      const Reply page = connection_.call({"LINDEX", prefix_ + "log", std::to_string(index)});
      if (page->type == REDIS_REPLY_NIL) break;
      pending_.add_page(text_of(*page));
    }
    scan(Table::records, prefix_ + "records");
    scan(Table::pieces, prefix_ + "pieces");
    scan(Table::objects, prefix_ + "objects");
  }

 private:
  void scan(Table table, const std::string& hash) {
    const std::string order = hash + "-order";
    long long count = 0;
    for (std::string start = "-";;) {
      // A key may have 64 KiB, and so may an object's group.
      const Reply keys = connection_.call({"ZRANGEBYLEX", order, start, "+", "LIMIT", "0", "128"});
      if (keys->elements == 0) break;
      std::vector<std::string_view> command{"HMGET", hash};
      for (const redisReply* key : items_of(*keys)) command.push_back(text_of(*key));
      const Reply values = connection_.call(command);
      if (values->elements != keys->elements) throw Damaged{};
      for (std::size_t at = 0; at < keys->elements; ++at, ++count) {
        const std::string_view key = text_of(*keys->element[at]);
        if (!pending_.hides(table, key)) pass_on(table, key, text_of(*values->element[at]));
      }
      start = '(' + std::string{command.back()};
    }
    if (connection_.call({"HLEN", hash})->integer != count) throw Damaged{};
    for (const auto& [key, value] : pending_.values(table)) {
      if (value) pass_on(table, key, *value);
    }
  }

  void pass_on(Table table, std::string_view key, std::string_view stored) {
    const std::string_view kind = take_bytes(stored, 1);
    if (kind != "v" && kind != "c") throw Damaged{};
    const std::string_view run = kind == "c" ? take_bytes(stored, writer_size + 16) : "";
    if (table != Table::objects) {
      using enum DurableStore::Space;
      return to_.put(table == Table::records ? records : pieces, key, whole(stored, run));
    }
    DurableStore::Write object;
    object.name = {take_text(key), take_text(key), take_text(key)};
    object.details.group = take_text(stored);
    const bool has_time = take_number(stored, 1) != 0;
    const Duration time{static_cast<Duration::rep>(take_number(stored, 8))};
    if (has_time) object.details.event_time = Time{time};
    object.bytes = whole(stored, run);
    to_.put(object);
  }

  /// Valid until the next call.
  std::string_view whole(std::string_view front, std::string_view run) {
    if (run.empty()) return front;
    const std::string writer{take_bytes(run, writer_size)};
    std::uint64_t number = take_number(run, 8);
    const std::span<char> room = spool_.room(front.size() + take_number(run, 8));
    std::ranges::copy(front, room.begin());
    for (std::span<char> rest = room.subspan(front.size()); !rest.empty(); ++number) {
      const Reply chunk =
          connection_.call({"HGET", prefix_ + "chunks", writer + std::to_string(number)});
      if (chunk->len != std::min(chunk_size, rest.size())) throw Damaged{};
      std::ranges::copy(text_of(*chunk), rest.begin());
      rest = rest.subspan(chunk->len);
    }
    return {room.data(), room.size()};
  }

  Connection& connection_;
  const std::string prefix_;
  Spool& spool_;
  ContentSink& to_;
  PendingBatch pending_;
};

}  // namespace
}  // namespace redis

RedisReader::RedisReader(const std::string& address, const Access& access,
                         const std::string& cluster)
    : connection_{std::make_unique<redis::Connection>(address, access)},
      prefix_{cluster + ":apps:"} {
  const redis::Reply info = connection_->call({"INFO", "replication"});
  if (redis::text_of(*info).find("\nrole:master") == std::string_view::npos) {
    connection_->fail("it is a replica, which may lack writes; give its primary's address");
  }
}

RedisReader::~RedisReader() = default;

std::map<std::string, RedisReader::StoreState> RedisReader::stores() {
  const std::string suffix = ":meta";
  std::map<std::string, StoreState> all;
  std::string cursor = "0";
  do {
    // A cluster's name has no character that is special in a pattern.
    const redis::Reply page =
        connection_->call({"SCAN", cursor, "MATCH", prefix_ + '*' + suffix, "COUNT", "1000"});
    if (page->elements != 2) connection_->fail("it does not answer as Redis does");
    cursor = redis::text_of(*page->element[0]);
    for (const redisReply* key : redis::items_of(*page->element[1])) {
      const std::string app{
          redis::text_of(*key).substr(prefix_.size(), key->len - prefix_.size() - suffix.size())};
      all[app] = state_of(app);
    }
  } while (cursor != "0");
  return all;
}

RedisReader::StoreState RedisReader::state_of(const std::string& app) {
  const redis::Reply meta =
      connection_->call({"HMGET", prefix_ + app + ":meta", "format", "epoch", "writer", "stored"});
  const auto field = [&](std::size_t at) {
    return std::string{at < meta->elements ? redis::text_of(*meta->element[at]) : ""};
  };
  StoreState state{.writer = field(2), .last_batch = field(3)};
  const std::string epoch = field(1);
  std::from_chars(epoch.data(), epoch.data() + epoch.size(), state.epoch);
  if (field(0) != "1" || state.epoch == 0) {
    connection_->fail("the store of the app " + quote(app) + " is in an unknown format");
  }
  return state;
}

void RedisReader::read(const std::string& app, Spool& spool, ContentSink& to) try {
  redis::StoreScan{*connection_, prefix_ + app + ':', spool, to}.run();
} catch (const redis::Damaged& error) {
  throw Error{"cannot read the app " + quote(app) + ": " + error.what()};
}

}  // namespace sakia::impl
