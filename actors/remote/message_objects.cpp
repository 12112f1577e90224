#include "actors/remote/message_objects.hpp"

#include <sakia/error.hpp>
#include "actors/remote/message_fields.hpp"

#include <unordered_map>

namespace sakia::impl {
namespace {

/// Calls a function with each `ObjectPtr` in a value.
struct ObjectVisitor {
  void operator()(ObjectPtr& object) const { on_object(object); }
  void operator()(CheckpointPtr& checkpoint) const {
    if (!checkpoint) return;
    auto copy = std::make_shared<Checkpoint>(*checkpoint);
    (*this)(*copy);
    checkpoint = std::move(copy);
  }
  template <class T>
  void operator()(std::optional<T>& value) const {
    if (value) (*this)(*value);
  }
  template <class T>
  void operator()(std::vector<T>& list) const {
    for (T& item : list) (*this)(item);
  }
  template <class... T>
  void operator()(std::variant<T...>& value) const {
    std::visit(*this, value);
  }
  template <class T>
  void operator()([[maybe_unused]] T& value) const {
    if constexpr (PackedRecord<T>) {
      std::apply([&](auto&... field) { ((*this)(field), ...); }, fields(value));
    }
  }
  void operator()(Note& /*has_none*/) const {}

  std::function<void(ObjectPtr&)> on_object;
};

}  // namespace

DetachedObjects detach_objects(Message& message) {
  DetachedObjects detached;
  std::unordered_map<const StoredObject*, std::uint32_t> seen;
  ObjectVisitor{[&](ObjectPtr& object) {
    if (!object) return detached.positions.push_back(0);
    const auto [known, is_new] = seen.try_emplace(object.get(), detached.objects.size() + 1);
    detached.positions.push_back(known->second);
    if (is_new) detached.objects.push_back(std::move(object));
    object = nullptr;
  }}(message);
  return detached;
}

void attach_objects(Message& message, std::span<const ObjectPtr> objects,
                    std::span<const std::uint32_t> positions) {
  constexpr const char* damaged = "a message from another node is damaged";
  ObjectVisitor{[&](ObjectPtr& object) {
    if (positions.empty() || positions.front() > objects.size()) throw Error{damaged};
    object = positions.front() == 0 ? nullptr : objects[positions.front() - 1];
    positions = positions.subspan(1);
  }}(message);
  if (!positions.empty()) throw Error{damaged};
}

}  // namespace sakia::impl
