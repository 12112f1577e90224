// Messages between nodes with random values in every field.
#pragma once

#include "actors/remote/message_fields.hpp"

#include <boost/core/demangle.hpp>

#include <map>
#include <random>
#include <set>
#include <typeindex>

namespace sakia::impl::wire {

struct AnyMember {
  template <class T>
  operator T() const;  // NOLINT(google-explicit-constructor)
};

/// How many members an aggregate has.
template <class T, class... Given>
constexpr std::size_t member_count() {
  if constexpr (requires { T{Given{}..., AnyMember{}}; }) {
    return member_count<T, Given..., AnyMember>();
  }
  return sizeof...(Given);
}

/// How many members of a struct are meant not to be sent. Any other must be in its `fields`.
template <class T>
inline constexpr int unsent_members = 0;
template <>
// app, deployment, sink_positions, watermarks, waiting_objects, has_backlog
inline constexpr int unsent_members<Changes> = 6;
template <>
inline constexpr int unsent_members<Outcome> = 2;  // firing, loss
template <>
inline constexpr int unsent_members<RequestInfo> = 1;  // remote_task
template <>
inline constexpr int unsent_members<Invocation> = 1;  // request
template <>
inline constexpr int unsent_members<AppActivity::Trigger> = 1;  // waits_for

class MessageGenerator {
 public:
  explicit MessageGenerator(std::uint64_t seed) : random_{seed} {}

  template <std::integral T>
  void fill(T& number) {
    number = static_cast<T>(std::is_same_v<T, bool> ? random_() % 2 : random_());
  }
  template <class T>
  requires std::is_enum_v<T>
  void fill(T& value) {
    const std::size_t small = next_of<T>(most_enumerators + 1);
    value = static_cast<T>(small < most_enumerators ? small : random_());
  }
  void fill(Duration& duration) { duration = Duration{random_()}; }
  void fill(Time& time) { time = Time{Duration{random_()}}; }
  void fill(std::string& bytes) {
    bytes.resize(random_() % (random_() % 20 == 0 ? 300 : 6));
    for (char& byte : bytes) fill(byte);
  }
  void fill(std::set<std::string>& names) {
    std::vector<std::string> list;
    fill(list);
    names = {list.begin(), list.end()};
  }
  void fill(ObjectPtr& object) {
    const std::size_t index = random_() % (objects.size() + 1);
    if (index < objects.size()) object = objects[index];
  }
  template <class T>
  void fill(std::shared_ptr<const T>& value) {
    std::optional<T> made;
    fill(made);
    if (made) value = std::make_shared<T>(std::move(*made));
  }
  template <class T>
  void fill(std::optional<T>& value) {
    if (next_of<std::optional<T>>(3) > 0) fill(value.emplace());
  }
  template <class T>
  void fill(std::vector<T>& list) {
    list.resize(next_of<std::vector<T>>(3));
    for (T& item : list) fill(item);
  }
  template <class... T>
  void fill(std::variant<T...>& value) {
    std::size_t index = next_of<std::variant<T...>>(sizeof...(T));
    ((index-- == 0 ? fill(value.template emplace<T>()) : void()), ...);
  }
  template <PackedRecord T>
  void fill(T& record) {
    if constexpr (std::is_aggregate_v<T> && !std::is_same_v<T, message::Culprit>) {
      static_assert(
          member_count<T>() == std::tuple_size_v<decltype(fields(record))> + unsent_members<T>,
          "a member is missing from `fields`");
    }
    std::apply([&](auto&... field) { (fill(field), ...); }, fields(record));
  }

  /// The types with an alternative, enumerator or length that it has not made yet.
  [[nodiscard]] std::vector<std::string> gaps() const {
    std::vector<std::string> names;
    for (const auto& [type, left] : unmade_) {
      if (!left.empty()) names.push_back(boost::core::demangle(type.name()));
    }
    return names;
  }

  std::vector<ObjectPtr> objects;  ///< To choose from, besides null.

 private:
  static constexpr std::size_t most_enumerators = 8;

  template <class T>
  std::size_t next_of(std::size_t choices) {
    const auto [left, is_new] = unmade_.try_emplace(typeid(T));
    for (std::size_t i = 0; is_new && i < choices; ++i) left->second.insert(i);
    if (left->second.empty()) return random_() % choices;
    return left->second.extract(left->second.begin()).value();
  }

  std::mt19937_64 random_;
  std::map<std::type_index, std::set<std::size_t>> unmade_;
};

}  // namespace sakia::impl::wire
