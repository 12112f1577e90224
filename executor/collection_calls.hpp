#pragma once

#include "buckets/collections/layout.hpp"
#include "executor/scratch.hpp"
#include "executor/setup.hpp"
#include "executor/wire.hpp"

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
  /// No value erases the key.
  void put(std::string_view collection, std::string_view key,
           std::optional<std::string_view> value);

  /// Adds its calls to a commit.
  void record(Scratch& out) const;

 private:
  struct Written {
    std::unique_ptr<std::string> value;  ///< Null if it is erased.
    bool was_read = false;
  };
  struct Open {
    const CollectionUse* use = nullptr;
    layout::Ref root = 0;
    std::map<std::string, Written, std::less<>> writes{};
    std::set<std::string, std::less<>> reads{};
  };

  Open& declared(std::string_view collection);

  std::vector<Open> open_;
  wire::Views views_;
  const char* segment_ = nullptr;
  std::size_t written_size_ = 0;
  std::vector<std::unique_ptr<std::string>> replaced_;  ///< The function may still look at them.
};

}  // namespace sakia::impl
