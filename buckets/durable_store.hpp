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
#include <vector>

namespace sakia::impl {

/// Keeps `.persist` objects, and a server's values in the order of their keys. Calls block, throw
/// `Error`, and come from one thread at a time.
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

  /// Each has its own keys, which compare as unsigned bytes.
  enum class Space {
    records,  ///< For values of up to about 1 KiB.
    pieces,   ///< For values of up to `piece_size`.
  };
  static constexpr std::size_t piece_size = std::size_t{1} << 20;

  struct Range {
    std::string from;
    std::string before;
  };
  enum class Order { rising, falling };
  /// Returns whether to go on. It must not call the store.
  using Visit = std::function<bool(std::string_view key, std::string_view value)>;

  /// Changes that take effect together, in order. It keeps none of its arguments.
  class Batch {
   public:
    virtual void put(const Write& object) = 0;
    virtual void erase_objects(std::string_view app) = 0;
    virtual void put(Space space, std::string_view key, std::string_view value) = 0;
    virtual void erase(Space space, std::string_view key) = 0;
    virtual void erase(Space space, const Range& range) = 0;

   protected:
    ~Batch() = default;
  };

  virtual ~DurableStore() = default;

  /// Stores all that `fill` puts in the batch, or nothing. It survives a power cut once this
  /// returns. `fill` must not call the store.
  virtual void write(const std::function<void(Batch&)>& fill) = 0;

  /// Reads the latest object of that name, if there is one.
  virtual std::optional<Details> get(const Name& name, const Allocate& allocate) = 0;

  virtual std::optional<std::string> get(Space space, std::string_view key) = 0;
  /// The records of those keys, in their order. A store across a network saves round trips.
  virtual std::vector<std::optional<std::string>> get_records(std::span<const std::string> keys) {
    std::vector<std::optional<std::string>> values;
    for (const std::string& key : keys) values.push_back(get(Space::records, key));
    return values;
  }
  virtual void scan(Space space, const Range& range, Order order, const Visit& visit) = 0;
};

/// Opens the SQLite store in `folder`, making both if need be. Processes may share it.
std::unique_ptr<DurableStore> open_sqlite_store(const std::filesystem::path& folder);

}  // namespace sakia::impl
