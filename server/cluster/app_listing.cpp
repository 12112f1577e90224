#include "server/cluster/app_listing.hpp"

#include "buckets/journal/keys.hpp"
#include "core/salted_name.hpp"

#include <set>

namespace sakia::impl {
namespace {

std::set<AppTag> tags_of_others(const ClusterView& view, const std::string& app) {
  std::set<AppTag> tags;
  for (const auto& [name, facts] : view.facts) {
    if (name != app) tags.insert(tag_of(salted_name(name, facts.salt)));
  }
  return tags;
}

/// For an app that etcd has forgotten.
std::uint32_t salt_of_stored_requests(const std::string& app, DurableStore& store) {
  constexpr std::uint32_t most_salts = 16;
  std::uint32_t found = 0;
  store.scan(DurableStore::Space::records, keys::under(keys::index), DurableStore::Order::falling,
             [&](std::string_view key, std::string_view) {
               const AppTag tag = tag_of(keys::IndexEntry{key}.request);
               for (std::uint32_t salt = 1; salt < most_salts; ++salt) {
                 if (tag_of(salted_name(app, salt)) == tag) found = salt;
               }
               return false;
             });
  return found;
}

}  // namespace

void list_new_app(Membership& membership, const AwaitView& await_view, const std::string& app,
                  Revision epoch, DurableStore& store) {
  std::set<AppTag> taken = tags_of_others(*membership.view(), app);
  std::uint32_t salt = salt_of_stored_requests(app, store);
  do {
    salt = free_salt(app, taken, salt);
    membership.list_app(app, epoch, {}, {.salt = salt});
    const auto view = await_view([&](const ClusterView& seen) {
      return seen.facts.contains(app) && seen.facts.at(app).salt == salt;
    });
    taken = tags_of_others(*view, app);
  } while (free_salt(app, taken, salt) != salt);
}

}  // namespace sakia::impl
