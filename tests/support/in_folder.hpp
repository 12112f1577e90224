#pragma once

#include "core/ids.hpp"

#include <gtest/gtest.h>

#include <filesystem>
#include <string>

namespace sakia::impl {

/// A test with an empty folder of its own, whose name has characters that need quoting.
class InFolder : public testing::Test {
 protected:
  InFolder() { std::filesystem::create_directory(folder); }
  ~InFolder() override { std::filesystem::remove_all(folder); }

  const std::filesystem::path folder =
      testing::TempDir() + "sakia test?" + std::to_string(random_origin());
};

}  // namespace sakia::impl
