#pragma once

#include <sakia/time.hpp>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace sakia::impl {

/// Keeps `.persist` objects. Calls block, throw `Error`, and come from one thread at a time.
class DurableStore {
 public:
  struct Name {
    std::string_view app;
    std::string_view bucket;
    std::string_view key;
  };

  struct Details {
    std::string group;
    std::optional<Time> event_time;
  };

  struct Write {
    Name name;
    Details details;
    std::string_view bytes;  ///< Of any size.
  };

  /// Gives the place for an object's bytes.
  using Allocate = std::function<std::span<char>(std::uint64_t size)>;

  virtual ~DurableStore() = default;

  /// Stores all of `writes`, in order, or none. They survive a power cut once it returns.
  virtual void put(std::span<const Write> writes) = 0;

  /// Reads the latest object of that name, if there is one.
  virtual std::optional<Details> get(const Name& name, const Allocate& allocate) = 0;
};

/// Opens the SQLite store in `folder`, making both if need be. Processes may share it.
std::unique_ptr<DurableStore> open_sqlite_store(const std::filesystem::path& folder);

}  // namespace sakia::impl
