#pragma once

#include "buckets/store/mapping.hpp"

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <utility>

namespace sakia::impl {

/// Holds one value of any size on its way between two stores. A large one lies in a file with no
/// name, so memory stays bounded.
class Spool {
 public:
  /// It makes `folder` if it needs a file.
  explicit Spool(std::filesystem::path folder) : folder_{std::move(folder)} {}

  /// Valid until the next call. Throws `Error`.
  std::span<char> room(std::uint64_t size);

 private:
  std::filesystem::path folder_;
  std::string memory_;
  std::optional<Mapping> file_;
};

}  // namespace sakia::impl
