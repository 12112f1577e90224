// The life of an app's versions. These calls block, and throw what `current_refusal` knows.
#pragma once

#include "server/books.hpp"

namespace sakia::impl {

/// Loads the apps of the data folder, and resumes their requests.
void recover_apps(Books& books);

/// Makes `files` the current version of an app. Deploys of one name must take turns.
AppSummary deploy_files(Books& books, const std::string& name, std::vector<ObjectPtr> files);

/// These two need `Books::admin_mutex`.
void set_controls(Books& books, ServedApp& app, Controls controls);
void remove_app(Books& books, ServedApp& app);

}  // namespace sakia::impl
