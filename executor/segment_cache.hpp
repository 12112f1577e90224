#pragma once

#include "buckets/store/mapping.hpp"
#include "buckets/store/segment.hpp"
#include "core/ids.hpp"
#include "executor/node_link.hpp"

#include <list>
#include <optional>
#include <set>

namespace sakia::impl {

/// An executor's mappings of the store. Each is fetched from the node on its first use.
class SegmentCache {
 public:
  struct Entry {
    SegmentId id;
    SegmentKind kind;
    Mapping read_only;                ///< But for the windows that `Buffers` has opened.
    std::optional<Mapping> writable;  ///< No function is given its addresses.
  };

  struct Place {
    Fd file;
    std::uint64_t offset;
  };

  explicit SegmentCache(NodeLink& node) : node_{node} {}

  /// Valid until it is unmapped. `inbox` takes the node's answer. Throws `Error`.
  const Entry& find(SegmentId id, Scratch& inbox);
  /// Where an address of one of the mappings lies, or none for any other. Otherwise as `find`.
  std::optional<Place> open_file(const char* address, Scratch& inbox);

  /// Between attempts: keeps pages of files from piling up in this process.
  void shed_file_pages(Duration now);
  /// Lets deleted files go.
  void unmap_inputs(const std::set<SegmentId>& in_use);
  /// Cuts this process off from the store for good. Throws `Error`.
  void blank() const;
  [[nodiscard]] bool is_crowded() const { return entries_.size() > 2 * kept_count_ + most_entries; }

 private:
  static constexpr std::size_t most_entries = 64;

  std::pair<wire::SegmentInfo, Fd> fetch(SegmentId id, Scratch& inbox);

  NodeLink& node_;
  std::list<Entry> entries_;    ///< The last used first.
  std::size_t kept_count_ = 0;  ///< Of inputs, by the last `unmap_inputs`.
  bool used_files_ = false;
  Duration last_shed_{};
};

}  // namespace sakia::impl
