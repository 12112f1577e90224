#include "cli/cluster/draft_folder.hpp"

#include <sakia/error.hpp>
#include "core/paths.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <system_error>
#include <utility>

namespace sakia::impl {

DraftFolder::DraftFolder(std::filesystem::path path) : path_{std::move(path)} {
  make_data_folder(path_.parent_path());
  make_data_folder(path_);
  lock_ = checked_fd(::open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC),
                     ("cannot open " + path_.string()).c_str());
  if (::flock(lock_.get(), LOCK_EX | LOCK_NB) != 0) {
    throw Error{"another command is using " + path_.string()};
  }
  for (const auto& entry : std::filesystem::directory_iterator{path_}) remove_all(entry.path());
}

DraftFolder::~DraftFolder() {
  std::error_code ignored;  // The next one to take it says what is wrong.
  remove_all(path_, ignored);
}

}  // namespace sakia::impl
