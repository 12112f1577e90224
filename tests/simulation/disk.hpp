#pragma once

#include "actors/remote/message_objects.hpp"
#include "buckets/journal/stored.hpp"
#include "buckets/workflow/checkpoint_log.hpp"
#include "tests/simulation/bank.hpp"
#include "tests/simulation/shop.hpp"

namespace sakia::impl::sim {

/// The same changes, with copies of their objects: in `store`, or else in no node.
inline Changes copy_of(const Changes& changes, AppStore* store) {
  Message copy = message::News{{}, message::CommitBatch{changes}};
  auto [objects, positions] = detach_objects(copy);
  for (ObjectPtr& object : objects) {
    Shop::text_of(*object);
    const std::string_view bytes = object->payload().bytes();
    object = store != nullptr
                 ? store->make_object(object->ref(), store->copy(bytes))
                 : std::make_shared<StoredObject>(object->ref(), Payload{bytes}, nullptr);
  }
  attach_objects(copy, objects, positions);
  return std::get<message::CommitBatch>(std::get<message::News>(copy).news).changes;
}

/// What PostgreSQL has of the app.
struct Disk {
  struct Running {
    std::uint64_t deployment = 0;
    CheckpointLog checkpoints;
  };

  void write(Changes changes, Agenda& agenda) {
    for (auto& fired : changes.fired) changes.checkpoints.push_back(fired.checkpoint);
    for (auto& checkpoint : changes.checkpoints) {
      agenda.check(!results.contains(checkpoint->request), "a request goes on after its end");
      Running& request = running[checkpoint->request];
      request.deployment = changes.deployment;
      request.checkpoints.add(checkpoint);
      agenda.check(request.checkpoints.newest() != nullptr, "a delta is lost or stored twice");
      if (checkpoint->delta) ++agenda.seen["deltas"];
    }
    for (const Ended& end : changes.ended) {
      const Outcome& outcome = end.outcome;
      agenda.check(running.erase(outcome.request) == 1, "a request has ended twice");
      std::string& result = results[outcome.request];
      for (const ObjectPtr& reply : outcome.replies) result += Shop::text_of(*reply);
      if (outcome.state == Outcome::State::cancelled) cancelled.insert(outcome.request);
      agenda.check(outcome.state != Outcome::State::failed, "a request failed: " + outcome.error);
      agenda.note(result);
      if (on_end) on_end(outcome.request, result);
    }
    for (const Edits& edits : changes.edits) {
      for (const Row& row : edits.rows) rows[edits.collection][row.key] = row;
    }
    for (auto& change : changes.streams) {
      Stream& stream = streams.triggers[change.trigger];
      if (change.image) stream = {changes.deployment, *change.image};
      stream.log.insert(stream.log.end(), change.events.begin(), change.events.end());
    }
    streams.outbox_entries.insert(changes.new_outbox_entries.begin(),
                                  changes.new_outbox_entries.end());
    for (const OutboxEntryId& id : changes.delivered_outbox_entries) {
      agenda.check(streams.outbox_entries.erase(id) == 1, "an outbox entry was delivered twice");
    }
  }

  /// The plans of the versions that it drops go too.
  void store(const StoredApp& changed) {
    for (const StoredVersion& old : std::exchange(record, changed).versions) {
      if (std::ranges::count(record.versions, old.number, &StoredVersion::number) > 0) continue;
      versions.erase(old.number);
    }
  }

  /// How many versions stay loaded when all work is done.
  [[nodiscard]] std::size_t roles() const {
    return 1 + (record.rollout.candidate != 0 ? 1 : 0) + (record.rollout.previous != 0 ? 1 : 0);
  }

  std::uint64_t epoch = 0;  ///< Of the last writer to open it.
  Time away_until;
  std::map<std::uint64_t, std::shared_ptr<const Plan>> versions;
  StoredApp record;
  std::set<std::uint64_t> faulty;  ///< Versions that `Server::deploy` has been told are.
  std::set<RequestId> keys;        ///< Each request's idempotency key is its ID.
  std::map<RequestId, Running> running;
  std::map<RequestId, std::string> results;
  std::set<RequestId> cancelled;
  Streams streams;
  StoredRows rows;
  std::function<void(RequestId, const std::string& result)> on_end;
};

}  // namespace sakia::impl::sim
