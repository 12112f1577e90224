#include "server/records.hpp"

namespace sakia::impl {

std::string invocation_id(RequestId request, std::uint64_t serial, std::uint64_t hop) {
  return to_string(request) + "-" + std::to_string(serial) + "." + std::to_string(hop);
}

}  // namespace sakia::impl
