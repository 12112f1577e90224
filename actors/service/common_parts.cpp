#include "actors/service/common_parts.hpp"

#include "actors/apps/limits.hpp"
#include "actors/service/resumed_clock.hpp"
#include "core/folder_lock.hpp"
#include "core/paths.hpp"

#include <utility>

namespace sakia::impl {
namespace {

/// Checks the options, and makes the data folder.
ServiceOptions checked(ServiceOptions options, bool is_alone) {
  namespace fs = std::filesystem;
  if (options.retention <= Duration{} || options.default_timeout <= Duration{}) {
    throw UsageError{"the retention and the default timeout must be longer than zero"};
  }
  if (options.app_requests == 0 || options.app_input_bytes == 0) {
    throw UsageError{"an app's limits on requests and input bytes must be above zero"};
  }
  fs::path& folder = options.node.data_folder;
  if (folder.empty()) folder = default_data_folder();
  if (is_alone) {
    open_sqlite_store(folder);  // Makes the folder, or says what is wrong with it.
    std::error_code of_another_user;
    fs::permissions(folder / "objects.sqlite", fs::perms::others_all, fs::perm_options::remove,
                    of_another_user);
  } else {
    make_data_folder(folder);
  }
  folder = fs::canonical(folder);
  return options;
}

}  // namespace

CommonParts::CommonParts(ServiceOptions given, Ownership* ownership)
    : cluster{ownership},
      options{checked(std::move(given), cluster == nullptr)},
      folder_lock{lock_data_folder(folder)},
      scratch{std::make_shared<AppStore>(
          StoreBudget{limits::scratch_size, NodeOptions{}.spill_quota, folder})},
      clock{cluster != nullptr ? ServerClock{options.node.clock} : resume_clock(folder, *scratch)},
      secrets{options.secret_key,
              cluster != nullptr ? SealedSecrets{} : read_secrets(*open_sqlite_store(folder))} {}

}  // namespace sakia::impl
