#include "executor/javascript/native/calls.hpp"

#include <sakia/detail/scan.hpp>
#include <sakia/error.hpp>
#include <sakia/object.hpp>
#include "executor/javascript/native/values.hpp"
#include "executor/javascript/native/view.hpp"

#include <algorithm>
#include <deque>
#include <map>
#include <memory>

namespace sakia::impl::javascript {
namespace {

using detail::from_abi;
using detail::to_abi;

struct OpenAttempt {
  AttemptHost* host = nullptr;  ///< Null between attempts.
  sakia_attempt attempt{};
  std::vector<sakia_object> objects;  ///< The inputs, then what was looked up or created.
  std::multimap<std::size_t, std::shared_ptr<View>> views;  ///< By their objects.
};

struct {
  std::deque<OpenAttempt> slots;
  std::size_t selected = 0;
} attempts;

OpenAttempt& current() {
  if (attempts.selected >= attempts.slots.size() ||
      attempts.slots[attempts.selected].host == nullptr) {
    throw Error{"no function is running"};
  }
  return attempts.slots[attempts.selected];
}

napi_value select_attempt(Call& call) {
  attempts.selected = call.size(0);
  return nullptr;
}

template <class Member, class... Args>
auto ask(Member sakia_calls::*which, Args... args) {
  const sakia_attempt& attempt = current().attempt;
  return (attempt.calls->*which)(attempt.host, args...);
}

/// Returns whether it found something.
bool succeed(sakia_status status) {
  if (status != SAKIA_FATAL) return status == SAKIA_OK;
  throw Error{std::string{from_abi(ask(&sakia_calls::text, SAKIA_LAST_ERROR))}};
}

const sakia_object& object_of(const Call& call) { return current().objects.at(call.size(0)); }

/// The first three arguments are an object, an offset and a size.
std::string_view range_of(const Call& call) {
  return from_abi(object_of(call).bytes).substr(call.size(1), call.size(2));
}

napi_value add_object(const Call& call, const sakia_object& object) {
  current().objects.push_back(object);
  return call.number(static_cast<double>(current().objects.size() - 1));
}

napi_value event_time(Call& call) {
  const std::int64_t time = object_of(call).event_time;
  napi_value made = nullptr;
  if (time != SAKIA_NO_EVENT_TIME) check(napi_create_bigint_int64(call.env(), time, &made));
  return made;
}

napi_value copy(Call& call) {
  const std::string_view bytes = range_of(call);
  void* data = nullptr;
  napi_value made = nullptr;
  check(napi_create_arraybuffer(call.env(), bytes.size(), &data, &made));
  std::ranges::copy(bytes, static_cast<char*>(data));
  return made;
}

template <bool IsShared>
napi_value map(Call& call) {
  using Share = std::shared_ptr<View>;
  const std::string_view bytes = range_of(call);
  auto place = current().host->open_file(bytes.data());
  if (!place) return copy(call);  // What the attempt itself has put into a collection.
  const auto view = std::make_shared<View>(std::move(*place), bytes.size(), IsShared);
  current().views.emplace(call.size(0), view);
  const auto release = [](napi_env, void*, void* share) { delete static_cast<Share*>(share); };
  napi_value made = nullptr;
  check(napi_create_external_arraybuffer(call.env(), view->data(), bytes.size(), release,
                                         new Share{view}, &made));
  return made;
}

napi_value detach(Call& call) {
  napi_detach_arraybuffer(call.env(), call[0]);  // A transfer may have done so.
  return nullptr;
}

napi_value create(Call& call) {
  sakia_object buffer{};
  succeed(ask(&sakia_calls::create, call.size(0), &buffer));
  return add_object(call, buffer);
}

napi_value unmap(Call& call) {
  const auto [first, last] = current().views.equal_range(call.size(0));
  std::for_each(first, last, [](const auto& view) { view.second->blank(); });
  current().views.erase(first, last);
  return nullptr;
}

/// The first three arguments are a range, or bytes and two zeros.
sakia_object payload_of(Call& call) {
  const bool is_stored = call.type(0) == napi_number;
  return {.bytes = to_abi(is_stored ? range_of(call) : call.bytes(0)),
          .handle = is_stored ? object_of(call).handle : 0};
}

napi_value collection_put(Call& call) {
  const sakia_object value = call.has(0) ? payload_of(call) : sakia_object{};
  const sakia_bytes name = to_abi(call.bytes(3));
  const sakia_bytes key = to_abi(call.bytes(4));
  succeed(call.has(5)
              ? ask(&sakia_calls::collection_put_for, name, key, &value, call.integer(5))
              : ask(&sakia_calls::collection_put, name, key, call.has(0) ? &value : nullptr));
  return nullptr;
}

/// The rows are the newest objects.
napi_value collection_scan(Call& call) {
  const auto after = call.has(2) ? std::optional{to_abi(call.bytes(2))} : std::nullopt;
  succeed(detail::scan(current().attempt, to_abi(call.bytes(0)), to_abi(call.bytes(1)), after,
                       call.has(3) ? call.size(3) : SIZE_MAX, current().objects));
  return nullptr;
}

napi_value send_object(Call& call) {
  sakia_object object = payload_of(call);
  object.key = to_abi(call.bytes(3));
  object.group = to_abi(call.bytes(4));
  object.event_time = call.has(5) ? call.bigint(5) : SAKIA_NO_EVENT_TIME;
  succeed(call.has(6) ? ask(&sakia_calls::send_later, to_abi(call.bytes(6)), &object,
                            static_cast<int>(call.integer(7)), call.integer(8))
                      : ask(&sakia_calls::reply, &object));
  return nullptr;
}

napi_value call_child(Call& call) {
  sakia_object input = payload_of(call);
  input.key = to_abi(call.bytes(3));
  input.group = to_abi(call.bytes(4));
  input.event_time = SAKIA_NO_EVENT_TIME;
  const sakia_child child{to_abi(call.bytes(5)), to_abi(call.bytes(6)), to_abi(call.bytes(7)),
                          to_abi(call.bytes(8))};
  succeed(ask(&sakia_calls::call, &child, &input));
  return nullptr;
}

napi_value publish(Call& call) {
  const sakia_object object = payload_of(call);
  succeed(ask(&sakia_calls::publish, &object));
  return nullptr;
}

napi_value expect(Call& call) {
  const bool is_count = call.type(1) == napi_number;
  std::vector<sakia_bytes> keys;
  if (!is_count) std::ranges::transform(call.list(1), std::back_inserter(keys), to_abi);
  const sakia_bytes group = call.has(2) ? to_abi(call.bytes(2)) : sakia_bytes{};
  succeed(ask(&sakia_calls::expect, to_abi(call.bytes(0)), is_count ? call.size(1) : keys.size(),
              keys.empty() ? nullptr : keys.data(), call.has(2) ? &group : nullptr));
  return nullptr;
}

template <auto Find>
napi_value look_up(Call& call) {
  sakia_object found{};
  const bool is_there = succeed(ask(Find, to_abi(call.bytes(0)), to_abi(call.bytes(1)), &found));
  return is_there ? add_object(call, found) : nullptr;
}

/// Gives the number of texts. They are the newest objects.
napi_value read_text(Call& call) {
  sakia_object file = object_of(call);
  file.bytes = to_abi(range_of(call));
  sakia_object list{};
  succeed(ask(&sakia_calls::read_text, &file, 0, &list));
  const auto* texts = reinterpret_cast<const sakia_object*>(list.bytes.data);
  const std::size_t count = list.bytes.size / sizeof(sakia_object);
  current().objects.insert(current().objects.end(), texts, texts + count);
  ask(&sakia_calls::discard, list.handle);
  return call.number(static_cast<double>(count));
}

napi_value param(Call& call) {
  sakia_bytes value{};
  const bool is_there = succeed(ask(&sakia_calls::param, to_abi(call.bytes(0)), &value));
  return is_there ? call.binary(from_abi(value)) : nullptr;
}

template <sakia_text Which>
napi_value name(Call& call) {
  return call.text(from_abi(ask(&sakia_calls::text, Which)));
}

}  // namespace

void define_calls(napi_env env, napi_value exports) {
  const std::initializer_list<std::pair<const char*, Function>> functions{
      {"select", select_attempt},
      {"key", [](Call& call) { return call.binary(from_abi(object_of(call).key)); }},
      {"group", [](Call& call) { return call.binary(from_abi(object_of(call).group)); }},
      {"size",
       [](Call& call) { return call.number(static_cast<double>(object_of(call).bytes.size)); }},
      {"eventTime", event_time},
      {"text", [](Call& call) { return call.text(range_of(call)); }},
      {"binary", [](Call& call) { return call.binary(range_of(call)); }},
      {"copy", copy},
      {"mapPrivate", map<false>},
      {"mapShared", map<true>},
      {"unmap", unmap},
      {"detach", detach},
      {"create", create},
      {"send", send_object},
      {"call", call_child},
      {"publish", publish},
      {"expect", expect},
      {"get", look_up<&sakia_calls::get>},
      {"load", look_up<&sakia_calls::load>},
      {"collectionGet", look_up<&sakia_calls::collection_get>},
      {"collectionPut", collection_put},
      {"collectionScan", collection_scan},
      {"readText", read_text},
      {"objectCount",
       [](Call& call) { return call.number(static_cast<double>(current().objects.size())); }},
      {"param", param},
      {"requestId", name<SAKIA_REQUEST_ID>},
      {"invocationId", name<SAKIA_INVOCATION_ID>},
      {"cancelled", [](Call& call) { return call.number(ask(&sakia_calls::cancelled)); }}};
  for (const auto& [label, function] : functions) define(env, exports, label, function);
}

void open_attempt(AttemptHost& host, const sakia_attempt& attempt) {
  attempts.selected = host.slot();
  if (attempts.slots.size() <= host.slot()) attempts.slots.resize(host.slot() + 1);
  OpenAttempt& open = attempts.slots[host.slot()];
  open.host = &host;
  open.attempt = attempt;
  open.objects.assign(attempt.inputs, attempt.inputs + attempt.input_count);
}

void explain(std::size_t slot, std::string_view cause) {
  const sakia_attempt& attempt = attempts.slots.at(slot).attempt;
  attempt.calls->explain(attempt.host, to_abi(cause));
}

void close_attempt(std::size_t slot) {
  OpenAttempt& open = attempts.slots.at(slot);
  for (const auto& [object, view] : open.views) view->blank();
  open.views.clear();
  open.objects.clear();
  open.host = nullptr;
}

}  // namespace sakia::impl::javascript
