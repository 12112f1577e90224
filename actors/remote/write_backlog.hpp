// Writes to eventual collections that a node has acknowledged by itself.
#pragma once

#include "buckets/row.hpp"

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace sakia::impl {

/// Keeps them on the node's own disk until their coordinator has stored them. No call blocks.
class WriteBacklog {
 public:
  struct Entry {
    std::uint64_t number = 0;  ///< Higher than those of the others that are kept.
    std::string app;
    std::uint64_t birth = 0;  ///< As in `CollectionCatalog`.
    std::vector<Edits> edits;
    auto fields() { return std::tie(number, app, birth, edits); }
  };

  virtual ~WriteBacklog() = default;

  /// What an earlier run has left, oldest first.
  virtual std::vector<Entry> take_left() = 0;
  /// `done` is called from any thread, with an error that is empty once the entry is on disk.
  virtual void store(Entry entry, std::function<void(std::string)> done) = 0;
  virtual void erase(std::uint64_t number) = 0;
};

}  // namespace sakia::impl
