#include "actors/requests/admitted_input.hpp"

#include "actors/apps/sha256.hpp"
#include "buckets/store/store.hpp"
#include "core/units.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>

namespace sakia::impl {
namespace {

/// The first room for an object.
constexpr std::uint64_t first_capacity = 64 * limits::kib;
/// A size that is only announced takes at most so many times the room of what has arrived.
constexpr std::uint64_t announced_growth = 16;
/// Spilled pages leave this process's memory in steps of this size.
constexpr std::uint64_t spill_step = 8 * limits::mib;

void forget(const Lease& lease, std::uint64_t from, std::uint64_t size) {
  if (lease.segment()->kind() != SegmentKind::spill) return;
  lease.segment()->mapping().forget(lease.extent().offset + from, size);
}

std::uint64_t largest_in(const AppStore& store) {
  return std::max(store.budget().memory->limit, store.budget().spill->limit);
}

}  // namespace

struct AdmittedInput::State : Terms {
  explicit State(Terms terms) : Terms{std::move(terms)} {}

  /// Throws `Refused` if `bytes` more would make the body too large.
  void check_size(std::uint64_t bytes) const;
  /// Gives the current object room of `preferred` bytes, or as near to that as there is, and moves
  /// what has been written if it must. Throws `Refused` if there is none for `least`.
  void reserve(std::uint64_t least, std::uint64_t preferred);
  void start_digest();

  std::optional<Sha256> digest;  ///< If it has an idempotency key.
  std::vector<ObjectPtr> objects;
  std::uint64_t taken = 0;     ///< By their payloads.
  std::uint64_t overhead = 0;  ///< By their labels, and the parameters.

  // The current object.
  ObjectRef labels;
  std::optional<std::uint64_t> size;
  std::uint64_t filled = 0;
  std::optional<Lease> lease;
  std::array<char, inline_size> few_bytes;  ///< Until it needs a lease.
};

void AdmittedInput::State::start_digest() {
  if (options.idempotency_key.size() > limits::idempotency_key_size) {
    refuse({Refusal::Kind::invalid,
            "an idempotency key may have at most " + format_size(limits::idempotency_key_size)});
  }
  digest.emplace();
  digest->add_field(options.bucket.value_or(""));
  digest->add_field(options.entry);
  std::map<std::string_view, std::string_view> params;
  for (const auto& [name, value] : options.params) params[name] = value;
  digest->add_field(std::to_string(params.size()));
  for (const auto& [name, value] : params) {
    digest->add_field(name);
    digest->add_field(value);
  }
}

void AdmittedInput::State::check_size(std::uint64_t bytes) const {
  if (bytes > *most_bytes - taken) {
    throw Refused{Refusal::Kind::too_large,
                  "the body passes the limit of " + format_size(*most_bytes)};
  }
}

void AdmittedInput::State::reserve(std::uint64_t least, std::uint64_t preferred) {
  std::optional<Lease> larger;
  for (std::uint64_t size = preferred; !larger; size = least + (size - least) / 2) {
    try {
      if (lease && lease->grow_to(size)) return;  // Moving it would hold up the node.
      larger = store->lease(size);
    } catch (const Error& error) {
      if (size > least) continue;
      throw Refused{
          least > largest_in(*store) ? Refusal::Kind::too_large : Refusal::Kind::overloaded,
          error.what()};
    }
  }
  const char* old = lease ? lease->data() : few_bytes.data();
  for (std::uint64_t at = 0; at < filled; at += spill_step) {
    const std::uint64_t part = std::min(spill_step, filled - at);
    std::memcpy(larger->data() + at, old + at, part);
    forget(*larger, at, part);
    if (lease) forget(*lease, at, part);
  }
  lease = std::move(larger);
}

AdmittedInput::AdmittedInput(Terms terms) : state_{std::make_unique<State>(std::move(terms))} {
  State& state = *state_;
  const StoreBudget& budget = state.store->budget();
  if (!state.most_bytes) state.most_bytes = budget.memory->limit + budget.spill->limit;
  state.check_size(state.body_size.value_or(0));
  state.overhead = checked_size(state.options.params);
  if (!state.options.idempotency_key.empty()) state.start_digest();
}

AdmittedInput::AdmittedInput(AdmittedInput&&) noexcept = default;
AdmittedInput& AdmittedInput::operator=(AdmittedInput&&) noexcept = default;
AdmittedInput::~AdmittedInput() = default;

void AdmittedInput::begin(ObjectRef labels, std::optional<std::uint64_t> size) {
  State& state = *state_;
  if (state.objects.size() >= state.most_objects) {
    throw Refused{Refusal::Kind::too_large, "the body has more than " +
                                                std::to_string(state.most_objects) +
                                                " objects, which is the limit"};
  }
  if (state.digest) {
    state.digest->add_field(labels.key);
    state.digest->add_field(labels.group);
    const auto& time = labels.event_time;
    state.digest->add_field(time ? std::to_string(time->time_since_epoch().count()) : "");
  }
  state.labels = std::move(labels);
  state.size = size;
  state.filled = 0;
  if (!size) return;
  state.check_size(*size);
  if (*size <= inline_size) return;
  // One that cannot fit is refused now, and not once most of it has come.
  const std::uint64_t first =
      state.store->has_room(*size) ? std::min(*size, first_capacity) : *size;
  state.reserve(first, first);
}

std::span<char> AdmittedInput::room() {
  State& state = *state_;
  const auto capacity = [&] {
    const std::uint64_t reserved = state.lease ? state.lease->extent().size : inline_size;
    return std::min(reserved, state.size.value_or(reserved));
  };
  if (state.filled == capacity() && state.filled != state.size) {
    const std::uint64_t most = announced_growth * state.filled;
    const std::uint64_t rest = std::min(state.body_size.value_or(0) - state.taken, most);
    if (state.size) {
      state.reserve(std::min(*state.size, most), std::min(*state.size, most));
    } else if (state.lease && state.body_size > state.taken + state.filled) {
      state.reserve(state.filled + 1, rest);
    } else {
      state.reserve(state.filled + 1, std::max(first_capacity, 2 * state.filled));
    }
  }
  char* start = state.lease ? state.lease->data() : state.few_bytes.data();
  return {start + state.filled, capacity() - state.filled};
}

void AdmittedInput::wrote(std::size_t size) {
  State& state = *state_;
  const char* start = state.lease ? state.lease->data() : state.few_bytes.data();
  if (state.digest) state.digest->append({start + state.filled, size});
  const std::uint64_t step_start = state.filled / spill_step * spill_step;
  state.filled += size;
  if (state.filled - step_start >= spill_step) {
    forget(*state.lease, step_start, state.filled - step_start);
  }
  if (!state.size) state.check_size(state.filled);
}

void AdmittedInput::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const std::span<char> place = room();
    if (place.empty())
      throw Refused{Refusal::Kind::invalid, "an object is longer than it was said to be"};
    const std::size_t size = bytes.copy(place.data(), place.size());
    wrote(size);
    bytes.remove_prefix(size);
  }
}

std::string_view AdmittedInput::end() {
  State& state = *state_;
  if (state.size && state.filled != *state.size) {
    throw Refused{Refusal::Kind::invalid, "an object is shorter than it was said to be"};
  }
  if (state.digest) state.digest->end_field();
  Payload payload = state.lease ? AppStore::seal(*std::exchange(state.lease, {}), state.filled)
                                : Payload{{state.few_bytes.data(), state.filled}};
  state.taken += state.filled;
  // Keys and groups take memory too. The first object's are counted with the request.
  if (!state.objects.empty()) {
    state.overhead += sizeof(StoredObject) + state.labels.key.size() + state.labels.group.size();
  }
  try {
    state.objects.push_back(state.store->make_object(std::move(state.labels), std::move(payload)));
  } catch (const UsageError& error) {
    throw Refused{Refusal::Kind::invalid, error.what()};
  } catch (const Error& error) {
    throw Refused{Refusal::Kind::overloaded, error.what()};
  }
  return state.objects.back()->payload().bytes();
}

ObjectPtr AdmittedInput::last() const { return state_->objects.back(); }

std::uint64_t AdmittedInput::capacity(bool is_one_object) const {
  const std::uint64_t most = *state_->most_bytes;
  return is_one_object ? std::min(most, largest_in(*state_->store)) : most;
}

std::string_view AdmittedInput::add(ObjectRef labels, std::string_view bytes) {
  begin(std::move(labels), bytes.size());
  append(bytes);
  return end();
}

void AdmittedInput::share(const ObjectPtr& object) {
  State& state = *state_;
  try {
    const ObjectRef& ref = object->ref();
    state.objects.push_back(state.store->make_object({.key = ref.key, .group = ref.group},
                                                     state.store->join({&object, 1})->payload()));
  } catch (const Error& error) {
    throw Refused{Refusal::Kind::overloaded, error.what()};
  }
  state.taken += object->payload().size();
}

AdmittedInput::Terms& AdmittedInput::terms() { return *state_; }

std::optional<Refusal> AdmittedInput::charge() {
  State& state = *state_;
  if (state.taken > 0 && state.permit.bytes_of_others() >= state.most_bytes_of_others) {
    return at_limit("the inputs of the app's active requests take " +
                    format_size(state.most_bytes_of_others));
  }
  state.permit.grow_to(state.taken + state.overhead);
  return std::nullopt;
}

const std::vector<ObjectPtr>& AdmittedInput::objects() const { return state_->objects; }

std::vector<ObjectPtr> AdmittedInput::take_objects() { return std::exchange(state_->objects, {}); }

std::string AdmittedInput::take_digest() { return state_->digest ? state_->digest->finish() : ""; }

}  // namespace sakia::impl
