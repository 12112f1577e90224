#include "buckets/store/store.hpp"

#include <sakia/error.hpp>
#include "buckets/store/app_quota.hpp"
#include "core/file.hpp"
#include "core/input_stamp.hpp"
#include "core/limits.hpp"
#include "core/recycled.hpp"
#include "core/text.hpp"
#include "core/units.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <limits>
#include <system_error>

namespace sakia::impl {
namespace {

/// Smaller files are cheaper to copy than to map in each executor.
constexpr std::uint64_t smallest_mapped_file = 256 * limits::kib;
/// Each takes a descriptor, so further ones are copied.
constexpr long most_mapped_files = 256;

std::optional<Lease> lease_in(const std::shared_ptr<Segment>& segment, std::uint64_t size,
                              std::uint64_t preferred) {
  if (size > segment->quota().limit) return std::nullopt;
  for (std::uint64_t wanted = std::max(size, preferred);; wanted = size) {
    const std::uint64_t aligned = round_up(std::max<std::uint64_t>(wanted, 1), block_alignment);
    if (const auto offset = segment->allocate(aligned)) return Lease{segment, {*offset, aligned}};
    if (wanted == size) return std::nullopt;
  }
}

std::shared_ptr<Segment> make_memory_segment(const std::shared_ptr<Quota>& quota,
                                             std::shared_ptr<const AppQuota> app = nullptr) {
  return std::make_shared<Segment>(SegmentKind::memory,
                                   make_shared_memory("sakia-store", quota->limit), quota->limit,
                                   quota, std::move(app));
}

std::uint64_t room_under(const Quota& quota, const AppQuota* app) {
  return app != nullptr ? app->room() : quota.limit - quota.taken;
}

std::string free_part(const Quota& quota, const AppQuota* app = nullptr) {
  const std::uint64_t most = app != nullptr ? app->allowance() : quota.limit;
  return format_size(room_under(quota, app)) + " of " +
         (most < quota.limit ? "this app's share, " + format_size(most) + " of " : "") +
         format_size(quota.limit) + (most < quota.limit ? "," : "");
}

}  // namespace

StoreBudget::StoreBudget(std::uint64_t store_size, std::uint64_t spill_quota,
                         std::filesystem::path spill_folder, std::uint64_t overflow_size)
    : memory{std::make_shared<Quota>(store_size)},
      spill{std::make_shared<Quota>(spill_quota)},
      overflow{std::make_shared<Quota>(overflow_size)},
      census{std::make_shared<ObjectCensus>()},
      spill_folder{std::move(spill_folder)} {}

StoreBudget StoreBudget::for_app(const std::shared_ptr<AppQuotas>& apps,
                                 const std::string& app) const {
  const std::shared_ptr<AppUsage> usage = apps->usage_of(app);
  const auto part_of = [&](AppUsage::Kind kind, std::uint64_t limit) {
    return std::make_shared<const AppQuota>(AppQuota{apps, usage, kind, limit});
  };
  StoreBudget own = *this;
  own.census = usage;
  own.app_memory = part_of(&AppUsage::memory, memory->limit);
  own.app_spill = part_of(&AppUsage::spill, spill->limit);
  own.app_metadata = part_of(&AppUsage::metadata_bytes, limits::metadata_size);
  return own;
}

AppStore::AppStore(StoreBudget budget)
    : budget_{std::move(budget)},
      memory_{make_memory_segment(budget_.memory, budget_.app_memory)},
      overflow_{budget_.overflow->limit > 0 ? make_memory_segment(budget_.overflow) : nullptr},
      mapped_files_{std::make_shared<Quota>(std::numeric_limits<std::uint64_t>::max())} {}

Lease AppStore::lease(std::uint64_t size, std::uint64_t preferred) {
  if (auto lease = lease_in(memory_, size, preferred)) return std::move(*lease);
  std::string spilling = "spilling is off (raise --store-size or --spill-quota)";
  if (budget_.spill->limit > 0) {
    try {
      if (auto lease = lease_in(spill_segment(), size, preferred)) return std::move(*lease);
      spilling = free_part(*budget_.spill, budget_.app_spill.get()) +
                 " of the spill quota is left (raise --store-size or --spill-quota)";
    } catch (const Error& error) {
      spilling = "spilling to " + quote(budget_.spill_folder.string()) +
                 " failed: " + error.what() +
                 " (raise --store-size, or give a --data-dir with room)";
    }
  }
  if (overflow_) {
    // No more than is asked for, so that an executor's next objects stay here if they can.
    if (auto lease = lease_in(overflow_, size, 0)) return std::move(*lease);
    spilling +=
        "; " + free_part(*budget_.overflow) + " is free for objects that overflow to PostgreSQL";
  }
  throw Error{"store full: asked for " + format_size(size) + "; " +
              free_part(*budget_.memory, budget_.app_memory.get()) + " is free and " + spilling};
}

bool AppStore::has_room(std::uint64_t size) const {
  const auto fits = [size](const Quota& quota, const AppQuota* app) {
    return app != nullptr ? app->fits(size, quota.taken) : size <= room_under(quota, app);
  };
  return fits(*budget_.memory, budget_.app_memory.get()) ||
         fits(*budget_.spill, budget_.app_spill.get()) || fits(*budget_.overflow, nullptr);
}

void AppStore::trim() {
  checked_metadata_ = 0;
  memory_->trim();
  if (overflow_) overflow_->trim();
}

std::shared_ptr<Segment> AppStore::spill_segment() {
  const std::lock_guard lock{spill_mutex_};
  if (spill_) return spill_;
  std::error_code ignored;  // Opening gives the cause.
  std::filesystem::create_directories(budget_.spill_folder, ignored);
  Fd file = checked_fd(::open(budget_.spill_folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600),
                       "cannot make a file there");
  // The file is sparse, so spare length is free, and keeps gaps from using up the quota.
  spill_ = std::make_shared<Segment>(SegmentKind::spill, std::move(file), 2 * budget_.spill->limit,
                                     budget_.spill, budget_.app_spill);
  return spill_;
}

Payload AppStore::seal(Lease lease, std::uint64_t size) {
  if (size <= inline_size) return Payload{{lease.data(), size}};
  const Extent part{lease.extent().offset, size};
  const Segment& segment = *lease.segment();
  if (segment.kind() == SegmentKind::spill) segment.mapping().forget(part.offset, part.size);
  return {lease.commit(part), part.offset, part.size};
}

Payload AppStore::copy(std::string_view bytes) {
  if (bytes.size() <= inline_size) return Payload{bytes};
  Lease room = lease(bytes.size());
  std::memcpy(room.data(), bytes.data(), bytes.size());
  return seal(std::move(room), bytes.size());
}

Payload AppStore::read_file(const std::filesystem::path& path) {
  const Fd file{::open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  if (!file) throw_unreadable(path.string());
  return read_fd(file.get(), path.string());
}

Payload AppStore::read_fd(int fd, std::string_view name) {
  const InputStamp stamp{fd, std::string{name}};
  const std::uint64_t known_size = stamp.size();
  if (auto mapped = map_file(fd, stamp)) return std::move(*mapped);

  Lease room = lease(std::max(known_size + 1, page_size));
  std::uint64_t size = 0;
  while (const auto got = read_some(fd, {room.data() + size, room.extent().size - size}, name)) {
    size += got;
    if (size < room.extent().size) continue;
    Lease larger = lease(2 * size);
    std::memcpy(larger.data(), room.data(), size);
    room = std::move(larger);
  }
  stamp.check(fd);
  return seal(std::move(room), size);
}

std::optional<Payload> AppStore::map_file(int fd, const InputStamp& stamp) {
  const std::uint64_t size = stamp.size();
  if (size < smallest_mapped_file || mapped_files_.use_count() > most_mapped_files) return {};
  const auto position = std::min<std::uint64_t>(::lseek(fd, 0, SEEK_CUR), size);
  ::lseek(fd, 0, SEEK_END);
  if (position == size) return Payload{};
  auto segment = std::make_shared<Segment>(
      SegmentKind::input, checked_fd(::fcntl(fd, F_DUPFD_CLOEXEC, 0), "cannot keep an input open"),
      size, mapped_files_);
  segment->stamp = std::make_shared<const InputStamp>(stamp);
  const Extent whole{segment->allocate(size).value(), size};
  return Payload{std::make_shared<const Block>(std::move(segment), whole), position,
                 size - position};
}

ObjectPtr AppStore::take_over(const ObjectPtr& object) {
  const auto& block = object->payload().block();
  if (!block || block->segment() == memory_) return object;
  if (const std::lock_guard lock{spill_mutex_}; block->segment() == spill_) return object;
  try {
    return make_object(object->ref(), copy(object->payload().bytes()));
  } catch (const Error&) {
    return object;  // Better shared than lost.
  }
}

bool AppStore::holds(const Payload& payload) {
  const auto& block = payload.block();
  if (!block) return payload.size() <= inline_size;
  if (block->segment() == memory_) return true;
  const std::lock_guard lock{spill_mutex_};
  return block->segment() == spill_;
}

ObjectPtr AppStore::join(std::span<const ObjectPtr> objects) {
  if (objects.size() == 1 && holds(objects.front()->payload())) return objects.front();
  std::uint64_t size = 0;
  for (const ObjectPtr& object : objects) size += object->payload().size();
  const auto fill = [&](char* into) {
    for (const ObjectPtr& object : objects) {
      into = std::ranges::copy(object->payload().bytes(), into).out;
    }
  };
  if (size <= inline_size) {
    std::string bytes(size, '\0');
    fill(bytes.data());
    return make_object({}, Payload{bytes});
  }
  Lease room = lease(size);
  fill(room.data());
  return make_object({}, seal(std::move(room), size));
}

void AppStore::check_metadata(std::uint64_t taken) {
  constexpr std::uint64_t between_checks = 4 * limits::mib;
  const std::uint64_t most =
      budget_.app_metadata ? budget_.app_metadata->allowance() : limits::metadata_size;
  if (taken > most) {
    throw Error{"too many objects: " + std::to_string(budget_.census->objects) +
                " are alive, and their keys and records pass the limit of " + format_size(most) +
                " (send fewer, larger objects)"};
  }
  checked_metadata_ = std::min(most, taken + between_checks);
}

std::shared_ptr<StoredObject> AppStore::make_object(ObjectRef ref, Payload payload) {
  if (const auto size = std::max(ref.key.size(), ref.group.size()); size > limits::key_size) {
    throw UsageError{"a key or group of " + std::to_string(size) + " bytes passes the limit of " +
                     format_size(limits::key_size)};
  }
  const std::uint64_t taken = budget_.census->metadata_bytes.load(std::memory_order_relaxed);
  if (taken > checked_metadata_.load(std::memory_order_relaxed)) check_metadata(taken);
  return make_recycled<StoredObject>(std::move(ref), std::move(payload), budget_.census);
}

}  // namespace sakia::impl
