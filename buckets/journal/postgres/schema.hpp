// The schema `sakia`. docs/storage.md describes it.
#pragma once

#include "buckets/journal/postgres/connection.hpp"

#include <cstdint>
#include <string>
#include <string_view>

namespace sakia::impl::postgres {

/// The SQLSTATE with which `sakia.begin_batch` refuses.
inline constexpr std::string_view batch_refused = "SK001";
/// That of `sakia.claim_rows`. Its detail lists the positions of the taken keys, from 1.
inline constexpr std::string_view claims_refused = "SK002";

/// Makes the schema unless it is there, which several may do at once. Throws `Error` if it has a
/// later format. `server` is for messages.
void ensure_schema(Connection& connection, const std::string& server);

/// The number under which rows are kept for something in a cluster. It is a hash, so a reader need
/// not look it up, and a server that has lost writes cannot give it to another app.
std::uint64_t id_of(std::string_view cluster, std::string_view name, std::uint64_t number);

}  // namespace sakia::impl::postgres
