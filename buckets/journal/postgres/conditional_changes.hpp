#pragma once

#include "buckets/journal/postgres/query.hpp"
#include "buckets/journal/write_errors.hpp"

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace sakia::impl::postgres {

/// The claims or releases of one batch. Other writers change the same records, so one statement at
/// the batch's end makes them all, in the order of their keys.
class ConditionalChanges {
 public:
  /// Returns false if the batch has claimed the key for another value.
  bool claim(std::string_view key, std::string_view former, std::string_view value);
  void release(std::string_view key, std::string_view value);

  /// Throws `UsageError` if there are both kinds.
  void add_query(std::vector<Query>& queries, std::uint64_t store) const;
  /// `positions` is the detail with which the server has refused that statement.
  [[nodiscard]] KeysTaken::Claims failed_claims(std::string_view positions) const;

 private:
  struct Claim {
    std::string former;
    std::string value;
  };

  std::map<std::string, Claim> claims_;
  std::multimap<std::string, std::string> releases_;
};

}  // namespace sakia::impl::postgres
