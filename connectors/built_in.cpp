#include "connectors/built_in.hpp"

#include "connectors/file_sink.hpp"

namespace sakia::impl {

Extensions built_in_connectors() {
  Extensions kinds;
  kinds.add_sink("file", file_sink);
  return kinds;
}

}  // namespace sakia::impl
