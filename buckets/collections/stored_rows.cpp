#include "buckets/collections/stored_rows.hpp"

#include "buckets/packing.hpp"
#include "core/clock.hpp"
#include "core/limits.hpp"
#include "core/log.hpp"
#include "core/text.hpp"
#include "core/units.hpp"

#include <fcntl.h>
#include <sys/file.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <thread>

namespace sakia::impl {
namespace {

/// Of a row's value in the store, which is its stamp and its bytes.
constexpr std::uint64_t row_format = 1;
using StoredRow = std::pair<Stamp, std::shared_ptr<const std::string>>;
/// Only of a row that expires, so a reader of the first format refuses just those.
constexpr std::uint64_t expiring_row_format = 2;
struct ExpiringRow {
  Stamp stamp{};
  std::shared_ptr<const std::string> value;
  Time expires = never;
  auto fields() { return std::tie(stamp, value, expires); }
};

constexpr auto row_space = DurableStore::Space::pieces;

/// A row's key is "c", the app, the collection and its own. Names hold no NUL.
std::string prefix_of(std::string_view app) { return "c" + std::string{app} + '\0'; }
std::string prefix_of(std::string_view app, std::string_view collection) {
  return prefix_of(app).append(collection) + '\0';
}

DurableStore::Range all_under(std::string prefix) {
  std::string end = prefix;
  end.back() = '\1';
  return {std::move(prefix), std::move(end)};
}

Row to_row(std::string_view key, std::string_view bytes) {
  ExpiringRow stored;
  auto format = Unpacker{{}}.unpack(bytes, row_format, stored);
  if (format == expiring_row_format) format = Unpacker{{}}.unpack(bytes, *format, stored);
  if (!format) throw Error{"the stored row " + quote(key) + " of a collection is damaged"};
  if (*format != row_format && *format != expiring_row_format) {
    throw Error{"a collection is stored in format " + std::to_string(*format) +
                ", which needs a newer Sakia"};
  }
  return {std::string{key}, std::move(stored.value), stored.stamp, stored.expires};
}

std::string to_stored(const Row& row) {
  if (row.expires == never) return Packer{}.pack(row_format, StoredRow{row.stamp, row.value}).bytes;
  return Packer{}.pack(expiring_row_format, ExpiringRow{row.stamp, row.value, row.expires}).bytes;
}

}  // namespace

void write_rows(DurableStore::Batch& batch, std::string_view app, std::span<const Edits> edits) {
  for (const Edits& each : edits) {
    const std::string prefix = prefix_of(app, each.collection);
    for (const Row& row : each.rows) {
      if (!row.value && (each.is_strong() || row.stamp == Stamp{})) {
        batch.erase(row_space, prefix + row.key);
      } else {
        batch.put(row_space, prefix + row.key, to_stored(row));
      }
    }
  }
}

void erase_collections(DurableStore::Batch& batch, std::string_view app) {
  batch.erase(row_space, all_under(prefix_of(app)));
}

void read_rows(DurableStore& store, std::string_view app,
               const std::function<void(const std::string& collection, const Row&)>& visit) {
  const std::string prefix = prefix_of(app);
  store.scan(row_space, all_under(prefix), DurableStore::Order::rising,
             [&](std::string_view key, std::string_view value) {
               key.remove_prefix(prefix.size());
               const std::size_t end = key.find('\0');
               visit(std::string{key.substr(0, end)}, to_row(key.substr(end + 1), value));
               return true;
             });
}

std::optional<Row> read_row(DurableStore& store, std::string_view app, std::string_view collection,
                            std::string_view key, Time now) {
  const auto found = store.get(row_space, prefix_of(app, collection).append(key));
  if (!found) return std::nullopt;
  Row row = to_row(key, *found);
  return row.is_there_at(now) ? std::optional{std::move(row)} : std::nullopt;
}

std::string no_such_key(std::string_view collection, std::string_view key) {
  return "the collection " + quote(collection) + " has no key " + quote(key);
}

void scan_rows(DurableStore& store, std::string_view app, std::string_view collection,
               const RowQuery& query, Time now, const std::function<bool(Row)>& visit) {
  const std::string prefix = prefix_of(app, collection);
  DurableStore::Range range = all_under(prefix);
  range.from += query.after ? std::max(query.prefix, *query.after + '\0') : query.prefix;
  store.scan(row_space, range, DurableStore::Order::rising,
             [&](std::string_view key, std::string_view value) {
               key.remove_prefix(prefix.size());
               if (!key.starts_with(query.prefix)) return false;
               Row row = to_row(key, value);
               return !row.is_there_at(now) || visit(std::move(row));
             });
}

std::vector<Row> read_page(DurableStore& store, std::string_view app, std::string_view collection,
                           const RowQuery& query, Time now) {
  constexpr std::size_t page_size = 4 * limits::mib;
  std::vector<Row> page;
  std::size_t size = 0;
  scan_rows(store, app, collection, query, now, [&](Row row) {
    size += page.emplace_back(std::move(row)).size();
    return page.size() < query.limit && size < page_size;
  });
  return page;
}

Fd lock_collections(const std::filesystem::path& data_folder, const std::string& app) {
  using namespace std::chrono_literals;
  const std::filesystem::path folder = data_folder / "collections";
  std::error_code ignored;  // Opening gives the cause.
  std::filesystem::create_directories(folder, ignored);
  Fd file = checked_fd(::open((folder / "locks").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600),
                       ("cannot keep collections in " + quote(data_folder.string())).c_str());
  // One byte stands for each app, as its name may be no file's. All releases must pick the same.
  struct flock byte {};
  byte.l_type = F_WRLCK;
  byte.l_start = static_cast<off_t>(XXH64(app.data(), app.size(), 0) >> 2U);
  byte.l_len = 1;
  const std::string trouble = "another process has the collections of the app " + quote(app) +
                              " in " + quote(data_folder.string()) + " open";
  const Duration begun = uptime();
  for (bool has_warned = false; ::fcntl(file.get(), F_OFD_SETLK, &byte) != 0;) {
    if (errno != EAGAIN && errno != EACCES) throw_errno("cannot lock the app's collections");
    if (uptime() - begun > limits::collections_lock_time) {
      throw Error{trouble + ", and has kept them for " +
                  format_duration(limits::collections_lock_time) +
                  " (use its server, or another --data-dir)"};
    }
    if (uptime() - begun > 2s && !std::exchange(has_warned, true)) {
      log(LogLevel::warn, "waiting: " + trouble);
    }
    std::this_thread::sleep_for(5ms);
  }
  return file;
}

}  // namespace sakia::impl
