// A folder of certificates: ca.pem and ca.key, and NAME.pem and NAME.key for each node. A node
// needs ca.pem and its own two; ca.key serves only to add nodes.
#pragma once

#include "net/peer/security.hpp"

#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace sakia::impl {

struct CertifiedNode {
  std::string name;
  /// Host names and IP addresses, for other programs that check them. Nodes do not.
  std::vector<std::string> hosts{};
};

/// Makes a certificate for each node, and first the folder and a CA if they are not there. Keys
/// are P-256, with mode 0600. A CA lasts ten years, and a certificate as long as its CA. It never
/// overwrites a file, and adds none if it fails. Throws `UsageError` or `Error`.
void make_certificates(const std::filesystem::path& folder, std::span<const CertifiedNode> nodes);

NodeTlsFiles tls_files_of(const std::filesystem::path& folder, const std::string& node);

}  // namespace sakia::impl
