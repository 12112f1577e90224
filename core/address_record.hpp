// Where a data folder's running server listens. Clients send the folder's token nowhere else.
// sdk/python/sakia/_address_record.py reads it too, and docs/storage.md has its format.
#pragma once

#include "core/fd.hpp"

#include <filesystem>
#include <string>
#include <vector>

namespace sakia::impl {

struct RecordedAddress {
  std::string scheme;
  std::string host;  ///< In numbers; IPv6 in brackets.
  std::string port;
};

/// The record counts for as long as the descriptor is open, so not after a crash. Throws `Error`.
[[nodiscard]] Fd record_address(const std::filesystem::path& data_folder, const std::string& scheme,
                                int listening_socket);

/// Those of the folder's server, or of the nodes of its `sakia cluster up`, that run now.
std::vector<RecordedAddress> recorded_addresses(const std::filesystem::path& data_folder);
/// Only those of the nodes.
std::vector<RecordedAddress> recorded_nodes(const std::filesystem::path& data_folder);

}  // namespace sakia::impl
