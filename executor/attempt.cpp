#include "executor/attempt.hpp"

#include <sakia/object.hpp>
#include "core/clock.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"
#include "core/units.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

using detail::from_abi;
using detail::to_abi;

constexpr std::size_t ending_at = sizeof(wire::FrameSize) + sizeof(wire::Record);
constexpr std::size_t calls_at = ending_at + sizeof(wire::Ending);

// A handle is the owner, the generation and the index, from the top down.
constexpr int owner_shift = 62;
constexpr int generation_shift = 32;
constexpr std::uint32_t generation_mask = (1U << (owner_shift - generation_shift)) - 1;

std::string_view checked_key(std::string_view key) {
  if (key.size() <= limits::key_size) return key;
  throw Error{"a key or group of " + std::to_string(key.size()) + " bytes passes the limit of " +
              format_size(limits::key_size)};
}

sakia_object object_of_row(layout::Found row) {
  return {detail::to_abi(row.key), detail::to_abi(""), detail::to_abi(row.value),
          SAKIA_NO_EVENT_TIME, 0};
}

/// Throws `Error` unless a function may call that entry of that app, which is empty for its own.
void check_callee(const Setup& setup, std::string_view app, std::string_view entry) {
  if (!app.empty()) {
    if (std::ranges::count(setup.calls, app) == 0) {
      throw Error{"it called the app " + quote(app) + ", which is not named in its app's `calls`" +
                  suggest(app, setup.calls)};
    }
    if (!entry.empty() && entry.size() <= limits::name_size) return;
    throw Error{"it called the app " + quote(app) + " with no valid name of a function"};
  }
  if (std::ranges::find(setup.functions, entry, &FunctionSetup::name) != setup.functions.end()) {
    return;
  }
  std::vector<std::string> names(setup.functions.size());
  std::ranges::transform(setup.functions, names.begin(), &FunctionSetup::name);
  throw Error{"it called the unknown function " + quote(entry) + suggest(entry, names)};
}

void check_advance(const BucketSetup& bucket, const sakia_object& object) {
  if (object.bytes.size > 0) throw Error{"the key " + quote(SAKIA_ADVANCE_KEY) + " is reserved"};
  const auto refuse = [&](const char* reason) {
    throw Error{"it called advance() on the bucket " + quote(bucket.name) + reason};
  };
  if (!bucket.has_watermark)
    refuse(", which has no by_time or by_session trigger with event_time = true");
  if (object.event_time == SAKIA_NO_EVENT_TIME) refuse(" with no time");
}

}  // namespace

Attempt::Attempt(const Surroundings& surroundings, bool is_mapped)
    : setup_{surroundings.setup},
      node_{surroundings.node},
      segments_{surroundings.segments},
      admission_{surroundings.admission},
      last_generation_{surroundings.buffers.generation},
      buffers_{node_, segments_, surroundings.buffers, setup_} {
  if (is_mapped) scratches_ = {Scratch{setup_.scratch_folder}, Scratch{setup_.scratch_folder}};
}

void Attempt::start(const wire::Invoke& invoke, std::size_t unread_size) {
  invoke_ = invoke;
  unread_size_ = unread_size;
  started_ = uptime();
  is_cancelled_.store(false, std::memory_order_relaxed);
  is_suspended_ = false;
  inbox_->clear();
  request_id_.clear();
  reset();
}

void Attempt::suspend() {
  node_.tell(wire::Record::suspended,
             [&](std::string& out) { wire::put(out, uptime() - started_); });
  is_suspended_ = true;
}

void Attempt::prepare() {
  if (unread_size_ == 0) return;  // It follows another in place.
  wire::Reader message{node_.receive_work(std::exchange(unread_size_, 0), *inbox_)};
  params_ = message.text();
  if (const FunctionSetup& own = setup_.functions[function()]; !own.collections.empty()) {
    collections_.map(segments_.find(collections_.open(own, message), *inbox_).read_only.data());
  }
  while (message.left() > 0) inputs_.push_back(adopt(message.object()));
}

void Attempt::reset() {
  generation_ = ++last_generation_ & generation_mask;
  inputs_.clear();
  sources_.clear();
  collections_.reset();
  call_count_ = 0;
  invocation_id_.clear();
  start_record(wire::Record::commit);
}

void Attempt::start_record(wire::Record kind) {
  record_->clear();
  std::memcpy(record_->extend(calls_at) + sizeof(wire::FrameSize), &kind, sizeof kind);
}

void Attempt::publish_record(wire::Ending ending) {
  ending.started = std::exchange(started_, ending.ended);
  ending.retires = retires_;
  const auto size = static_cast<wire::FrameSize>(record_->size() - sizeof(wire::FrameSize));
  std::memcpy(record_->data(), &size, sizeof size);
  std::memcpy(record_->data() + ending_at, &ending, sizeof ending);
  node_.publish({record_->data(), record_->size()});
  node_.forget_selection();
}

bool Attempt::commit(wire::Ending ending) {
  const auto next = continuation();
  ending.continued_with = next.value_or(wire::none);
  if (!next) collections_.record(*record_);
  buffers_.finish(ending, record_);
  publish_record(ending);
  if (next) continue_with(*next);
  return next.has_value();
}

void Attempt::fail(wire::Ending ending, std::string_view cause, bool fatal) {
  ending.fatal = fatal;
  buffers_.finish(ending, nullptr);
  start_record(wire::Record::failure);
  wire::put_text(*record_, cause.substr(0, limits::cause_size));
  publish_record(ending);
}

std::optional<FunctionIndex> Attempt::continuation() const {
  if (is_suspended_ || call_count_ != 1 || invoke_.hop_budget == 0) return std::nullopt;
  if (cancelled() || node_.channel().preempted == invoke_.ticket) return std::nullopt;
  wire::Reader calls{{record_->data() + calls_at, record_->size() - calls_at}};
  const auto call = calls.get<wire::Call>();
  if (call.verb != wire::Verb::send) return std::nullopt;
  const auto next = setup_.continuation(function(), call.bucket, calls.object().key);
  return next && admission_.admits(*next) ? next : std::nullopt;
}

void Attempt::continue_with(FunctionIndex next) {
  node_.carry_on();
  std::swap(inbox_, record_);
  invoke_.function = next;
  invoke_.attempt = 1;
  ++invoke_.hop;
  --invoke_.hop_budget;
  reset();
  wire::ObjectView sent = wire::Reader{inbox_->from(calls_at + sizeof(wire::Call))}.object();
  sent.head.owner = static_cast<std::uint32_t>(last_segment_);
  inputs_.push_back(adopt(sent));
}

std::uint64_t Attempt::pack(Handle handle) const {
  return static_cast<std::uint64_t>(handle.owner) << owner_shift |
         std::uint64_t{generation_} << generation_shift | handle.index;
}

Attempt::Handle Attempt::unpack(std::uint64_t handle) const {
  if ((handle >> generation_shift & generation_mask) != generation_) return {};
  return {static_cast<Owner>(handle >> owner_shift), static_cast<std::uint32_t>(handle)};
}

sakia_object Attempt::adopt(const wire::ObjectView& object) {
  const wire::ObjectHead& head = object.head;
  sakia_object adopted{to_abi(object.key), to_abi(object.group), to_abi(object.bytes),
                       head.event_time, 0};
  Locator source;
  if (head.place != wire::Place::here) {
    source = {SegmentId{head.owner}, head.offset, head.size};
    adopted.bytes = {segments_.find(source.segment, *inbox_).read_only.data() + head.offset,
                     head.size};
    adopted.handle = pack({Owner::input, static_cast<std::uint32_t>(sources_.size())});
  }
  sources_.push_back(source);
  return adopted;
}

sakia_object Attempt::create(std::size_t size) {
  if (size > inline_size) {
    const std::uint32_t index = setup_.functions[function()].in_javascript
                                    ? buffers_.reserve(size, *inbox_)
                                    : buffers_.create(size, *inbox_);
    return {.bytes = {buffers_.data(index), size}, .handle = pack({Owner::buffer, index})};
  }
  const auto cell = buffers_.create_cell(size);
  if (!cell) {
    throw Error{"its open buffers of up to " + format_size(StagingArea::largest_buffer) +
                " pass the limit of " + format_size(limits::record_size) + " (send some first)"};
  }
  return {.bytes = {buffers_.cell_data(*cell), size}, .handle = pack({Owner::cell, *cell})};
}

std::pair<sakia_object, char*> Attempt::create_unguarded(std::size_t size) {
  if (size <= inline_size) {
    const sakia_object cell = create(size);
    return {cell, const_cast<char*>(cell.bytes.data)};
  }
  const std::uint32_t index = buffers_.reserve(size, *inbox_);
  const Buffers::Entry& buffer = *buffers_.find_open(index);
  const auto& writable = buffer.segment->writable;
  // The file costs a message to the node, and spares a large buffer its page faults.
  const bool is_mapped = writable && size <= StagingArea::largest_buffer;
  return {{.bytes = {buffers_.data(index), size}, .handle = pack({Owner::buffer, index})},
          is_mapped ? writable->data() + buffer.extent.offset : nullptr};
}

void Attempt::discard(std::uint64_t handle) {
  const auto [owner, index] = unpack(handle);
  if (owner == Owner::cell) buffers_.discard_cell(index);
  if (owner == Owner::buffer) buffers_.discard(index);
}

std::string_view Attempt::full_name(std::string_view name) {
  const std::string& scope = setup_.functions[function()].scope;
  return scope.empty() ? name : full_name_.assign(scope).append(name);
}

BucketIndex Attempt::declared(std::string_view bucket) {
  bucket = full_name(bucket);
  const auto& sends = setup_.functions[function()].sends_by_name;
  const auto found = std::partition_point(sends.begin(), sends.end(), [&](BucketIndex index) {
    return setup_.buckets[index].name < bucket;
  });
  if (found != sends.end() && setup_.buckets[*found].name == bucket) return *found;
  std::vector<std::string> names(sends.size());
  std::transform(sends.begin(), sends.end(), names.begin(),
                 [&](BucketIndex index) { return setup_.buckets[index].name; });
  throw Error{"the bucket " + quote(bucket) + " is not declared in its `sends`" +
              suggest(bucket, names)};
}

void Attempt::send(std::string_view bucket, const sakia_object& object, bool persist,
                   Duration delay) {
  const BucketIndex index = declared(bucket);
  if (from_abi(object.key) == SAKIA_ADVANCE_KEY) check_advance(setup_.buckets[index], object);
  if (delay != Duration{}) {
    if (delay < Duration{} || delay > limits::duration) {
      throw Error{"the delay of a send to " + quote(bucket) + " must be from zero to ten years"};
    }
    wire::put(*record_, wire::Call{wire::Verb::delay, index});
    wire::put(*record_, delay);
  }
  record({persist ? wire::Verb::persist : wire::Verb::send, index}, object);
}

void Attempt::reply(const sakia_object& object) { record({wire::Verb::reply}, object); }

void Attempt::call(const sakia_child& child, const sakia_object& input) {
  const auto bucket_of = [this](sakia_bytes name) {
    return name.size == 0 ? wire::none : declared(from_abi(name));
  };
  const std::string_view app = from_abi(child.app) == setup_.app ? "" : from_abi(child.app);
  const std::string entry{child.app.size == 0 ? full_name(from_abi(child.entry))
                                              : from_abi(child.entry)};
  check_callee(setup_, app, entry);
  wire::put(*record_, wire::Call{wire::Verb::call, bucket_of(child.reply_to)});
  wire::put(*record_, wire::Child{bucket_of(child.on_failure)});
  wire::put_text(*record_, app);
  wire::put_text(*record_, entry);
  record_object(input);
}

Duration Attempt::publish(const sakia_object& object) {
  if (object.bytes.size > wire::most_published_size) {
    throw Error{"it published " + std::to_string(object.bytes.size) +
                " bytes at once, which passes the limit of " +
                format_size(wire::most_published_size)};
  }
  node_.tell(wire::Record::publish,
             [&](std::string& out) { wire::put_text(out, from_abi(object.bytes)); });
  node_.carry_on();
  discard(object.handle);
  // A wait would hold up the executor's other attempts. The nodes drop what they cannot keep.
  const bool is_alone = admission_.occupancy.size() == (is_suspended_ ? 1U : 0U);
  return is_alone ? node_.pace_publishing(object.bytes.size) : Duration{};
}

void Attempt::record(wire::Call call, const sakia_object& object) {
  wire::put(*record_, call);
  record_object(object);
}

void Attempt::record_object(const sakia_object& object) {
  const std::string_view bytes = from_abi(object.bytes);
  wire::ObjectView view{.head = {.event_time = object.event_time, .size = bytes.size()},
                        .key = checked_key(from_abi(object.key)),
                        .group = checked_key(from_abi(object.group))};
  if (bytes.size() <= inline_size)
    view.bytes = bytes;
  else
    locate(bytes, unpack(object.handle), view.head);
  wire::put_object(*record_, view);
  ++call_count_;
  discard(object.handle);  // If it was a buffer, and its bytes have gone into the record.
}

void Attempt::locate(std::string_view bytes, Handle handle, wire::ObjectHead& head) {
  if (handle.owner == Owner::input) {
    last_segment_ = sources_.at(handle.index).segment;
    head.place = wire::Place::input;
    head.owner = handle.index;
    head.offset = bytes.data() - segments_.find(last_segment_, *inbox_).read_only.data();
    return;
  }
  if (handle.owner != Owner::buffer || !buffers_.can_send(handle.index)) {
    handle.index = buffers_.copy(bytes, *inbox_);
  }
  const Buffers::Entry& buffer = *buffers_.find_open(handle.index);
  last_segment_ = buffer.segment->id;
  head.place = wire::Place::buffer;
  head.owner = handle.index;
  head.offset = buffer.extent.offset;
  buffers_.send(handle.index, bytes.size());
}

void Attempt::expect(std::string_view bucket, std::size_t count, const sakia_bytes* keys,
                     const sakia_bytes* group) {
  const BucketIndex index = declared(bucket);
  if (!setup_.buckets[index].hears_expect) {
    throw Error{"it called expect() on the bucket " + quote(bucket) +
                ", which has no dynamic_join trigger"};
  }
  wire::put(*record_, wire::Call{wire::Verb::expect, index});
  wire::put(*record_, wire::Expect{count, group != nullptr ? 1U : 0U, keys != nullptr ? 1U : 0U});
  if (group != nullptr) wire::put_text(*record_, checked_key(from_abi(*group)));
  for (std::size_t i = 0; keys != nullptr && i < count; ++i) {
    wire::put_text(*record_, checked_key(from_abi(keys[i])));
  }
  ++call_count_;
}

std::optional<sakia_object> Attempt::get(std::string_view bucket, std::string_view key) {
  bucket = full_name(bucket);
  const auto& buckets = setup_.buckets;
  const auto found = std::find_if(buckets.begin(), buckets.end(),
                                  [&](const BucketSetup& b) { return b.name == bucket; });
  if (found == buckets.end()) {
    std::vector<std::string> names;
    for (const BucketSetup& other : buckets) {
      if (!other.has_triggers) names.push_back(other.name);
    }
    throw Error{"it called get() on the unknown bucket " + quote(bucket) + suggest(bucket, names)};
  }
  if (found->has_triggers) {
    throw Error{"it called get() on the bucket " + quote(bucket) +
                ", which has a trigger or a sink; only a bucket with neither keeps its objects"};
  }
  node_.tell(wire::Record::get, [&](std::string& out) {
    wire::put(out, static_cast<BucketIndex>(found - buckets.begin()));
    wire::put_text(out, checked_key(key));
  });
  return await_object();
}

std::optional<sakia_object> Attempt::load(std::string_view bucket, std::string_view key) {
  node_.tell(wire::Record::load, [&](std::string& out) {
    wire::put_text(out, checked_key(full_name(bucket)));
    wire::put_text(out, checked_key(key));
  });
  return await_object();
}

std::optional<sakia_object> Attempt::read(std::string_view collection, std::string_view key) {
  const auto found = collections_.get(collection, checked_key(key));
  if (!found) return std::nullopt;
  return object_of_row(*found);
}

std::size_t Attempt::scan(std::string_view collection, std::string_view prefix,
                          const sakia_bytes* after, std::span<sakia_object> rows) {
  KeyRange range = KeyRange::with_prefix(checked_key(prefix));
  if (after != nullptr) {
    range.from = std::max(range.from, KeyRange::after(checked_key(from_abi(*after))));
  }
  std::size_t count = 0;
  collections_.scan(collection, std::move(range), rows.size(),
                    [&](layout::Found row) { rows[count++] = object_of_row(row); });
  return count;
}

void Attempt::write(std::string_view collection, std::string_view key, const sakia_object* value,
                    std::optional<Duration> ttl) {
  if (value == nullptr) return collections_.put(collection, checked_key(key), std::nullopt);
  collections_.put(collection, checked_key(key), from_abi(value->bytes), ttl);
  discard(value->handle);
}

std::optional<sakia_object> Attempt::await_object() {
  auto answer = node_.await_answer(*inbox_);
  if (!answer) return std::nullopt;
  return adopt(answer->object());
}

std::optional<std::string_view> Attempt::param(std::string_view name) const {
  std::optional<std::string_view> last;
  for (wire::Reader params{params_}; params.left() > 0;) {
    const bool matches = params.text() == name;
    const std::string_view value = params.text();
    if (matches) last = value;
  }
  return last;
}

std::string_view Attempt::request_id() {
  if (request_id_.empty()) request_id_ = to_string(invoke_.request);
  return request_id_;
}

std::string_view Attempt::invocation_id() {
  if (invocation_id_.empty()) {
    invocation_id_.append(request_id()).append("-").append(std::to_string(invoke_.serial));
    invocation_id_.append(".").append(std::to_string(invoke_.hop));
  }
  return invocation_id_;
}

}  // namespace sakia::impl
