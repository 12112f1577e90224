// What `sakia cluster migrate` and `sakia restore` note of a cluster as a whole. They are the only
// writers of this store, which lies beside the apps' under a name that no app can have.
#pragma once

#include <string_view>

namespace sakia::impl::cluster_records {

inline constexpr const char* store = "";

/// Versions are numbered on from their claim's epoch, shifted by so many bits. So no two in a
/// cluster have the same number.
inline constexpr int bits_for_deploys = 24;
/// A record with a number, which nodes add to etcd's revision of a claim to get its epoch. That
/// keeps epochs and the numbers of versions above those of a backup, however new the etcd is.
inline constexpr std::string_view epoch_base = "b";
/// An empty record, once one of the two commands has written everything.
inline constexpr std::string_view filled = "f";
/// An app's name follows. Each record is the epoch with which its store was migrated.
inline constexpr std::string_view migrated_epochs = "m";
/// The pieces of `RestoredRequests`.
inline constexpr std::string_view restored_requests = "r";

/// In etcd, after `CLUSTER/`, if there are such pieces. Only then does a node that is just a
/// gateway need PostgreSQL to join.
inline constexpr const char* restored_requests_sign = "restored-requests";

}  // namespace sakia::impl::cluster_records
