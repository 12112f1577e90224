// The rows of collections in the durable store. These calls block, and throw `Error`.
#pragma once

#include "buckets/durable_store.hpp"
#include "buckets/row.hpp"
#include "core/fd.hpp"

#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string_view>

namespace sakia::impl {

/// An erased row of an eventual collection stays, since an older write may still come. One with no
/// stamp removes it for good.
void write_rows(DurableStore::Batch& batch, std::string_view app, std::span<const Edits> edits);
void erase_collections(DurableStore::Batch& batch, std::string_view app);

/// All of an app's, erased and expired ones too. `visit` must not call the store.
void read_rows(DurableStore& store, std::string_view app,
               const std::function<void(const std::string& collection, const Row&)>& visit);

/// None if it is absent, erased, or has expired by `now`.
std::optional<Row> read_row(DurableStore& store, std::string_view app, std::string_view collection,
                            std::string_view key, Time now);

/// For messages.
std::string no_such_key(std::string_view collection, std::string_view key);

struct RowQuery {
  std::string prefix;
  std::optional<std::string> after;  ///< The last key of the page before.
  std::size_t limit = 1000;
};

/// In the order of their keys, with no erased or expired ones, until `visit` returns false. It
/// ignores the query's limit. In SQLite, the rows are those of one moment.
void scan_rows(DurableStore& store, std::string_view app, std::string_view collection,
               const RowQuery& query, Time now, const std::function<bool(Row)>& visit);

/// The first of those. A page of large rows ends before its limit, so
/// only an empty one is the last.
std::vector<Row> read_page(DurableStore& store, std::string_view app, std::string_view collection,
                           const RowQuery& query, Time now);

/// A process keeps an app's collections in memory, so only one at a time may have them open. This
/// waits its turn, which lasts as long as the result.
Fd lock_collections(const std::filesystem::path& data_folder, const std::string& app);

}  // namespace sakia::impl
