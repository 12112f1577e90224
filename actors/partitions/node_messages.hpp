// Terms and reports as they pass between nodes.
#pragma once

#include "actors/apps/refusal.hpp"
#include "actors/partitions/messages.hpp"
#include "actors/partitions/terms_lease.hpp"

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace sakia::impl {

/// As `FollowerTerms`, for a follower that loads the versions itself.
struct NodeTerms {
  PartitionId partition{};
  TermsStamp stamp{};
  StoredApp record{};
  std::uint64_t revision = 0;
  bool is_deleted = false;
  bool takes_calls = false;
  std::vector<std::uint64_t> versions{};
  AdmittedLoad elsewhere{};
  FollowerQuestion question{};        ///< Without its `releases`.
  std::vector<RequestId> releases{};  ///< All that the follower may not have heard of.
  std::shared_ptr<const SlotTerms> slots{};
};

std::string encode(const NodeTerms& terms);
std::string encode(FollowerReport report);
/// These two throw `Error` for what is damaged or of another version.
NodeTerms decode_terms(std::string_view bytes);
FollowerReport decode_report(std::string_view bytes);

/// Carries terms to other nodes.
class TermsCarrier {
 public:
  /// Answers with the report, within a few seconds and never from within this call. A refusal of
  /// the kind `moved` means that the node does not serve the partition.
  virtual void send_terms(NodeId to, std::string terms, Reply<std::string> reply) = 0;

 protected:
  ~TermsCarrier() = default;
};

}  // namespace sakia::impl
