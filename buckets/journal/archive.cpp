#include "buckets/journal/archive.hpp"

#include "buckets/collections/stored_rows.hpp"
#include "buckets/store/mapped_input.hpp"

#include <algorithm>

namespace sakia::impl {

DurableStore& Archive::durable(const std::string& app) {
  std::unique_ptr<DurableStore>& store = stores_[open_ ? app : ""];
  if (!store) store = open_ ? open_(app) : open_sqlite_store(folder_);
  return *store;
}

void Archive::put(const Plan& plan, std::span<const Persist> persists) {
  std::vector<DurableStore::Write> writes;
  std::list<std::string> copies;
  for (const Persist& persist : persists) {
    for (const Commit::Send& send : persist.sends) {
      const ObjectRef& ref = send.object->ref();
      writes.push_back({{plan.spec.name, plan.buckets[send.bucket].name, ref.key},
                        {ref.group, ref.event_time},
                        stable_bytes(send.object->payload(), copies)});
    }
  }
  const auto has_rows = [](const Persist& persist) { return !persist.edits.empty(); };
  if (!writes.empty() || std::ranges::any_of(persists, has_rows)) {
    durable(plan.spec.name).write([&](DurableStore::Batch& batch) {
      for (const DurableStore::Write& object : writes) batch.put(object);
      for (const Persist& persist : persists) write_rows(batch, plan.spec.name, persist.edits);
    });
  }
}

ObjectPtr Archive::load(const Plan& plan, AppStore& store, std::string_view bucket,
                        std::string_view key) {
  std::optional<Lease> room;
  std::uint64_t size = 0;
  auto details =
      durable(plan.spec.name).get({plan.spec.name, bucket, key}, [&](std::uint64_t needed) {
        size = needed;
        return std::span{room.emplace(store.lease(size)).data(), size};
      });
  if (!details) return nullptr;
  return store.make_object({.key = std::string{key},
                            .group = std::move(details->group),
                            .event_time = details->event_time},
                           room ? AppStore::seal(std::move(*room), size) : Payload{});
}

}  // namespace sakia::impl
