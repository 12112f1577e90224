// The life of an app's versions. These calls block, and throw what `current_refusal` knows.
#pragma once

#include "server/books.hpp"

namespace sakia::impl {

/// Loads the apps of the data folder, and resumes their requests.
void recover_apps(Books& books);
/// The same for the app of a claim. After `Outage` it may be in the books, and is not loaded.
void take_over_app(Books& books, const AppStoragePtr& storage);

/// Makes `files` a version of an app, and gives it traffic. Deploys of one name must take turns.
AppSummary deploy_files(Books& books, const std::string& name, std::vector<ObjectPtr> files,
                        RolloutOptions options);

/// These need `Books::admin_mutex`. `new_files` are those of the record's newest version.
void store_record(const ServedApp& app, const StoredApp& record,
                  std::vector<ObjectPtr> new_files = {});
/// For an app that could not be loaded: tries again with the last version of `record`.
void start_stored(Books& books, const ServedAppPtr& app, StoredApp record);
void set_controls(Books& books, ServedApp& app, Controls controls);
/// Lets go of the versions that cannot be loaded and have no work left.
void drop_needless_versions(Books& books, ServedApp& app);
void remove_app(Books& books, ServedApp& app);

/// These two need `Books::mutex` as well, and do not block.
void unlist_app(Books& books, ServedApp& app);
void forget_versions(Books& books, ServedApp& app);

}  // namespace sakia::impl
