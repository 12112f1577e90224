#include "buckets/journal/redis/session.hpp"

#include "buckets/journal/redis/script.hpp"
#include "core/clock.hpp"
#include "core/text.hpp"
#include "core/units.hpp"

#include <algorithm>
#include <cstdlib>
#include <thread>
#include <utility>

namespace sakia::impl::redis {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view run_script = "EVALSHA";

std::string info_field(std::string_view info, const std::string& name) {
  const auto at = info.find('\n' + name + ':');
  if (at == std::string_view::npos) return {};
  info.remove_prefix(at + name.size() + 2);
  return std::string{take_until(info, '\r')};
}

/// Empty if the user may not ask.
std::string setting_of(Connection& connection, std::string_view name, Duration deadline) {
  const Reply reply = connection.call({"CONFIG", "GET", name}, deadline);
  return reply->elements == 2 ? std::string{text_of(*reply->element[1])} : "";
}

}  // namespace

Session::Session(RedisSettings settings, const std::string& prefix)
    : settings_{std::move(settings)},
      name_{"the store " + quote(prefix) + " in Redis at " + printable(settings_.address)} {
  for (const std::string_view name : key_names) keys_.push_back(prefix + ':' + std::string{name});
}

void Session::fail(const std::string& reason) const {
  throw Error{"cannot use " + name_ + ": " + reason};
}

Answer Session::run(const std::vector<std::string_view>& arguments) {
  const std::string key_count = std::to_string(keys_.size());
  std::vector<std::string_view> command{run_script, {}, key_count};
  command.insert(command.end(), keys_.begin(), keys_.end());
  command.insert(command.end(), arguments.begin(), arguments.end());
  has_lost_answer_ = false;
  // Each `again` has applied a part of one batch, so only batch after batch could keep it here.
  for (const Duration deadline = uptime() + 30 * settings_.patience; uptime() < deadline;) {
    Answer answer{call(command)};
    if (answer[0] == "format") {
      fail("its format has version " + printable(answer[1]) +
           ", and this Sakia knows only version 1; use a newer Sakia");
    }
    if (answer[0] != "again") return answer;
  }
  fail("it has been busy with large batches for " + format_duration(30 * settings_.patience));
}

Reply Session::chunk(std::string_view name) {
  std::vector<std::string_view> command{"HGET", keys_[2], name};
  Reply reply = call(command);
  if (reply->type == REDIS_REPLY_NIL) reply.reset();
  return reply;
}

Reply Session::call(std::vector<std::string_view>& command) {
  const Duration end = uptime() + settings_.patience;
  for (Duration pause = 1ms;; pause = std::min<Duration>(2 * pause, 200ms)) {
    const Duration deadline = std::min(end, uptime() + settings_.patience / 2);
    try {
      if (!connection_ || connection_->is_closed()) connect(deadline);
      if (command[0] == run_script) command[1] = script_hash_;
      connection_->send(command, deadline);
      const bool had_lost_answer = std::exchange(has_lost_answer_, true);
      Reply reply = connection_->receive(deadline);
      has_lost_answer_ = had_lost_answer;
      return accept(std::move(reply));
    } catch (const Interrupted& error) {
      connection_.reset();
      if (uptime() + 2 * pause >= end) {
        throw RedisUnavailable{"cannot use " + name_ + ": " + error.what() + " (tried for " +
                               format_duration(settings_.patience) + ")"};
      }
    }
    std::this_thread::sleep_for(pause);
  }
}

void Session::connect(Duration deadline) {
  connection_.reset();
  const Access& access = settings_.access;
  Connection fresh{settings_.address, access, deadline};
  if (!access.user.empty() || !access.password.empty()) {
    const std::string user = access.user.empty() ? "default" : access.user;
    std::ignore = accept(fresh.call({"AUTH", user, access.password}, deadline));
  }
  check_server(text_of(*accept(fresh.call({"INFO"}, deadline))));
  sync_policy_ = setting_of(fresh, "no-appendfsync-on-rewrite", deadline) == "yes"
                     ? "no"
                     : setting_of(fresh, "appendfsync", deadline);
  script_hash_ = text_of(*accept(fresh.call({"SCRIPT", "LOAD", script}, deadline)));
  connection_ = std::move(fresh);
}

void Session::check_server(std::string_view info) const {
  // While it loads, it says that it has no append-only file.
  if (info_field(info, "loading") == "1") throw Interrupted{"it is still loading its data"};
  if (const auto version = info_field(info, "redis_version"); std::atoi(version.c_str()) < 7) {
    fail("it has version " + quote(version) + "; use Redis 7 or later");
  }
  if (info_field(info, "cluster_enabled") == "1") fail("it is a Redis Cluster; use one server");
  if (info_field(info, "role") != "master") fail("it is a replica; give its primary's address");
  if (info_field(info, "aof_enabled") != "1") {
    fail("it would lose writes when it stops; set `appendonly yes` in its configuration");
  }
  // The `volatile-` policies take only keys that expire, and these never do.
  if (const auto policy = info_field(info, "maxmemory_policy"); policy.starts_with("allkeys")) {
    fail("it may evict keys (" + printable(policy) + "); set `maxmemory-policy noeviction`");
  }
}

Reply Session::accept(Reply reply) const {
  if (reply->type != REDIS_REPLY_ERROR) return reply;
  const std::string said = one_line(text_of(*reply));
  const std::string code = said.substr(0, said.find(' '));
  if (code == "LOADING" || code == "BUSY" || code == "NOSCRIPT" || code == "READONLY") {
    throw Interrupted{said};
  }
  if (code == "OOM") fail("it is full; raise its `maxmemory`, or delete apps");
  if (code == "NOAUTH" || code == "WRONGPASS") fail("check the user and the password: " + said);
  fail(said);
}

}  // namespace sakia::impl::redis
