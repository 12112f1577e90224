#include "actors/requests/child_outbox.hpp"

#include "buckets/journal/keys.hpp"
#include "core/log.hpp"

#include <memory>
#include <set>
#include <string>
#include <utility>

namespace sakia::impl {
namespace {

/// The row stays, so each start tries it again.
void skip_unreadable_call(RequestId parent, const Error& error) {
  if (const auto* outage = dynamic_cast<const Outage*>(&error)) throw *outage;
  log(LogLevel::error,
      std::string{"its stored call cannot be read, so that child request does not start: "} +
          error.what(),
      {{}, parent});
}

}  // namespace

void ChildOutbox::add(JournalEntry& entry, std::vector<DetachedCall> calls) {
  for (DetachedCall& one : calls) {
    one.caller = entry.app->name;
    if (one.call.app.empty()) one.call.app = one.caller;
    one.call.retries = 0;  // Only a retry of the parent retries a child that has failed.
    entry.new_calls.push_back(std::move(one));
  }
}

void ChildOutbox::write(const AppStoragePtr& storage, JournalEntry entry) {
  if (!entry.new_calls.empty()) {
    // Also after an error, since a call that is not stored is still better made than not.
    auto start_all =
        context_.strand.on_loop([this, weak = std::weak_ptr{storage}, calls = entry.new_calls] {
          if (const AppStoragePtr alive = weak.lock()) start(alive, calls);
        });
    entry.done = [start_all = std::move(start_all),
                  done = std::move(entry.done)](const std::string& error) mutable {
      start_all();
      if (done) done(error);
    };
  }
  storage->journal.add(std::move(entry));
}

void ChildOutbox::start(const AppStoragePtr& storage, const std::vector<DetachedCall>& calls) {
  for (const DetachedCall& call : calls) {
    const ServedAppPtr app = apps_.find(call.caller);
    auto permit = app ? std::make_shared<Permit>(app->unstarted_children) : nullptr;
    children_.start_stored(storage, call,
                           [weak = std::weak_ptr{storage}, key = keys::detached_call(call),
                            permit = std::move(permit)] {
                             const AppStoragePtr alive = weak.lock();
                             if (!alive) return;
                             // If this fails, the next start makes the call again, and finds its
                             // child.
                             JournalEntry entry = alive->bare_entry();
                             entry.settled_call = key;
                             alive->journal.add(std::move(entry));
                           });
  }
}

std::vector<DetachedCall> ChildOutbox::read(AppStorage& storage,
                                            std::optional<PartitionId> only) const {
  return storage.reader.detached_calls(*context_.scratch, skip_unreadable_call, only);
}

Async<> ChildOutbox::resume(const AppStoragePtr& storage, ThreadPool& pool) {
  const std::set<PartitionId> others = storage->others;
  const auto is_of_follower = [&](const DetachedCall& call) {
    if (!others.contains(partition_of(call.parent.request))) return false;
    const auto parent = storage->reader.head(call.parent.request);
    return !parent || parent->summary.retries == 0;  // Only the home retries.
  };
  std::vector<DetachedCall> calls;
  co_await context_.strand.run(pool, [&] {
    calls = read(*storage);
    std::erase_if(calls, is_of_follower);
  });
  start(storage, calls);
}

}  // namespace sakia::impl
