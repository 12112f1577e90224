#include "buckets/journal/copy/content_sink.hpp"

#include <sakia/error.hpp>
#include "core/text.hpp"

#include <span>

namespace sakia::impl {

void copy_values(DurableStore& from, const DurableStore::Range& range, ContentSink& to) {
  for (const auto space : {DurableStore::Space::records, DurableStore::Space::pieces}) {
    from.scan(space, range, DurableStore::Order::rising,
              [&](std::string_view key, std::string_view value) {
                to.put(space, key, value);
                return true;
              });
  }
}

void copy_object(DurableStore& from, const DurableStore::Name& name, Spool& spool,
                 ContentSink& to) {
  std::span<char> bytes;
  const auto details = from.get(name, [&](std::uint64_t size) { return bytes = spool.room(size); });
  if (!details) throw Error{"the object " + quote(name.key) + " has gone while it was copied"};
  to.put({name, *details, {bytes.data(), bytes.size()}});
}

void copy_objects(PostgresStore& from, Spool& spool, ContentSink& to) {
  from.list_objects([&](const DurableStore::Name& name) { copy_object(from, name, spool, to); });
}

}  // namespace sakia::impl
