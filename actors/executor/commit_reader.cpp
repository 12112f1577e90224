#include "actors/executor/commit_reader.hpp"

#include "core/limits.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

void require(bool condition, const char* otherwise) {
  if (!condition) throw ProtocolError{otherwise};
}

ObjectRef make_ref(const wire::ObjectView& object) {
  require(std::max(object.key.size(), object.group.size()) <= limits::key_size,
          "a key is too long");
  ObjectRef ref{.key = std::string{object.key}, .group = std::string{object.group}};
  if (object.head.event_time != SAKIA_NO_EVENT_TIME) {
    ref.event_time = Time{Duration{object.head.event_time}};
  }
  return ref;
}

std::shared_ptr<const Expectation> read_expectation(wire::Reader& rest) {
  const auto head = rest.get<wire::Expect>();
  auto expectation = std::make_shared<Expectation>(Expectation{.count = head.count});
  if (head.has_group != 0) expectation->group = rest.text();
  for (std::uint64_t i = 0; head.has_keys != 0 && i < head.count; ++i) {
    expectation->keys.emplace_back(rest.text());
  }
  return expectation;
}

void read_collection_use(wire::Call call, wire::Reader& rest, ReadWriteSet& read_write_set) {
  std::string key{rest.text()};
  if (call.verb == wire::Verb::scan) {
    KeyRange range{std::move(key), std::string{rest.text()}};
    // A range can begin or end just after the longest key.
    require(std::max(range.from.size(), range.to.size()) <= limits::key_size + 1,
            "a key is too long");
    return read_write_set.scans.push_back({std::move(range)});
  }
  require(key.size() <= limits::key_size, "a key is too long");
  if (call.verb == wire::Verb::read) return read_write_set.reads.push_back({std::move(key)});
  ReadWriteSet::Write& write =
      read_write_set.writes.emplace_back(ReadWriteSet::Write{call.bucket, {std::move(key)}});
  if (call.verb == wire::Verb::erase) return;
  write.row.value = std::make_shared<const std::string>(rest.text());
  require(write.row.value->size() <= limits::value_size, "a value is too large");
  const auto ttl = rest.get<Duration>();
  require(ttl >= Duration{} && ttl <= limits::duration, "a ttl is out of range");
  if (ttl != Duration{}) write.ttl = ttl;
}

}  // namespace

wire::Granted CommitReader::grant(Leases& leases, wire::LeaseRequest wanted) {
  Lease made = store_.lease(wanted.size, std::min(wanted.preferred, setup_.slab_size));
  last_lease_ = std::max<wire::LeaseId>(last_lease_ + 1, 1);
  const wire::Granted granted{last_lease_, made.segment()->id(), made.extent()};
  leases.insert_or_assign(last_lease_, std::move(made));
  return granted;
}

Lease& CommitReader::lease(Leases& leases, std::uint64_t id) {
  Leases& holder = slab_.contains(id) ? slab_ : leases;
  const auto found = holder.find(id);
  require(found != holder.end(), "a record names a lease that it does not have");
  return found->second;
}

void CommitReader::release(Leases& leases, const wire::Release& release) {
  Lease& shrinking = lease(leases, release.lease);
  require(shrinking.covers({release.from, 0}), "a release lies outside its lease");
  shrinking.release_from(release.from);
  if (shrinking.extent().size == 0 && leases.erase(release.lease) == 0) slab_.clear();
}

const Segment* CommitReader::leased_segment(const Leases& leases, SegmentId id) const {
  for (const Leases* holder : {&leases, &slab_}) {
    for (const auto& [lease_id, held] : *holder) {
      if (held.segment()->id() == id) return held.segment().get();
    }
  }
  return nullptr;
}

void CommitReader::end_leases(Leases& leases, const wire::Ending& ending) {
  if (ending.retires != 0) {
    retired_.merge(leases);
    retired_buffers_.insert(retired_buffers_.end(), buffers_.begin(), buffers_.end());
  } else if (ending.kept_lease != 0) {
    Lease& slab = lease(leases, ending.kept_lease);
    require(slab.covers({ending.kept_from, 0}), "what it keeps lies outside its lease");
    slab.release_before(ending.kept_from);
    if (auto newer = leases.extract(ending.kept_lease)) {
      slab_.clear();
      slab_.insert(std::move(newer));
    }
  }
  buffers_.clear();
  leases.clear();
}

void CommitReader::take_buffers(Leases& leases, const wire::Ending& ending, wire::Reader& rest) {
  wire::Reader table{rest.tail(std::uint64_t{ending.buffer_count} * sizeof(wire::BufferEntry))};
  while (table.left() > 0) {
    const auto entry = table.get<wire::BufferEntry>();
    Payload& buffer = buffers_.emplace_back();
    if (entry.size == 0) continue;
    Lease& source = lease(leases, entry.lease);
    require(source.covers({entry.offset, entry.size}), "a buffer lies outside its lease");
    buffer = {source.commit({entry.offset, entry.size}), entry.offset, entry.size};
  }
}

wire::Call CommitReader::read_call(const Scope& scope, wire::Reader& rest) const {
  const auto call = rest.get<wire::Call>();
  require(call.verb <= wire::Verb::put, "a call is of no known kind");
  if (call.verb >= wire::Verb::read) {
    const auto& uses = setup_.functions[scope.function].collections;
    const auto use = std::ranges::find(uses, call.bucket, &CollectionUse::index);
    require(use != uses.end() && (call.verb <= wire::Verb::scan ? use->is_strong : use->is_written),
            "a call names a collection that is not declared");
    return call;
  }
  require(call.verb == wire::Verb::reply || call.verb == wire::Verb::call ||
              setup_.may_send(scope.function, call.bucket),
          "a call names a bucket that is not declared");
  return call;
}

Payload CommitReader::read_payload(const Scope& scope, const wire::ObjectView& object) {
  const wire::ObjectHead& head = object.head;
  if (head.place == wire::Place::here) {
    require(head.size <= inline_size, "a payload is too large for a record");
    return Payload{object.bytes};
  }
  const Payload* owner = nullptr;
  if (head.place == wire::Place::buffer && head.owner < buffers_.size()) {
    owner = &buffers_[head.owner];
  } else if (head.place == wire::Place::input && head.owner < scope.inputs.size()) {
    owner = &scope.inputs[head.owner]->payload();
  } else if (head.place == wire::Place::input &&
             head.owner - scope.inputs.size() < scope.looked_up.size()) {
    owner = &scope.looked_up[head.owner - scope.inputs.size()]->payload();
  }
  require(owner != nullptr && owner->block(), "a payload has no owner");
  const Locator whole = owner->locator();
  require(head.offset >= whole.offset && head.size <= whole.size &&
              head.offset - whole.offset <= whole.size - head.size,
          "a payload lies outside its owner");
  return {owner->block(), head.offset, head.size};
}

ChildCall CommitReader::read_child(const Scope& scope, std::uint32_t reply_to, wire::Reader& rest) {
  const auto name_of = [&](std::uint32_t bucket) {
    if (bucket == wire::none) return std::string{};
    require(setup_.may_send(scope.function, bucket), "a call names a bucket that is not declared");
    return setup_.buckets[bucket].name;
  };
  ChildCall child;
  child.reply_to = name_of(reply_to);
  child.on_failure = name_of(rest.get<wire::Child>().on_failure);
  child.app = rest.text();
  child.entry = rest.text();
  require(child.app.empty() || std::ranges::count(setup_.calls, child.app) > 0,
          "a call names an app that is not declared");
  require(!child.entry.empty() && child.entry.size() <= limits::name_size,
          "a call names no function");
  const wire::ObjectView view = rest.object();
  child.input = store_.make_object(make_ref(view), read_payload(scope, view));
  return child;
}

Commit CommitReader::read(const Scope& scope, const wire::Ending& ending, wire::Reader rest) {
  take_buffers(scope.leases, ending, rest);
  Commit commit;
  while (rest.left() > 0) {
    wire::Call call = read_call(scope, rest);
    Duration delay{};
    if (call.verb == wire::Verb::delay) {
      delay = rest.get<Duration>();
      call = read_call(scope, rest);
      require(delay > Duration{} && delay <= limits::duration && call.verb <= wire::Verb::persist,
              "a delay is out of range, or of no send");
    }
    if (call.verb >= wire::Verb::read) {
      if (!commit.read_write_set) commit.read_write_set = std::make_shared<ReadWriteSet>();
      read_collection_use(call, rest, *commit.read_write_set);
      continue;
    }
    if (call.verb == wire::Verb::call) {
      commit.children.push_back(read_child(scope, call.bucket, rest));
      continue;
    }
    if (call.verb == wire::Verb::expect) {
      commit.calls.emplace_back(Commit::Expect{call.bucket, read_expectation(rest)});
      continue;
    }
    const wire::ObjectView view = rest.object();
    auto object = store_.make_object(make_ref(view), read_payload(scope, view));
    if (call.verb == wire::Verb::reply) {
      commit.calls.emplace_back(Commit::Reply{std::move(object)});
    } else {
      commit.calls.emplace_back(
          Commit::Send{call.bucket, std::move(object), call.verb == wire::Verb::persist, delay});
    }
  }
  return commit;
}

ObjectPtr CommitReader::read_hop(const Scope& scope, const wire::Ending& ending,
                                 wire::Reader rest) {
  take_buffers(scope.leases, ending, rest);
  const wire::Call call = read_call(scope, rest);
  const wire::ObjectView view = rest.object();
  require(call.verb == wire::Verb::send && rest.left() == 0 &&
              setup_.continuation(scope.function, call.bucket, view.key) == ending.continued_with,
          "it continued where it may not");
  // There is one of these for each executor at most, so it is not worth counting.
  return std::make_shared<const StoredObject>(make_ref(view), read_payload(scope, view), nullptr);
}

}  // namespace sakia::impl
