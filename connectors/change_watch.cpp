#include "connectors/change_watch.hpp"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace sakia::impl {
namespace {

int add_watch(const Fd& changes, const Fd& file, std::uint32_t events) {
  if (!changes || !file) return -1;
  const std::string path = "/proc/self/fd/" + std::to_string(file.get());
  return ::inotify_add_watch(changes.get(), path.c_str(), events);
}

}  // namespace

ChangeWatch::ChangeWatch(bool is_active)
    : changes_{is_active ? ::inotify_init1(IN_CLOEXEC | IN_NONBLOCK) : -1},
      wakes_{checked_fd(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "cannot make an eventfd")} {}

int ChangeWatch::add_file(const Fd& file) const { return add_watch(changes_, file, IN_MODIFY); }

void ChangeWatch::remove_file(int watch) const {
  if (watch >= 0) ::inotify_rm_watch(changes_.get(), watch);
}

void ChangeWatch::add_folder(const Fd& folder) const {
  add_watch(changes_, folder, IN_CREATE | IN_MOVE | IN_DELETE);
}

ChangeWatch::Changes ChangeWatch::wait(Duration longest) const {
  std::array<pollfd, 2> ready{{{changes_.get(), POLLIN}, {wakes_.get(), POLLIN}}};
  const auto time = std::chrono::ceil<std::chrono::milliseconds>(
      std::clamp<Duration>(longest, {}, std::chrono::minutes{1}));
  Changes changes;
  if (::poll(ready.data(), ready.size(), static_cast<int>(time.count())) <= 0) return changes;
  eventfd_t count = 0;
  changes.was_woken = ready[1].revents != 0 && ::eventfd_read(wakes_.get(), &count) == 0;
  if (ready[0].revents == 0) return changes;

  std::array<char, 16384> events;  // NOLINT(cppcoreguidelines-pro-type-member-init): read into
  const ssize_t size = ::read(changes_.get(), events.data(), events.size());
  for (ssize_t at = 0; at < size;) {
    inotify_event event{};
    std::memcpy(&event, events.data() + at, sizeof event);
    at += static_cast<ssize_t>(sizeof event + event.len);
    if ((event.mask & IN_MODIFY) != 0) {
      changes.files.insert(event.wd);
    } else if ((event.mask & IN_IGNORED) == 0) {
      changes.has_new_names = true;
    }
  }
  return changes;
}

void ChangeWatch::wake() const { ::eventfd_write(wakes_.get(), 1); }

}  // namespace sakia::impl
