// How traffic moves between an app's loaded versions. docs/rollouts.md has the rules.
#pragma once

#include "server/books.hpp"

namespace sakia::impl {

// These change a record that lists the version. Its last is then still the current one.

/// Makes it the candidate, or with 100 percent the current version. It needs `Books::mutex`.
void give_traffic(StoredApp& record, std::uint64_t number, const RolloutOptions& options,
                  const ServedApp& app, Time now);

/// Tells the node of the stored record's controls. It needs `Books::mutex`.
void apply_controls(Books& books, const ServedApp& app);
/// Makes a stored record true in the books and the node. `held` has a holding pointer to each
/// version that gets a role and had none. It needs `Books::admin_mutex` and `Books::mutex`.
void adopt_record(Books& books, const ServedAppPtr& app, StoredApp record,
                  std::vector<VersionPtr> held = {}, Streams streams = {});

// These block, need `Books::admin_mutex`, and throw what `current_refusal` knows.

void promote(Books& books, const ServedAppPtr& app, const RolloutOptions& options);
/// Drops the candidate, or else goes back to the previous version. `reason` is empty for a user's.
void roll_back(Books& books, const ServedAppPtr& app, std::string reason);

// These do not block.

/// Rolls back, if that version is still the newest.
void roll_back_soon(Books& books, ServedAppPtr app, std::uint64_t number, std::string reason);
/// Once the previous version has no request, has it fire what only its triggers can. It needs
/// `Books::mutex`.
void settle_previous(Books& books, ServedAppPtr app);

}  // namespace sakia::impl
