#pragma once

#include "buckets/collections/stored_rows.hpp"
#include "cli/remote/commands.hpp"

#include <memory>
#include <span>

namespace sakia::impl::remote {

/// One app's collections, on a server or in a data folder. Its calls throw `Error`.
class RowSource {
 public:
  virtual ~RowSource() = default;

  /// As a server describes an app, with at least its name and its collections.
  virtual Json describe() = 0;
  virtual std::vector<Row> page(const std::string& collection, const RowQuery& query) = 0;
  /// Gives `take` the JSON Lines of all rows under `prefix`, as they are at one moment, in pieces.
  virtual void snapshot(const std::string& collection, const std::string& prefix,
                        const std::function<void(std::string_view)>& take) = 0;
  virtual std::string value(const std::string& collection, const std::string& key) = 0;
  /// Writes all of them or none.
  virtual void write(const std::string& collection, std::span<const Row> rows) = 0;
};

/// The one that the command names.
std::unique_ptr<RowSource> open_rows(CommandContext& command);

}  // namespace sakia::impl::remote
