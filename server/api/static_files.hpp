#pragma once

#include "net/http/http_message.hpp"

#include <filesystem>
#include <map>
#include <string>

namespace sakia::impl {

/// The dashboard and the API's description, read once. A request's path never reaches the file
/// system. Immutable.
class StaticFiles {
 public:
  /// From the installation's `lib/sakia`. Throws `Error`.
  explicit StaticFiles(const std::filesystem::path& folder);

  /// `name` is relative to that folder. 404 if there is no such file.
  [[nodiscard]] HttpResponse response(const std::string& name) const;

 private:
  struct File {
    std::string_view type;
    std::string bytes;
  };

  std::map<std::string, File> files_;
};

}  // namespace sakia::impl
