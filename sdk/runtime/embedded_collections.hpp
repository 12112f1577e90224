#pragma once

#include "actors/node.hpp"

#include <map>
#include <memory>
#include <mutex>
#include <string>

namespace sakia::impl {

/// Opens the collections of an embedded runtime's apps. Apps of one name share theirs. Thread-safe.
class EmbeddedCollections {
 public:
  /// Locks and reads them if they are not open yet, and hands them to the node. It blocks. Throws
  /// `UsageError` if the app changes a collection's consistency, and `Error` if they cannot be
  /// read.
  void open(Node& node, const AppHandle& app);

 private:
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<CollectionCatalog>> catalogs_;
};

}  // namespace sakia::impl
