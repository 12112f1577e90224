#include "cli/cluster/commands.hpp"
#include "cli/console.hpp"
#include "core/text.hpp"
#include "net/peer/certificates.hpp"

namespace sakia::impl {
namespace {

/// `NAME`, or `NAME=HOST,HOST`.
CertifiedNode parse_certified(std::string_view text) {
  const bool has_hosts = text.find('=') != std::string_view::npos;
  CertifiedNode node{std::string{take_until(text, '=')}};
  while (has_hosts && (node.hosts.empty() || !text.empty())) {
    node.hosts.emplace_back(take_until(text, ','));
  }
  return node;
}

}  // namespace

ExitStatus make_cluster_certificates(const Arguments& given) {
  const std::filesystem::path folder = given.required("DIR");
  std::vector<CertifiedNode> nodes;
  for (const std::string& word : given.all("NAME")) nodes.push_back(parse_certified(word));
  if (nodes.empty()) {
    throw UsageError{"name the folder and then each node, as in: sakia cluster certs certs a b c"};
  }
  make_certificates(folder, nodes);
  std::string text;
  for (const CertifiedNode& node : nodes) {
    const NodeTlsFiles files = tls_files_of(folder, node.name);
    text += node.name + " needs " + files.authority.string() + " " + files.certificate.string() +
            " " + files.key.string() + "\n";
  }
  console().print(harmless(text));
  return ExitStatus::success;
}

}  // namespace sakia::impl
