#pragma once

#include "buckets/durable_store.hpp"
#include "buckets/journal/write_errors.hpp"

#include <functional>

namespace sakia::impl {

/// The durable store of an app. It holds a connection only during a call.
///
/// Readers never see a part of a batch. A scan is read in pages, though, and a batch may come
/// between two of them. Reading an object starts again, with a new call of `allocate`, if its
/// connection breaks. Keys and values may have any size.
class PostgresStore : public DurableStore {
 public:
  /// Whether the last batch that ended in `OutcomeUnknown` is stored; if not, it never will be.
  /// Writing goes on from there. Throws `OutcomeUnknown` while that cannot be told.
  virtual bool settle() = 0;

  /// Shows the name of each `.persist` object. `visit` may call the store.
  virtual void list_objects(const std::function<void(const Name&)>& visit) = 0;
};

}  // namespace sakia::impl
