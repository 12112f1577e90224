// Values as msgpack, for the durable store and for other nodes: an array of a format and the value.
// A struct is an array of its `fields`. New ones go at the end, where a reader may find none.
#pragma once

#include <sakia/value.hpp>
#include "buckets/checkpoint.hpp"
#include "buckets/controls.hpp"
#include "buckets/packed.hpp"

#include <set>
#include <span>
#include <type_traits>
#include <unordered_map>
#include <variant>

namespace sakia::impl {

inline auto fields(RequestId& v) { return std::tie(v.origin, v.serial); }
inline auto fields(ObjectRef& v) { return std::tie(v.id, v.key, v.group, v.size, v.event_time); }
inline auto fields(Controls& v) {
  return std::tie(v.is_paused, v.paused_triggers, v.deleted_triggers, v.is_standby);
}
inline auto fields(TriggerEvent& v) {
  return std::tie(v.kind, v.at, v.object, v.expectation, v.source, v.function);
}
inline auto fields(TriggerImage& v) {
  return std::tie(v.name, v.signature, v.state, v.held, v.last_object, v.timer, v.has_finished,
                  v.is_closed, v.diverted_count, v.log);
}
inline auto fields(Checkpoint::Call& v) {
  return std::tie(v.function, v.inputs, v.serial, v.hop, v.trigger, v.fired_at);
}
inline auto fields(Checkpoint::Send& v) { return std::tie(v.bucket, v.object, v.due); }
inline auto fields(Checkpoint::Late& v) { return std::tie(v.trigger, v.objects, v.first); }
inline auto fields(Checkpoint::Delta::Trigger& v) { return std::tie(v.keeps_state, v.released); }
inline auto fields(Checkpoint::Delta& v) {
  return std::tie(v.number, v.finished_calls, v.ended_children, v.arrived_sends, v.triggers);
}
inline auto fields(ChildCall& v) {
  return std::tie(v.app, v.entry, v.input, v.reply_to, v.on_failure, v.number, v.retries);
}
inline auto fields(Parent& v) { return std::tie(v.request, v.depth, v.waits); }
inline auto fields(DetachedCall& v) { return std::tie(v.call, v.parent, v.caller); }
inline auto fields(SourceRead& v) {
  return std::tie(v.source, v.partition, v.holding, v.released, v.has_lines, v.is_bounded, v.stall,
                  v.known);
}
inline auto fields(Provenance& v) {
  return std::tie(v.kind, v.name, v.part, v.start, v.end, v.partitions);
}
inline auto fields(Checkpoint& v) {
  return std::tie(v.request, v.params, v.timeout, v.deadline, v.calls, v.sends, v.kept, v.triggers,
                  v.replies, v.awaited, v.put_keys, v.last_serial, v.invocation_count,
                  v.tolerated_error, v.begun_at, v.repeats, v.late, v.parent, v.children,
                  v.last_child, v.delta, v.source, v.window);
}
inline auto fields(StreamEvent& v) {
  return std::tie(v.kind, v.at, v.object, v.stalled, v.clock_lag, v.from);
}
inline auto fields(OutboxEntry& v) {
  return std::tie(v.trigger, v.object, v.request_begun_at, v.rank, v.from);
}
inline auto fields(Expectation& v) { return std::tie(v.count, v.keys, v.group); }
template <class First, class Second>
auto fields(std::pair<First, Second>& v) {
  return std::tie(v.first, v.second);
}
template <class T>
auto fields(T& v) -> decltype(v.fields()) {
  return v.fields();
}

template <class T>
concept PackedRecord = requires(T& value) {
  fields(value);
};
template <class T>
concept PackedNumber = std::is_integral_v<T> || std::is_enum_v<T>;

class Packer {
 public:
  Packer() { packed_.bytes.reserve(256); }

  void write(const char* data, std::size_t size) { packed_.bytes.append(data, size); }

  template <class T>
  Packed pack(std::uint64_t format, const T& value) && {
    out_.pack_array(2).pack(format);
    put(value);
    return std::move(packed_);
  }

 private:
  template <PackedNumber T>
  void put(T value) {
    if constexpr (std::is_enum_v<T>) {
      out_.pack(static_cast<std::uint64_t>(value));
    } else {
      out_.pack(value);
    }
  }
  void put(Duration duration) { put(duration.count()); }
  void put(Time time) { put(time.time_since_epoch()); }
  void put(const std::string& bytes) {
    out_.pack_bin(length(bytes)).pack_bin_body(bytes.data(), length(bytes));
  }
  template <class T>
  void put(const std::shared_ptr<const T>& value) {
    put_if(value);
  }
  template <class T>
  void put(const std::optional<T>& value) {
    put_if(value);
  }
  void put(const ObjectPtr& object) {
    if (!object) return void(out_.pack_nil());
    const auto [known, is_new] = positions_.try_emplace(object.get(), packed_.objects.size());
    if (is_new) packed_.objects.push_back(object);
    put(known->second);
  }
  template <class... T>
  void put(const std::variant<T...>& value) {
    out_.pack_array(2).pack(value.index());
    std::visit([this](const auto& which) { this->put(which); }, value);
  }
  template <std::ranges::range T>
  void put(const T& list) {
    out_.pack_array(length(list));
    for (const auto& item : list) put(item);
  }
  template <PackedRecord T>
  void put(const T& record) {
    const auto put_all = [this](const auto&... field) {
      out_.pack_array(sizeof...(field));
      (put(field), ...);
    };
    std::apply(put_all, fields(const_cast<T&>(record)));
  }

  void put_if(const auto& value) { value ? put(*value) : void(out_.pack_nil()); }

  static std::uint32_t length(const auto& list) {
    if (list.size() > UINT32_MAX) throw Error{"a record of more than 4 GiB cannot be stored"};
    return static_cast<std::uint32_t>(list.size());
  }

  Packed packed_;
  msgpack::packer<Packer> out_{*this};
  std::unordered_map<const StoredObject*, std::uint64_t> positions_;
};

class Unpacker {
 public:
  /// With no `objects`, those of a value are null.
  explicit Unpacker(const std::vector<ObjectPtr>& objects) : objects_{objects} {}

  /// Returns the format that it found, or none if the bytes are damaged. It reads `value` only if
  /// that is `format`.
  template <class T>
  std::optional<std::uint64_t> unpack(std::string_view bytes, std::uint64_t format,
                                      T& value) const {
    constexpr std::size_t zone_chunk = 2048;
    msgpack::zone zone{zone_chunk};
    detail::ValueReader reader{bytes.size(), zone};
    try {
      if (!msgpack::parse(bytes.data(), bytes.size(), reader)) return std::nullopt;
      const auto [found, rest] = tagged(reader.data());
      if (found == format) get(rest, value);
      return found;
    } catch (const std::bad_cast&) {
    } catch (const std::out_of_range&) {
    } catch (const msgpack::unpack_error&) {
    }
    return std::nullopt;
  }

 private:
  using In = const msgpack::object&;

  static std::span<const msgpack::object> items(In in) {
    if (in.type != msgpack::type::ARRAY) throw msgpack::type_error{};
    return {in.via.array.ptr, in.via.array.size};
  }
  static std::pair<std::uint64_t, In> tagged(In in) {
    const auto parts = items(in);
    if (parts.size() != 2) throw msgpack::type_error{};
    return {parts[0].as<std::uint64_t>(), parts[1]};
  }

  template <PackedNumber T>
  void get(In in, T& value) const {
    value = static_cast<T>(in.as<std::conditional_t<std::is_enum_v<T>, std::uint64_t, T>>());
  }
  static void get(In in, Duration& duration) { duration = Duration{in.as<Duration::rep>()}; }
  static void get(In in, Time& time) { time = Time{Duration{in.as<Duration::rep>()}}; }
  static void get(In in, std::string& bytes) { in.convert(bytes); }
  template <class T>
  void get(In in, std::shared_ptr<const T>& value) const {
    if (in.is_nil()) return;
    auto made = std::make_shared<T>();
    get(in, *made);
    value = std::move(made);
  }
  template <class T>
  void get(In in, std::optional<T>& value) const {
    if (!in.is_nil()) get(in, value.emplace());
  }
  void get(In in, ObjectPtr& object) const {
    if (!in.is_nil() && !objects_.empty()) object = objects_.at(in.as<std::uint64_t>());
  }
  template <class... T>
  void get(In in, std::variant<T...>& value) const {
    const auto parts = tagged(in);
    std::uint64_t index = 0;
    if (!((index++ == parts.first && (get(parts.second, value.template emplace<T>()), true)) ||
          ...)) {
      throw msgpack::type_error{};
    }
  }
  template <class T>
  void get(In in, std::vector<T>& list) const {
    list.reserve(items(in).size());
    for (In item : items(in)) get(item, list.emplace_back());
  }
  static void get(In in, std::set<std::string>& names) { in.convert(names); }
  template <PackedRecord T>
  void get(In in, T& record) const {
    const auto given = items(in);
    std::size_t next = 0;
    const auto get_one = [&](auto& field) {
      if (next < given.size()) get(given[next++], field);
    };
    std::apply([&](auto&... field) { (get_one(field), ...); }, fields(record));
  }

  const std::vector<ObjectPtr>& objects_;
};

}  // namespace sakia::impl
