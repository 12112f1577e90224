#include "sdk/client/spool.hpp"

#include "core/file.hpp"

#include <fcntl.h>

#include <filesystem>
#include <system_error>

namespace sakia::impl::remote {

void Spool::append(std::string_view bytes) {
  if (!file_) {
    std::error_code ignored;  // Opening gives the cause.
    const std::filesystem::path folder = std::filesystem::temp_directory_path(ignored);
    file_ = checked_fd(::open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600),
                       "cannot make a temporary file (set TMPDIR to a folder with room)");
  }
  write_all(file_.get(), bytes, "a temporary file (set TMPDIR to a folder with room)");
  size_ += bytes.size();
}

}  // namespace sakia::impl::remote
