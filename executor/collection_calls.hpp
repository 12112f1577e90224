#pragma once

#include "buckets/collections/layout.hpp"
#include "buckets/key_range.hpp"
#include "executor/scratch.hpp"
#include "executor/setup.hpp"
#include "executor/wire.hpp"

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace sakia::impl {

/// An attempt's collections: the tables that the node gave it, and its own writes on top. Its calls
/// throw `Error`.
class CollectionCalls {
 public:
  /// Reads `wire::Views` and what follows. Then `map` must get the start of the segment returned.
  SegmentId open(const FunctionSetup& function, wire::Reader& message);
  void map(const char* segment) { segment_ = segment; }
  /// Before each attempt.
  void reset();

  /// What it finds is valid until `reset`.
  std::optional<layout::Found> get(std::string_view collection, std::string_view key);
  /// Gives `take` the first `most` rows in the range, in order. They are valid until `reset`.
  void scan(std::string_view collection, KeyRange range, std::size_t most,
            const std::function<void(layout::Found)>& take);
  /// No value erases the key. With no `ttl`, the collection's counts.
  void put(std::string_view collection, std::string_view key, std::optional<std::string_view> value,
           std::optional<Duration> ttl = {});

  /// Adds its calls to a commit.
  void record(Scratch& out) const;

 private:
  struct Written {
    std::unique_ptr<std::string> value;  ///< Null if it is erased.
    Duration ttl{};
    bool was_read = false;
  };
  struct Open {
    const CollectionUse* use = nullptr;
    layout::Ref root = 0;
    std::map<std::string, Written, std::less<>> writes{};
    std::set<std::string, std::less<>> reads{};
    std::vector<KeyRange> scans{};
  };

  Open& declared(std::string_view collection);
  [[nodiscard]] layout::Reader table_of(const Open& open) const;
  [[nodiscard]] bool notes_reads(const Open& open) const {
    return views_.notes_reads != 0 && open.use->is_strong;
  }

  std::vector<Open> open_;
  wire::Views views_;
  const char* segment_ = nullptr;
  std::size_t written_size_ = 0;
  std::vector<std::unique_ptr<std::string>> replaced_;  ///< The function may still look at them.
};

}  // namespace sakia::impl
