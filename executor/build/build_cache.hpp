// Keeps what compilers made. docs/storage.md describes the folder.
#pragma once

#include "core/fd.hpp"
#include "executor/build/fingerprint.hpp"

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace sakia::impl {

/// A key stands for one command. Its entry has a product for each of the last few states of the
/// files that the command read. Threads and processes may share the folder.
class BuildCache {
 public:
  /// The sole right to add to one entry. It ends with its owner, or its owner's process.
  class Claim {
   public:
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim();

    /// An empty folder to build in.
    [[nodiscard]] std::filesystem::path scratch() const { return entry_ / "scratch"; }

    /// Moves `product`, which was made from `inputs`, into the cache, and says where it is now.
    [[nodiscard]] std::filesystem::path keep(const std::filesystem::path& product,
                                             std::vector<Fingerprint> inputs) const;

   private:
    friend class BuildCache;

    Claim(std::filesystem::path entry, Fd lock);

    std::filesystem::path entry_;
    Fd lock_;
  };

  /// Keeps its files in a folder under `parent` that is named for the version of their format.
  explicit BuildCache(const std::filesystem::path& parent);

  /// The product whose inputs are unchanged, if there is one. Takes no lock.
  [[nodiscard]] std::optional<std::filesystem::path> find(const std::string& key,
                                                          Inspector& inspector) const;

  /// Waits while another has the entry. Throws `Error` if that takes longer than a compile may.
  [[nodiscard]] Claim claim(const std::string& key) const;

  /// Removes entries, those unused for longest first, until the rest fit in `size`. It spares those
  /// that are claimed or were used in the last ten minutes.
  void trim(std::uint64_t size) const;

 private:
  std::filesystem::path root_;
};

}  // namespace sakia::impl
