#include "server/journal/encoding.hpp"

#include <sakia/value.hpp>

#include <set>
#include <type_traits>
#include <unordered_map>

namespace sakia::impl {
namespace {

constexpr std::uint64_t format_version = 1;

// A struct is an array of its fields. New ones go at the end, where a reader may find none.
auto fields(RequestId& v) { return std::tie(v.origin, v.serial); }
auto fields(ObjectRef& v) { return std::tie(v.id, v.key, v.group, v.size, v.event_time); }
auto fields(BlobName& v) { return std::tie(v.number, v.size); }
auto fields(StoredPayload& v) { return std::tie(v.ref, v.blob, v.offset, v.bytes); }
auto fields(Document& v) { return std::tie(v.value, v.objects); }
auto fields(Row& v) { return std::tie(v.head, v.document, v.blob); }
auto fields(StoredVersion& v) { return std::tie(v.number, v.hash, v.deployed_at); }
auto fields(Controls& v) { return std::tie(v.is_paused, v.paused_triggers, v.deleted_triggers); }
auto fields(StoredApp& v) { return std::tie(v.number, v.name, v.versions, v.controls); }
auto fields(StoredKey& v) { return std::tie(v.request, v.digest); }
auto fields(RequestHead& v) {
  RequestSummary& s = v.summary;
  return std::tie(s.id, v.app, v.deployment, s.version, v.idempotency_key, s.kind, s.entry, s.state,
                  s.is_timed_out, s.error, s.is_durable, s.created_at, s.ended_at, s.deadline,
                  s.retries, s.is_retryable, s.result_size);
}
auto fields(AttemptRecord& v) {
  return std::tie(v.function, v.serial, v.hop, v.attempt, v.executor, v.started_at, v.ended_at,
                  v.error);
}
auto fields(Timeline& v) { return std::tie(v.attempts, v.omitted); }
auto fields(RequestBody& v) {
  return std::tie(v.params, v.timeline, v.checkpoint, v.replies, v.puts);
}
auto fields(TriggerImage& v) {
  return std::tie(v.name, v.signature, v.state, v.held, v.last_object, v.timer, v.has_finished,
                  v.is_closed);
}
auto fields(Checkpoint::Call& v) {
  return std::tie(v.function, v.inputs, v.serial, v.hop, v.trigger);
}
auto fields(Checkpoint::Send& v) { return std::tie(v.bucket, v.object, v.due); }
auto fields(Checkpoint& v) {
  return std::tie(v.request, v.params, v.timeout, v.deadline, v.calls, v.sends, v.kept, v.triggers,
                  v.replies, v.awaited, v.put_keys, v.last_serial, v.invocation_count,
                  v.tolerated_error, v.begun_at);
}
auto fields(StreamEvent& v) { return std::tie(v.kind, v.at, v.object); }
auto fields(StreamRow& v) {
  return std::tie(v.deployment, v.change.trigger, v.change.image, v.change.events);
}
auto fields(Parcel& v) { return std::tie(v.trigger, v.object, v.request_begun_at); }
auto fields(std::pair<std::string, std::string>& v) { return std::tie(v.first, v.second); }

template <class T>
concept Record = requires(T& value) {
  fields(value);
};
template <class T>
concept Number = std::is_integral_v<T> || std::is_enum_v<T>;

class Packer {
 public:
  Packer() { packed_.bytes.reserve(256); }

  void write(const char* data, std::size_t size) { packed_.bytes.append(data, size); }

  template <class T>
  Packed whole(const T& value) && {
    out_.pack_array(2).pack(format_version);
    put(value);
    return std::move(packed_);
  }

 private:
  template <Number T>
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
  void put(const CheckpointPtr& checkpoint) { put_if(checkpoint); }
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
  template <std::ranges::range T>
  void put(const T& list) {
    out_.pack_array(length(list));
    for (const auto& item : list) put(item);
  }
  template <Record T>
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
  explicit Unpacker(const std::vector<ObjectPtr>& objects) : objects_{objects} {}

  template <class T>
  T whole(std::string_view bytes) const {
    constexpr std::size_t zone_chunk = 2048;
    msgpack::zone zone{zone_chunk};
    detail::ValueReader reader{bytes.size(), zone};
    if (!msgpack::parse(bytes.data(), bytes.size(), reader)) throw msgpack::type_error{};
    const auto parts = items(reader.data());
    if (parts.size() != 2) throw msgpack::type_error{};
    if (const auto found = parts[0].as<std::uint64_t>(); found != format_version) {
      throw Error{"a stored record has the format " + std::to_string(found) +
                  ", which needs a newer Sakia"};
    }
    T value;
    get(parts[1], value);
    return value;
  }

 private:
  using In = const msgpack::object&;

  static std::span<const msgpack::object> items(In in) {
    if (in.type != msgpack::type::ARRAY) throw msgpack::type_error{};
    return {in.via.array.ptr, in.via.array.size};
  }

  template <Number T>
  void get(In in, T& value) const {
    value = static_cast<T>(in.as<std::conditional_t<std::is_enum_v<T>, std::uint64_t, T>>());
  }
  static void get(In in, Duration& duration) { duration = Duration{in.as<Duration::rep>()}; }
  static void get(In in, Time& time) { time = Time{Duration{in.as<Duration::rep>()}}; }
  static void get(In in, std::string& bytes) { in.convert(bytes); }
  void get(In in, CheckpointPtr& checkpoint) const {
    if (in.is_nil()) return;
    auto made = std::make_shared<Checkpoint>();
    get(in, *made);
    checkpoint = std::move(made);
  }
  template <class T>
  void get(In in, std::optional<T>& value) const {
    if (!in.is_nil()) get(in, value.emplace());
  }
  void get(In in, ObjectPtr& object) const {
    if (!in.is_nil() && !objects_.empty()) object = objects_.at(in.as<std::uint64_t>());
  }
  template <class T>
  void get(In in, std::vector<T>& list) const {
    list.reserve(items(in).size());
    for (In item : items(in)) get(item, list.emplace_back());
  }
  static void get(In in, std::set<std::string>& names) { in.convert(names); }
  template <Record T>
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

}  // namespace

template <class T>
Packed pack(const T& value) {
  return Packer{}.whole(value);
}

template <class T>
T unpack(std::string_view bytes, const std::vector<ObjectPtr>& objects) {
  try {
    return Unpacker{objects}.whole<T>(bytes);
  } catch (const std::bad_cast&) {
  } catch (const std::out_of_range&) {
  } catch (const msgpack::unpack_error&) {
  }
  throw Error{"a stored record is damaged; restore the data folder, or delete the app"};
}

#define SAKIA_STORED(T)           \
  template Packed pack(const T&); \
  template T unpack(std::string_view, const std::vector<ObjectPtr>&)

SAKIA_STORED(RequestBody);
SAKIA_STORED(StreamRow);
SAKIA_STORED(Parcel);
SAKIA_STORED(StoredApp);
SAKIA_STORED(StoredKey);
SAKIA_STORED(RequestHead);
SAKIA_STORED(AttemptRecord);
SAKIA_STORED(Document);
SAKIA_STORED(Row);

}  // namespace sakia::impl
