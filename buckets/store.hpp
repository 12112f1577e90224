#pragma once

#include "buckets/object.hpp"

#include <filesystem>
#include <string_view>

namespace sakia::impl {

/// One app's part of the store. Thread-safe. Its calls throw `Error` when the store is full.
class AppStore {
 public:
  Payload copy(std::string_view bytes);
  /// Maps a large regular file; reads anything else, such as a pipe, to its end.
  /// Throws `UsageError` if it cannot be read.
  Payload read_file(const std::filesystem::path& path);
  /// The same for an open descriptor, from its position. `name` is for messages.
  Payload read_fd(int fd, std::string_view name);
  /// Throws `UsageError` if the key or group is too long.
  std::shared_ptr<StoredObject> make_object(ObjectRef ref, Payload payload);
};

}  // namespace sakia::impl
