#include "server/cluster/disk_backlog.hpp"

#include "buckets/journal/keys.hpp"
#include "buckets/packing.hpp"

namespace sakia::impl {
namespace {

/// Of an entry, whose key is "b" and its number.
constexpr std::uint64_t backlog_format = 1;
constexpr auto backlog_space = DurableStore::Space::pieces;
/// An entry that is delivered twice does no harm, so erasing can wait for the next write.
constexpr Duration erasure_delay = std::chrono::milliseconds{500};

}  // namespace

DurableStore& DiskBacklog::disk() {
  if (!disk_) disk_ = open_sqlite_store(folder_);
  return *disk_;
}

std::vector<WriteBacklog::Entry> DiskBacklog::take_left() {
  std::vector<Entry> left;
  if (std::error_code absent; !std::filesystem::exists(folder_, absent)) return left;
  disk().scan(
      backlog_space, keys::under("b"), DurableStore::Order::rising,
      [&](std::string_view /*key*/, std::string_view value) {
        if (Unpacker{{}}.unpack(value, backlog_format, left.emplace_back()) == backlog_format) {
          return true;
        }
        throw Error{"the writes that wait in " + folder_.string() +
                    " are damaged, or need a newer Sakia"};
      });
  return left;
}

void DiskBacklog::store(Entry entry, std::function<void(std::string)> done) {
  const std::lock_guard lock{mutex_};
  pending_.stores.emplace_back(std::move(entry), std::move(done));
  if (pending_.stores.size() == 1) thread_.post([this] { write(); });
}

void DiskBacklog::erase(std::uint64_t number) {
  const std::lock_guard lock{mutex_};
  pending_.erasures.push_back(number);
  if (pending_.erasures.size() == 1) thread_.post_after(erasure_delay, [this] { write(); });
}

void DiskBacklog::write() {
  std::unique_lock lock{mutex_};
  const Pending taken = std::exchange(pending_, {});
  lock.unlock();
  if (taken.stores.empty() && taken.erasures.empty()) return;
  std::string failure;
  try {
    disk().write([&](DurableStore::Batch& batch) {
      for (const std::uint64_t number : taken.erasures) {
        batch.erase(backlog_space, keys::with("b", number));
      }
      for (const auto& [entry, done] : taken.stores) {
        batch.put(backlog_space, keys::with("b", entry.number),
                  Packer{}.pack(backlog_format, entry).bytes);
      }
    });
  } catch (const std::exception& error) {
    failure = error.what();
  }
  for (const auto& [entry, done] : taken.stores) done(failure);
}

}  // namespace sakia::impl
