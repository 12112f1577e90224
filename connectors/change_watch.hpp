#pragma once

#include <sakia/time.hpp>
#include "core/fd.hpp"

#include <set>

namespace sakia::impl {

/// Wakes a thread when a file or a folder changes. The system may refuse a watch, or miss a change
/// on another machine, so its user must also look now and then.
class ChangeWatch {
 public:
  struct Changes {
    std::set<int> files;  ///< The watches of those that have been written.
    bool has_new_names = false;
    bool was_woken = false;
  };

  /// If it is not `is_active`, it only waits. Throws `Error`.
  explicit ChangeWatch(bool is_active);

  /// Returns the watch, or -1.
  [[nodiscard]] int add_file(const Fd& file) const;
  void remove_file(int watch) const;
  void add_folder(const Fd& folder) const;

  /// What has changed since the last call. If nothing has, it waits.
  [[nodiscard]] Changes wait(Duration longest) const;
  /// Any thread may call it.
  void wake() const;

 private:
  Fd changes_;
  Fd wakes_;
};

}  // namespace sakia::impl
