// Which version of an app gets a request, and what its requests say of it. All of these need
// `Books::mutex`, and none blocks.
#pragma once

#include "server/books.hpp"

namespace sakia::impl {

/// The version of a new request, by the shares. Like `ServedApp::current`, it keeps the version
/// loaded, and may be null.
const VersionPtr& pick_version(ServedApp& app);

/// What its versions that take traffic claim at the edge.
RouteClaims claims_of(const ServedApp& app);
void publish_claims(Books& books, const ServedApp& app);
/// Refuses a version whose routes clash with another app's. It takes the mutex itself.
void check_claims(Books& books, const std::string& name, const ServedVersion& version);

/// The version that an app's watch is on, and the one that it is compared with.
const VersionPtr& newest_version(const ServedApp& app);
const VersionPtr& version_before(const ServedApp& app);

/// Counts a request's end, and has its version rolled back if that fails too often.
void judge_end(Books& books, ServedVersion& version, const LiveRequest& request,
               const Outcome& outcome);
void judge_end(Books& books, ServedVersion& version, const std::string& entry, Time at,
               bool has_failed, const FailureAttribution& attribution);
/// Whether a route's own function has answered 5xx. What `on_response` answers is mostly the
/// origin's doing.
bool has_answered_5xx(const Plan& plan, const std::string& entry, const Outcome& outcome);

/// Starts or ends the watch on the newest version, as the app's record says.
void reset_watch(ServedApp& app);

}  // namespace sakia::impl
