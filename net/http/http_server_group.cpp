#include "net/http/http_server_group.hpp"

#include <limits>
#include <utility>

namespace sakia::impl {

std::size_t HttpServerGroup::least_loaded() const {
  std::size_t found = 0;
  std::uint64_t least = std::numeric_limits<std::uint64_t>::max();
  for (std::size_t i = 0; i < siblings_.size(); ++i) {
    const std::uint64_t load = siblings_[i].load;
    if (!siblings_[i].is_open || load >= least) continue;
    found = i;
    least = load;
  }
  return found;
}

void HttpServerGroup::open(std::size_t sibling, Receiver receiver) {
  Sibling& own = siblings_.at(sibling);
  const std::lock_guard lock{own.mutex};
  own.receiver = std::move(receiver);
  own.is_open = true;
}

void HttpServerGroup::close(std::size_t sibling) {
  Sibling& own = siblings_.at(sibling);
  const std::lock_guard lock{own.mutex};
  own.is_open = false;
}

void HttpServerGroup::leave(std::size_t sibling) {
  Sibling& own = siblings_.at(sibling);
  const std::lock_guard lock{own.mutex};
  own.is_open = false;
  own.receiver = nullptr;
}

HttpServerGroup::Counted HttpServerGroup::reserve(std::size_t sibling) {
  if (sibling >= siblings_.size()) return nullptr;
  Sibling& other = siblings_[sibling];
  const std::lock_guard lock{other.mutex};
  return other.is_open ? count_in(other.load) : nullptr;
}

void HttpServerGroup::send(std::size_t sibling, std::shared_ptr<Arrival> arrival) {
  Sibling& other = siblings_.at(sibling);
  const std::lock_guard lock{other.mutex};
  if (other.receiver) other.receiver(std::move(arrival));
}

}  // namespace sakia::impl
