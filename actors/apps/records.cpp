#include "actors/apps/records.hpp"

namespace sakia::impl {

std::string cursor_of(const RequestSummary& request) {
  return std::to_string(request.created_at.time_since_epoch().count()) + "." +
         to_string(request.id);
}

std::string invocation_id(RequestId request, std::uint64_t serial, std::uint64_t hop) {
  return to_string(request) + "-" + std::to_string(serial) + "." + std::to_string(hop);
}

}  // namespace sakia::impl
