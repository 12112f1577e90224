#include "executor/build/build_cache.hpp"

#include <sakia/error.hpp>
#include "core/file.hpp"
#include "core/limits.hpp"
#include "core/log.hpp"
#include "core/units.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <thread>
#include <utility>

namespace sakia::impl {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr std::size_t products_in_entry = 8;
constexpr std::string_view record_suffix = ".inputs";

struct Dated {
  fs::file_time_type used;
  fs::path path;
};

/// What `folder` has with that extension, the last used first.
std::vector<Dated> by_last_use(const fs::path& folder, std::string_view extension) {
  std::vector<Dated> found;
  std::error_code gone;
  for (const auto& item : fs::directory_iterator{folder, gone}) {
    if (item.path().extension() != extension) continue;
    found.push_back({item.last_write_time(gone), item.path()});
  }
  std::ranges::sort(found, std::greater{}, &Dated::used);
  return found;
}

void mark_used(const fs::path& path) { ::utimensat(AT_FDCWD, path.c_str(), nullptr, 0); }

fs::path product_of(fs::path record) { return record.replace_extension(); }

/// A record is a digest of the rest, then path, digest and stamp of each input; each ends in NUL.
std::string to_record(const std::vector<Fingerprint>& inputs) {
  std::string fields;
  for (const Fingerprint& input : inputs) {
    fields += input.path + '\0' + input.digest + '\0' + input.stamp + '\0';
  }
  return digest_of(fields) + '\0' + fields;
}

/// Empty if the record is damaged.
std::vector<Fingerprint> from_record(std::string_view record) {
  const auto next = [&record] {
    std::string field{record.substr(0, record.find('\0'))};
    record.remove_prefix(std::min(field.size() + 1, record.size()));
    return field;
  };
  if (const std::string digest = next(); digest != digest_of(record)) return {};
  std::vector<Fingerprint> inputs;
  while (!record.empty()) inputs.push_back({next(), next(), next()});
  return inputs;
}

bool is_current(const fs::path& record, Inspector& inspector) {
  bool current = false;
  try {
    const auto known = from_record(read_file(record));
    const auto fresh = inspector.refresh(known);
    current = !known.empty() &&
              std::ranges::equal(known, fresh, {}, &Fingerprint::digest, &Fingerprint::digest);
    if (current && fresh != known) replace_file(record, to_record(fresh));
  } catch (const Error& error) {
    // A record may go at any time, and a read-only cache still serves.
    log(LogLevel::debug, error.what());
  }
  return current;
}

/// Locks an entry's folder, unless another has it or has removed it.
Fd try_lock(const fs::path& entry) {
  Fd folder{::open(entry.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
  if (!folder || ::flock(folder.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno == ENOENT || errno == EWOULDBLOCK) return {};
    throw_errno("cannot lock " + entry.string());
  }
  struct stat status {};
  if (::fstat(folder.get(), &status) != 0 || status.st_nlink == 0) return {};
  return folder;
}

std::uint64_t size_of(const fs::path& entry) {
  constexpr std::uint64_t block = 4 * limits::kib;
  std::uint64_t total = block;
  std::error_code gone;
  for (fs::recursive_directory_iterator item{entry, gone}, end; item != end; item.increment(gone)) {
    const std::uintmax_t size = item->file_size(gone);
    if (!gone) total += std::max(size, block);
  }
  return total;
}

}  // namespace

BuildCache::Claim::Claim(fs::path entry, Fd lock)
    : entry_{std::move(entry)}, lock_{std::move(lock)} {
  fs::remove_all(scratch());  // A killed owner leaves it.
  fs::create_directory(scratch());
}

BuildCache::Claim::~Claim() {
  std::error_code unused;
  fs::remove_all(scratch(), unused);
  fs::remove(entry_, unused);  // Only if nothing was ever kept.
}

fs::path BuildCache::Claim::keep(const fs::path& product, std::vector<Fingerprint> inputs) const {
  // Named by its bytes, so that no path ever stands for two products.
  const std::string digest = digest_of(read_file(product));
  std::vector<std::string> identity{digest};
  for (const Fingerprint& input : inputs) identity.push_back(input.digest);
  fs::path kept = entry_ / (digest_of(identity) + product.extension().string());
  fs::rename(product, kept);
  // As an input of its own, a product that was damaged later counts as absent.
  inputs.push_back({.path = kept, .digest = digest});
  replace_file(kept.string().append(record_suffix), to_record(inputs));

  const auto records = by_last_use(entry_, record_suffix);
  for (std::size_t i = products_in_entry; i < records.size(); ++i) {
    if (product_of(records[i].path) == kept) continue;
    fs::remove(product_of(records[i].path));
    fs::remove(records[i].path);
  }
  return kept;
}

BuildCache::BuildCache(const fs::path& parent) : root_{parent / "compiled-1"} {}

std::optional<fs::path> BuildCache::find(const std::string& key, Inspector& inspector) const {
  const fs::path entry = root_ / key;
  mark_used(entry);
  for (const Dated& record : by_last_use(entry, record_suffix)) {
    fs::path product = product_of(record.path);
    if (!is_current(record.path, inspector) || !stamp_of(product)) continue;
    mark_used(record.path);
    return product;
  }
  return std::nullopt;
}

BuildCache::Claim BuildCache::claim(const std::string& key) const {
  // What is in here gets loaded as code, so it is for its owner alone.
  if (fs::create_directories(root_)) fs::permissions(root_, fs::perms::owner_all);
  const fs::path entry = root_ / key;
  constexpr Duration pause = 20ms;
  for (Duration waited{}; waited < limits::compile_time; waited += pause) {
    if (::mkdir(entry.c_str(), S_IRWXU) != 0 && errno != EEXIST) {
      throw fs::filesystem_error{"", entry, {errno, std::generic_category()}};
    }
    if (Fd lock = try_lock(entry)) return {entry, std::move(lock)};
    if (waited == 1min) log(LogLevel::warn, "waiting for another process that compiles this app");
    std::this_thread::sleep_for(pause);
  }
  throw Error{"another process has been compiling this app for " +
              format_duration(limits::compile_time) + "; end it, or set XDG_CACHE_HOME"};
}

void BuildCache::trim(std::uint64_t size) const {
  const auto recently = fs::file_time_type::clock::now() - 10min;
  std::uint64_t total = 0;
  for (const Dated& entry : by_last_use(root_, "")) {
    total += size_of(entry.path);
    if (total <= size || entry.used > recently) continue;
    std::error_code unused;
    if (const Fd lock = try_lock(entry.path)) fs::remove_all(entry.path, unused);
  }
}

}  // namespace sakia::impl
