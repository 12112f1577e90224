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
#include <tuple>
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

    /// Shorter texts come first.
    friend bool operator<(const Name& a, const Name& b) {
      const auto rank = [](const Name& n) {
        return std::tuple{n.app.size(), n.app, n.bucket.size(), n.bucket, n.key.size(), n.key};
      };
      return rank(a) < rank(b);
    }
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
  ///
  /// Several writers may share a store. They cannot deadlock if they share only objects and the
  /// records of `claim` and `release`, and if each batch puts its objects in the order of `Name`.
  class Batch {
   public:
    virtual void put(const Write& object) = 0;
    /// For an app that is being erased. In a cluster, it also closes the app's partitions.
    virtual void erase_objects(std::string_view app) = 0;
    virtual void put(Space space, std::string_view key, std::string_view value) = 0;
    virtual void erase(Space space, std::string_view key) = 0;
    virtual void erase(Space space, const Range& range) = 0;

    // A batch uses at most one of these two, and changes their records in no other way.

    /// Puts a record, unless it has a value other than `former` and `value`. It then returns false,
    /// or else `write` throws `KeysTaken`: a store across a network finds that out only later.
    virtual bool claim(std::string_view key, std::string_view former, std::string_view value) = 0;
    /// Erases a record if it still has that value.
    virtual void release(std::string_view key, std::string_view value) = 0;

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
