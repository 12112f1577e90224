#pragma once

#include "actors/requests/child_calls.hpp"

#include <cstddef>
#include <memory>
#include <set>

namespace sakia::impl {

/// Tells a journal which child requests it may erase, by asking their parents' nodes. A parent that
/// cannot be reached keeps its children.
class ChildExpiry {
 public:
  ChildExpiry(const ServiceContext& context, ChildCalls& children)
      : context_{context}, children_{children} {}

  void serve(const AppStoragePtr& storage);

 private:
  /// One question of a journal.
  struct Round {
    std::weak_ptr<AppStorage> storage;
    std::set<RequestId> unasked;
    std::set<RequestId> done{};
    std::size_t open = 0;
  };

  void ask_more(const std::shared_ptr<Round>& round);

  const ServiceContext& context_;
  ChildCalls& children_;
};

}  // namespace sakia::impl
