#include "core/folder_lock.hpp"

#include <sakia/error.hpp>
#include "core/clock.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>
#include <thread>

namespace sakia::impl {

Fd lock_data_folder(const std::filesystem::path& folder) {
  using namespace std::chrono_literals;
  const std::filesystem::path path = folder / "server.lock";
  Fd file = checked_fd(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600),
                       ("cannot open " + path.string()).c_str());
  const Duration deadline = uptime() + 3s;
  while (::flock(file.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) throw_errno("cannot lock " + path.string());
    if (uptime() > deadline) {
      throw Error{"another server uses the data folder " + folder.string() +
                  "; stop it, or give this one another --data-dir"};
    }
    std::this_thread::sleep_for(5ms);
  }
  return file;
}

}  // namespace sakia::impl
