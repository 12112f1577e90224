#pragma once

#include "actors/apps/app_table.hpp"
#include "actors/requests/admitted_input.hpp"
#include "buckets/collections/stored_rows.hpp"

#include <memory>
#include <string>

namespace sakia::impl {

struct RowSnapshot;

/// Reads, exports and imports the rows of apps' collections. `Service` documents the calls. A `lag`
/// is its `clock_lag`, since lines have the system clock's times.
class CollectionRows {
 public:
  CollectionRows(const ServiceContext& context, const AppTable& apps)
      : context_{context}, apps_{apps} {}

  Async<std::string> list(std::string app, std::string collection, RowQuery query, Duration lag);
  Async<std::string> get(std::string app, std::string collection, std::string key);
  Async<std::shared_ptr<RowSnapshot>> snapshot(std::string app, std::string collection,
                                               std::string prefix);
  [[nodiscard]] Answer<AdmittedInput> admit_import(std::string_view app,
                                                   std::string_view collection) const;
  void import(std::string_view collection, AdmittedInput lines, Duration lag, Reply<Done> reply);

 private:
  struct Found {
    VersionPtr version;  ///< The pin of the current one.
    CollectionIndex index = 0;
    std::vector<Row> rows{};  ///< Of an import.
  };

  /// Throws `Refused`.
  [[nodiscard]] Found find(std::string_view app, std::string_view collection) const;
  Async<Found> parse_import(std::string collection, AdmittedInput lines, Duration lag);

  const ServiceContext& context_;
  const AppTable& apps_;
};

}  // namespace sakia::impl
