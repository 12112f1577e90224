#pragma once

#include <sakia/sink.hpp>
#include "core/fd.hpp"

#include <cstdint>
#include <span>
#include <string>

namespace sakia::impl {

/// A regular file that a sink reads and appends to. Its calls throw `Error`.
class OutputFile {
 public:
  /// How much of some objects the file has.
  struct Match {
    std::size_t objects = 0;    ///< Whole ones.
    std::uint64_t partial = 0;  ///< Bytes of the next.
    bool is_at_end = false;     ///< The file has nothing after them.
  };

  /// Keeps other sinks and nodes from appending while it lives, so that a look at the file's end
  /// and the write that follows are one step.
  class Lock {
   public:
    explicit Lock(const OutputFile& file);
    Lock(const Lock&) = delete;
    ~Lock();

   private:
    const int fd_;
  };

  /// `fd` is open for reading and appending. `name` is for messages.
  OutputFile(Fd fd, std::string name);

  [[nodiscard]] std::uint64_t inode() const { return inode_; }
  [[nodiscard]] std::uint64_t size() const;
  /// A hash of the last few bytes before that offset.
  [[nodiscard]] std::uint64_t fingerprint(std::uint64_t offset) const;
  [[nodiscard]] Match match(std::uint64_t offset, std::span<const SinkObject> objects) const;

  /// Marks the file as that sink's while it is open, and throws if it is another's. Call it with
  /// the lock. One sink may have it open twice, as when its former node is frozen.
  void claim(std::uint64_t sink);
  /// Appends what `found` lacks of the objects.
  void append(std::span<const SinkObject> objects, const Match& found) const;
  void sync() const;

 private:
  /// Fewer bytes at the file's end.
  [[nodiscard]] std::string read(std::uint64_t offset, std::size_t size) const;

  Fd fd_;
  std::string name_;
  std::uint64_t inode_ = 0;
  bool is_claimed_ = false;
};

}  // namespace sakia::impl
