#include "buckets/journal/postgres/conditional_changes.hpp"

#include "buckets/journal/postgres/row_format.hpp"

#include <set>
#include <sstream>
#include <utility>

namespace sakia::impl::postgres {
namespace {

constexpr const char* claim_rows =
    "SELECT sakia.claim_rows($1::int8, $2::bytea[], $3::bytea[], $4::bytea[])";
constexpr const char* release_rows =
    "SELECT sakia.release_rows($1::int8, $2::bytea[], $3::bytea[])";

}  // namespace

bool ConditionalChanges::claim(std::string_view key, std::string_view former,
                               std::string_view value) {
  const auto held = claims_.emplace(key, Claim{std::string{former}, std::string{value}}).first;
  return held->second.value == value;
}

void ConditionalChanges::release(std::string_view key, std::string_view value) {
  releases_.emplace(key, value);
}

void ConditionalChanges::add_query(std::vector<Query>& queries, std::uint64_t store) const {
  using enum Array::Of;
  if (claims_.empty() && releases_.empty()) return;
  if (!claims_.empty() && !releases_.empty()) {
    throw UsageError{"a batch cannot both claim and release keys"};
  }
  Array keys{bytea}, formers{bytea}, values{bytea};
  for (const auto& [key, claim] : claims_) {
    keys.add(row_key(DurableStore::Space::records, key));
    formers.add(claim.former);
    values.add(claim.value);
  }
  for (const auto& [key, value] : releases_) {
    keys.add(row_key(DurableStore::Space::records, key));
    values.add(value);
  }
  if (claims_.empty()) {
    queries.emplace_back(release_rows, store, std::move(keys), std::move(values));
  } else {
    queries.emplace_back(claim_rows, store, std::move(keys), std::move(formers), std::move(values));
  }
}

KeysTaken::Claims ConditionalChanges::failed_claims(std::string_view positions) const {
  std::set<std::size_t> named;
  std::istringstream list{std::string{positions}};
  for (std::size_t position = 0; list >> position;) named.insert(position);
  KeysTaken::Claims failed;
  std::size_t position = 0;
  for (const auto& [key, claim] : claims_) {
    if (named.contains(++position)) failed.emplace(key, claim.value);
  }
  if (failed.empty()) throw Error{"PostgreSQL has refused a key, and has not said which"};
  return failed;
}

}  // namespace sakia::impl::postgres
