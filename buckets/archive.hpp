#pragma once

#include "buckets/durable_store.hpp"
#include "buckets/store.hpp"
#include "buckets/work.hpp"

#include <filesystem>
#include <memory>
#include <span>

namespace sakia::impl {

/// Moves `.persist` objects between the object store and the durable store, which it opens on its
/// first use. Its calls block, and throw `Error`.
class Archive {
 public:
  explicit Archive(std::filesystem::path data_folder) : folder_{std::move(data_folder)} {}

  /// Stores all of them, or none.
  void put(const Plan& plan, std::span<const Persist> persists);
  /// Null if there is no such object.
  ObjectPtr load(const Plan& plan, AppStore& store, std::string_view bucket, std::string_view key);

 private:
  DurableStore& durable();

  std::filesystem::path folder_;
  std::unique_ptr<DurableStore> durable_;
};

}  // namespace sakia::impl
