#include "connectors/output_file.hpp"

#include "core/clock.hpp"
#include "core/limits.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <thread>
#include <utility>
#include <vector>

namespace sakia::impl {
namespace {

// Locks lie far beyond any file's end: one byte for appending, and then one for each sink.
constexpr off_t append_lock_byte = off_t{1} << 62;
constexpr off_t first_claim_byte = append_lock_byte + 1;
constexpr off_t claim_bytes = off_t{1} << 61;
constexpr Duration append_lock_time = std::chrono::seconds{1};

bool set_byte_lock(int fd, short type, off_t byte) {
  const flock range{.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
  return ::fcntl(fd, F_OFD_SETLK, &range) == 0;
}

bool is_locked_by_others(int fd, off_t from, off_t before) {
  flock range{.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = from, .l_len = before - from};
  return from < before && ::fcntl(fd, F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}

}  // namespace

OutputFile::Lock::Lock(const OutputFile& file) : fd_{file.fd_.get()} {
  const Duration deadline = uptime() + append_lock_time;
  while (!set_byte_lock(fd_, F_WRLCK, append_lock_byte)) {
    if (errno != EAGAIN && errno != EACCES) throw_errno("cannot lock " + file.name_);
    if (uptime() > deadline) {
      throw Error{"another process keeps " + file.name_ +
                  " locked; if that is a frozen node, end it"};
    }
    std::this_thread::sleep_for(std::chrono::milliseconds{1});
  }
}

OutputFile::Lock::~Lock() { set_byte_lock(fd_, F_UNLCK, append_lock_byte); }

OutputFile::OutputFile(Fd fd, std::string name) : fd_{std::move(fd)}, name_{std::move(name)} {
  struct stat status {};
  if (::fstat(fd_.get(), &status) != 0) throw_errno("cannot read " + name_);
  if (!S_ISREG(status.st_mode)) throw UsageError{name_ + " is not a regular file"};
  inode_ = status.st_ino;
}

std::uint64_t OutputFile::size() const {
  struct stat status {};
  if (::fstat(fd_.get(), &status) != 0) throw_errno("cannot read " + name_);
  return static_cast<std::uint64_t>(status.st_size);
}

std::string OutputFile::read(std::uint64_t offset, std::size_t size) const {
  std::string bytes(size, '\0');
  std::size_t filled = 0;
  while (filled < size) {
    const ssize_t count =
        ::pread(fd_.get(), &bytes[filled], size - filled, static_cast<off_t>(offset + filled));
    if (count == 0) break;
    if (count < 0 && errno != EINTR) throw_errno("cannot read " + name_);
    if (count > 0) filled += static_cast<std::size_t>(count);
  }
  bytes.resize(filled);
  return bytes;
}

std::uint64_t OutputFile::fingerprint(std::uint64_t offset) const {
  const std::uint64_t size = std::min<std::uint64_t>(offset, 256);
  std::uint64_t hash = 0xcbf29ce484222325;  // FNV-1a. Positions hold it, so it must stay.
  for (const char byte : read(offset - size, size)) {
    hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  }
  return hash;
}

OutputFile::Match OutputFile::match(std::uint64_t offset,
                                    std::span<const SinkObject> objects) const {
  const std::uint64_t end = size();
  Match found;
  while (found.objects < objects.size()) {
    const std::string_view rest = objects[found.objects].bytes.substr(found.partial);
    if (rest.empty()) {
      found = {found.objects + 1};
      continue;
    }
    const std::string there = read(offset, std::min<std::size_t>(rest.size(), limits::mib));
    if (there.empty() || !rest.starts_with(there)) break;
    found.partial += there.size();
    offset += there.size();
  }
  found.is_at_end = offset == end;
  return found;
}

void OutputFile::claim(std::uint64_t sink) {
  if (is_claimed_) return;
  const off_t own = first_claim_byte + static_cast<off_t>(sink % claim_bytes);
  if (is_locked_by_others(fd_.get(), first_claim_byte, own) ||
      is_locked_by_others(fd_.get(), own + 1, first_claim_byte + claim_bytes)) {
    throw Error{"another sink writes to " + name_};
  }
  if (!set_byte_lock(fd_.get(), F_RDLCK, own)) throw_errno("cannot lock " + name_);
  is_claimed_ = true;
}

void OutputFile::append(std::span<const SinkObject> objects, const Match& found) const {
  std::vector<iovec> parts;
  std::uint64_t skipped = found.partial;
  for (const SinkObject& object : objects.subspan(found.objects)) {
    const std::string_view bytes = object.bytes.substr(std::exchange(skipped, 0));
    if (!bytes.empty()) parts.push_back({const_cast<char*>(bytes.data()), bytes.size()});
  }
  for (std::span<iovec> rest{parts}; !rest.empty();) {
    const auto count = static_cast<int>(std::min<std::size_t>(rest.size(), IOV_MAX));
    const ssize_t result = ::writev(fd_.get(), rest.data(), count);
    if (result < 0 && errno != EINTR) throw_errno("cannot write to " + name_);
    for (auto left = static_cast<std::size_t>(std::max<ssize_t>(result, 0)); left > 0;) {
      iovec& part = rest.front();
      const std::size_t taken = std::min(left, part.iov_len);
      part = {static_cast<char*>(part.iov_base) + taken, part.iov_len - taken};
      left -= taken;
      if (part.iov_len == 0) rest = rest.subspan(1);
    }
  }
}

void OutputFile::sync() const {
  if (::fdatasync(fd_.get()) != 0) throw_errno("cannot write to " + name_);
}

}  // namespace sakia::impl
