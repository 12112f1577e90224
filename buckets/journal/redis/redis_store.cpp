#include "buckets/journal/redis/redis_store.hpp"

#include "buckets/journal/redis/session.hpp"
#include "core/ids.hpp"
#include "core/limits.hpp"
#include "core/log.hpp"
#include "core/text.hpp"

#include <boost/endian/conversion.hpp>

#include <algorithm>
#include <cstring>
#include <utility>

namespace sakia::impl::redis {
namespace {

using Space = DurableStore::Space;

constexpr std::size_t chunk_size = limits::mib;
constexpr std::size_t longest_inline_value = 16 * limits::kib;
/// A batch that reaches either goes in several parts.
constexpr std::size_t part_size = 4 * limits::mib;
constexpr std::size_t part_changes = 2048;
/// A scan's pages grow, since many scans stop early.
constexpr std::size_t first_page_keys = 16;
constexpr std::size_t most_page_keys = 1024;
constexpr int most_reads = 20;  ///< Of a value that is replaced each time.
constexpr std::size_t writer_size = 16;

enum class Table : char { records, pieces, objects };

Table table_of(Space space) { return space == Space::records ? Table::records : Table::pieces; }
std::string word_for(Table table) { return std::to_string(static_cast<int>(table)); }

template <class Number>
void add_number(std::string& to, Number number) {
  boost::endian::native_to_big_inplace(number);
  to.append(reinterpret_cast<const char*>(&number), sizeof number);
}

void add_text(std::string& to, std::string_view text) {
  add_number(to, static_cast<std::uint32_t>(text.size()));
  to += text;
}

std::string_view take_bytes(std::string_view& from, std::size_t size) {
  if (size > from.size()) throw Error{"a value in Redis is damaged; restore its data"};
  return std::exchange(from, from.substr(size)).substr(0, size);
}

template <class Number>
Number take_number(std::string_view& from) {
  Number number{};
  std::memcpy(&number, take_bytes(from, sizeof number).data(), sizeof number);
  return boost::endian::big_to_native(number);
}

std::string object_key(const DurableStore::Name& name) {
  std::string key;
  for (const std::string_view part : {name.app, name.bucket, name.key}) add_text(key, part);
  return key;
}

/// Chunks with numbers in a row.
struct Run {
  std::string_view writer;
  std::uint64_t first = 0;
  std::uint64_t size = 0;

  [[nodiscard]] std::string bytes() const {
    std::string all{writer};
    add_number(all, first);
    add_number(all, size);
    return all;
  }
};

/// A value as it lies in a table, with its first chunk. It owns nothing.
struct Value {
  Value(std::string_view stored, std::string_view chunk) : first_chunk{chunk} {
    if (take_bytes(stored, 1) == "c") {
      run.writer = take_bytes(stored, writer_size);
      run.first = take_number<std::uint64_t>(stored);
      run.size = take_number<std::uint64_t>(stored);
    }
    front = stored;
  }

  [[nodiscard]] std::uint64_t size() const { return front.size() + run.size; }

  std::string_view front;
  Run run;
  std::string_view first_chunk;
};

/// Gathers a batch's changes, and hands them on in parts of a bounded size.
class Parts final : public DurableStore::Batch {
 public:
  struct Part {
    std::size_t index = 0;
    std::string page;
    std::vector<std::string> chunks;
    Run run;             ///< The whole batch's so far, as if each chunk were full.
    bool grows = false;  ///< A full Redis takes only those that put no bytes.
  };
  using Send = std::function<void(const Part&)>;

  /// It counts `next_chunk` up.
  Parts(std::string_view writer, std::uint64_t& next_chunk, Send send)
      : next_chunk_{next_chunk}, send_{std::move(send)}, part_{.run = {writer, next_chunk}} {}

  /// What was not handed on.
  [[nodiscard]] const Part& last() const { return part_; }

  void put(const DurableStore::Write& object) override {
    const auto& [group, time] = object.details;
    std::string front;
    add_text(front, group);
    front += static_cast<char>(time.has_value());
    add_number(front, time.value_or(Time{}).time_since_epoch().count());
    put_value(Table::objects, object_key(object.name), front, object.bytes);
  }
  void erase_objects(std::string_view app) override {
    std::string from;
    add_text(from, app);
    add('r', Table::objects, from, from + '\xff');
  }
  void put(Space space, std::string_view key, std::string_view value) override {
    put_value(table_of(space), key, {}, value);
  }
  void erase(Space space, std::string_view key) override { add('e', table_of(space), key, {}); }
  void erase(Space space, const DurableStore::Range& range) override {
    add('r', table_of(space), range.from, range.before);
  }

 private:
  void put_value(Table table, std::string_view key, std::string_view front, std::string_view rest) {
    const bool is_inline = rest.size() <= longest_inline_value;
    std::string value = is_inline ? "v" : "c" + add_chunks(rest).bytes();
    value += front;
    if (is_inline) value += rest;
    add('p', table, key, value);
    part_.grows |= value.size() > 1;
  }

  Run add_chunks(std::string_view bytes) {
    const Run run{part_.run.writer, next_chunk_, bytes.size()};
    for (std::size_t at = 0; at < bytes.size(); at += chunk_size) {
      make_room();
      size_ += part_.chunks.emplace_back(bytes.substr(at, chunk_size)).size();
      part_.run.size += chunk_size;
      part_.grows = true;
      ++next_chunk_;
    }
    return run;
  }

  void add(char kind, Table table, std::string_view first, std::string_view second) {
    make_room();
    part_.page += {kind, static_cast<char>(table)};
    add_text(part_.page, first);
    add_text(part_.page, second);
    size_ += first.size() + second.size();
    ++changes_;
  }

  void make_room() {
    if (size_ < part_size && changes_ < part_changes) return;
    send_(part_);
    part_ = {.index = part_.index + 1, .run = part_.run};
    size_ = changes_ = 0;
  }

  std::uint64_t& next_chunk_;
  Send send_;
  Part part_;
  std::size_t size_ = 0;
  std::size_t changes_ = 0;
};

class Store final : public RedisStore {
 public:
  Store(const RedisSettings& settings, const std::string& prefix) : session_{settings, prefix} {
    session_.run({"get", word_for(Table::records), ""});
  }

  Store(const RedisSettings& settings, const std::string& prefix, std::uint64_t epoch)
      : session_{settings, prefix}, epoch_{std::to_string(epoch)} {
    epoch_.insert(0, 20 - epoch_.size(), '0');
    for (std::uint64_t bits = random_origin(); writer_.size() < writer_size; bits >>= 4) {
      writer_ += "0123456789abcdef"[bits % 16];
    }
    finish(check(session_.run({"open", epoch_, writer_})));
    if (session_.sync_policy() != "always") log(LogLevel::warn, durability());
  }

  void write(const std::function<void(Batch&)>& fill) override {
    if (writer_.empty()) throw UsageError{session_.name() + " is open only for reading"};
    ++serial_;
    bool has_staged = false;
    Parts parts{writer_, next_chunk_, [&](const Parts::Part& part) {
                  has_staged = true;
                  check(send(part, false));
                }};
    try {
      fill(parts);
      commit(parts.last());
    } catch (...) {
      if (has_staged) abandon();
      throw;
    }
  }

  bool settle() override {
    if (unknown_ == 0) throw UsageError{"no batch has had an unknown outcome"};
    if (found_stored_ == unknown_) return true;
    if (stored_ > unknown_) return false;  // Else Redis would have refused the later one.
    std::string last;
    try {
      const Answer answer = session_.run({"settle", writer_, std::to_string(unknown_)});
      last = answer[1];
      finish(answer);
    } catch (const Error& error) {
      throw_unknown(error.what());
    }
    if (last.empty())
      throw_unknown<WriterForgotten>(session_.name() + " no longer knows this writer");
    if (last != std::to_string(unknown_)) return false;
    stored_ = found_stored_ = unknown_;
    return true;
  }

  [[nodiscard]] std::string durability() const override {
    const std::string& policy = session_.sync_policy();
    const std::string writes = "acknowledged writes to " + session_.name();
    if (policy == "always") return writes + " survive a power cut";
    if (policy.empty()) {
      return writes + " survive a power cut only with `appendfsync always`; Redis does not tell";
    }
    return "a power cut can lose the last " + std::string{policy == "everysec" ? "2" : "30"} +
           " s of " + writes + "; set `appendfsync always` and `no-appendfsync-on-rewrite no`";
  }

  std::optional<Details> get(const Name& name, const Allocate& allocate) override {
    Details details;
    const bool is_found = read(Table::objects, object_key(name), [&](Value& value) {
      details = {std::string{take_bytes(value.front, take_number<std::uint32_t>(value.front))}};
      const bool has_time = take_bytes(value.front, 1)[0] != 0;
      const Time time{Duration{take_number<Duration::rep>(value.front)}};
      if (has_time) details.event_time = time;
      return allocate(value.size()).data();
    });
    return is_found ? std::optional{details} : std::nullopt;
  }

  std::optional<std::string> get(Space space, std::string_view key) override {
    std::string bytes;
    const bool is_found = read(table_of(space), key, [&](const Value& value) {
      bytes.resize(value.size());
      return bytes.data();
    });
    return is_found ? std::optional{std::move(bytes)} : std::nullopt;
  }

  void scan(Space space, const Range& range, Order order, const Visit& visit) override {
    std::string start = '[' + range.from;
    std::string stop = '(' + range.before;
    if (order == Order::falling) std::swap(start, stop);
    const char* command = order == Order::rising ? "ZRANGEBYLEX" : "ZREVRANGEBYLEX";
    for (std::size_t most = first_page_keys;; most = std::min(4 * most, most_page_keys)) {
      const Answer page = session_.run(
          {"scan", word_for(table_of(space)), command, start, stop, std::to_string(most)});
      for (std::size_t at = 2; at < page.size(); at += 3) {
        if (!show(space, page[at], {page[at + 1], page[at + 2]}, visit)) return;
      }
      if (page[1] == "0") return;
      start = '(' + std::string{page[page.size() - 3]};
    }
  }

 private:
  Answer send(const Parts::Part& part, bool is_last) {
    const std::string serial = std::to_string(serial_);
    const std::string stored = std::to_string(stored_);
    const std::string index = std::to_string(part.index);
    const std::string run = part.run.bytes();
    std::vector<std::string_view> words{"part", epoch_, writer_, serial, stored, index};
    words.insert(words.end(), {is_last ? "1" : "0", part.grows ? "1" : "0", part.page, run});
    words.insert(words.end(), part.chunks.begin(), part.chunks.end());
    return session_.run(words);
  }

  void commit(const Parts::Part& part) {
    std::optional<Answer> answer;
    try {
      answer = send(part, true);
    } catch (const Error& error) {
      if (!session_.has_lost_answer()) throw;
      doubt(error.what());
    }
    if ((*answer)[0] == "fenced" && session_.has_lost_answer()) {
      // The first copy may have come before the later writer did.
      if ((*answer)[2].empty()) doubt(session_.name() + " no longer knows this writer");
      if ((*answer)[2] == std::to_string(serial_)) {
        stored_ = serial_;
        return;
      }
    }
    const Answer accepted = check(std::move(*answer));
    stored_ = serial_;
    finish(accepted);
  }

  [[noreturn]] void doubt(const std::string& reason) {
    unknown_ = serial_;
    throw_unknown(reason);
  }

  template <class Unknown = OutcomeUnknown>
  [[noreturn]] static void throw_unknown(const std::string& reason) {
    throw Unknown{"cannot tell whether a write was stored: " + reason};
  }

  /// Throws for a refusal.
  Answer check(Answer answer) const {
    const std::string_view word = answer[0];
    if (word == "ok" || word == "more") return answer;
    if (word == "fenced") {
      const auto plain = [](std::string_view epoch) {
        return std::string{epoch.substr(std::min(epoch.find_first_not_of('0'), epoch.size() - 1))};
      };
      throw Fenced{session_.name() + " has a later writer, of epoch " + plain(answer[1]) +
                   "; this one has epoch " + plain(epoch_)};
    }
    if (word == "step") {
      throw OutOfStep{session_.name() + " has lost writes that it acknowledged, or has kept one " +
                      "that it did not; open it again, and go on from what it holds"};
    }
    if (word == "forbidden") session_.fail("the user must be allowed " + printable(answer[1]));
    session_.fail("it has lost a part of the batch; write it again");
  }

  /// Does the work that an answer says is left. If that fails, the next caller does it.
  void finish(const Answer& answer) {
    try {
      for (bool has_more = answer[0] == "more"; has_more;) {
        has_more = session_.run({"tidy"})[0] == "more";
      }
    } catch (const Error& error) {
      log(LogLevel::debug, error.what());
    }
  }

  /// Removes what a failed batch has staged. If that fails, the next batch or writer does it.
  void abandon() {
    try {
      if (!session_.is_connected()) return;
      finish(session_.run({"settle", writer_, std::to_string(serial_)}));
    } catch (const Error& error) {
      log(LogLevel::debug, error.what());
    }
  }

  /// Returns false if there is no such key. `place_for` may take bytes off the value's front.
  bool read(Table table, std::string_view key, const std::function<char*(Value&)>& place_for) {
    for (int tries = 0; tries < most_reads; ++tries) {
      const Answer answer = session_.run({"get", word_for(table), key});
      if (answer.size() == 1) return false;
      Value value{answer[1], answer[2]};
      char* place = place_for(value);
      if (copy(value, place)) return true;
    }
    session_.fail("the value of " + quote(key) +
                  " is damaged, or is replaced faster than it is read");
  }

  /// Returns false if a chunk is gone.
  bool copy(const Value& value, char* place) {
    place = std::ranges::copy(value.front, place).out;
    const Run& run = value.run;
    for (std::uint64_t at = 0; at < run.size; at += chunk_size) {
      Reply reply{nullptr, freeReplyObject};
      if (at > 0) {
        reply =
            session_.chunk(std::string{run.writer} + std::to_string(run.first + at / chunk_size));
        if (!reply) return false;
      }
      const std::string_view bytes = reply ? text_of(*reply) : value.first_chunk;
      if (bytes.size() != std::min(chunk_size, run.size - at)) return false;
      std::ranges::copy(bytes, place + at);
    }
    return true;
  }

  bool show(Space space, std::string_view key, const Value& value, const Visit& visit) {
    if (value.run.size == 0) return visit(key, value.front);
    if (value.run.size == value.first_chunk.size()) return visit(key, value.first_chunk);
    const auto whole = get(space, key);
    return !whole || visit(key, *whole);
  }

  Session session_;
  std::string epoch_;
  std::string writer_;  ///< Empty for a reader.
  std::uint64_t next_chunk_ = 0;
  std::uint64_t serial_ = 0;        ///< Of the latest batch.
  std::uint64_t stored_ = 0;        ///< The last that is known to be stored.
  std::uint64_t unknown_ = 0;       ///< The last that ended in `OutcomeUnknown`.
  std::uint64_t found_stored_ = 0;  ///< The last of those that `settle` found.
};

}  // namespace
}  // namespace sakia::impl::redis

namespace sakia::impl {

std::unique_ptr<RedisStore> open_redis_writer(const RedisSettings& settings,
                                              const std::string& prefix, std::uint64_t epoch) {
  return std::make_unique<redis::Store>(settings, prefix, epoch);
}

std::unique_ptr<RedisStore> open_redis_reader(const RedisSettings& settings,
                                              const std::string& prefix) {
  return std::make_unique<redis::Store>(settings, prefix);
}

}  // namespace sakia::impl
