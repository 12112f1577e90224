#include "cli/cluster/local/server_log_file.hpp"

#include <sakia/error.hpp>
#include "core/clock.hpp"
#include "core/text.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <thread>

namespace sakia::impl {

Fd ServerLogFile::open_for_run() {
  Fd output{::open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600)};
  if (!output) throw_errno("cannot write " + path_.string());
  const Duration deadline = uptime() + std::chrono::minutes{1};
  while (::flock(output.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) throw_errno("cannot lock " + path_.string());
    if (uptime() > deadline) {
      throw Error{"a process of an earlier server still has " + path_.string() +
                  " open; end it, and try again"};
    }
    std::this_thread::sleep_for(std::chrono::milliseconds{5});
  }
  run_start_ = file_size(path_);
  return output;
}

std::string ServerLogFile::text() const {
  std::ifstream in{path_};
  in.seekg(static_cast<std::streamoff>(run_start_));
  std::string all;
  std::getline(in, all, '\0');
  return all;
}

std::string ServerLogFile::last_words() const {
  const std::string all = text();
  const std::size_t shown = std::min<std::size_t>(all.size(), 400);
  return path_.string() + " ends with: " + one_line(all.substr(all.size() - shown));
}

}  // namespace sakia::impl
