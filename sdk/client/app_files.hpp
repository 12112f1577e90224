// What a deploy sends of an app's folder. sdk/python/sakia/_app_files.py has the same rules.
#pragma once

#include <sakia/app.hpp>

#include <filesystem>
#include <string>
#include <vector>

namespace sakia::impl::remote {

struct AppFiles {
  std::string name;
  std::vector<Input> files;  ///< Keyed by their paths in the app, in order.
};

/// `app` is a folder or its manifest. Throws `UsageError` if the manifest is invalid, or needs a
/// file that is here and is not sent.
AppFiles read_app_files(const std::filesystem::path& app);

}  // namespace sakia::impl::remote
