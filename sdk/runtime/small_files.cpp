#include "sdk/runtime/small_files.hpp"

#include <sakia/error.hpp>
#include "core/fd.hpp"
#include "core/limits.hpp"
#include "core/machine.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <exception>
#include <system_error>
#include <thread>

namespace sakia::impl {
namespace {

constexpr std::size_t files_in_turn = 64;
constexpr std::size_t fewest_files_for_thread = 256;
constexpr std::size_t most_reading_threads = 8;
constexpr std::uint64_t largest_small_file = 256 * limits::kib - 1;
constexpr std::uint64_t small_files_lease = limits::mib;

/// For one thread.
class SmallFileReader {
 public:
  explicit SmallFileReader(AppStore& store) : store_{&store} {}
  SmallFileReader(const SmallFileReader&) = delete;
  SmallFileReader& operator=(const SmallFileReader&) = delete;
  ~SmallFileReader() { forget_spilled(); }

  /// Throws `Error` if the store is full.
  std::optional<Payload> read(const std::string& path) {
    // It must not wait for a pipe that has taken a file's place.
    const Fd file{::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    struct stat before {};
    if (!file || ::fstat(file.get(), &before) != 0 || !S_ISREG(before.st_mode)) return std::nullopt;
    const auto size = static_cast<std::uint64_t>(before.st_size);
    if (size > largest_small_file) return std::nullopt;

    // One more byte is asked for, since the kernel's own files have more than they claim.
    std::array<char, inline_size + 1> few;  // NOLINT(*-member-init): `read` fills it
    char* const into = size <= inline_size ? few.data() : room_for(size + 1);
    struct stat after {};
    if (::read(file.get(), into, size + 1) != before.st_size || ::fstat(file.get(), &after) != 0 ||
        after.st_size != before.st_size || after.st_ctim.tv_sec != before.st_ctim.tv_sec ||
        after.st_ctim.tv_nsec != before.st_ctim.tv_nsec) {
      return std::nullopt;
    }
    if (size <= inline_size) return Payload{{into, size}};
    const Extent part{room_->extent().offset, size};
    return Payload{room_->commit(part), part.offset, size};
  }

 private:
  char* room_for(std::uint64_t size) {
    if (!room_ || room_->extent().size < size) {
      forget_spilled();
      room_.reset();
      room_ = store_->lease(size, small_files_lease);
      leased_ = room_->extent();
    }
    return room_->data();
  }

  void forget_spilled() const {
    if (!room_ || room_->segment()->kind() != SegmentKind::spill) return;
    room_->segment()->mapping().forget(leased_.offset, leased_.size);
  }

  AppStore* store_;
  std::optional<Lease> room_;
  Extent leased_;  ///< All that `room_` had at first.
};

}  // namespace

std::vector<std::optional<Payload>> read_small_files(std::span<const InputFile> files,
                                                     AppStore& store) {
  std::vector<std::optional<Payload>> payloads(files.size());
  if (files.size() < files_in_turn) return payloads;

  std::atomic<std::size_t> next{0};
  const auto read_turns = [&] {
    try {
      SmallFileReader reader{store};
      for (std::size_t first = 0; (first = next.fetch_add(files_in_turn)) < files.size();) {
        const std::size_t end = std::min(first + files_in_turn, files.size());
        for (std::size_t at = first; at < end; ++at) payloads[at] = reader.read(files[at].path);
      }
    } catch (const std::exception&) {
      next = files.size();  // The caller meets the same fault, if it lasts, and reports it.
    }
  };
  {
    const std::size_t threads =
        std::min({usable_cores(), most_reading_threads, files.size() / fewest_files_for_thread});
    std::vector<std::jthread> helpers;
    try {
      while (helpers.size() + 1 < threads) helpers.emplace_back(read_turns);
    } catch (const std::system_error&) {  // NOLINT(*-empty-catch): fewer threads do the same work
    }
    read_turns();
  }
  return payloads;
}

}  // namespace sakia::impl
