#pragma once

#include "buckets/store/object.hpp"

#include <string>
#include <vector>

namespace sakia::impl {

/// A value that names each of its objects by a position in a list.
struct Packed {
  std::string bytes;
  std::vector<ObjectPtr> objects;
};

}  // namespace sakia::impl
