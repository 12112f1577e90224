#include "connectors/built_in.hpp"

namespace sakia::impl {

Extensions built_in_connectors() {
  Extensions kinds;
  return kinds;
}

}  // namespace sakia::impl
