#pragma once

#include <sakia/abi.h>
#include "buckets/store/object.hpp"
#include "executor/buffers.hpp"
#include "executor/collection_calls.hpp"
#include "executor/node_link.hpp"
#include "executor/occupancy.hpp"
#include "executor/scratch.hpp"
#include "executor/segment_cache.hpp"
#include "executor/setup.hpp"
#include "executor/wire.hpp"

#include <array>
#include <atomic>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace sakia::impl {

/// What an executor may begin now.
struct AttemptAdmission {
  [[nodiscard]] bool admits(FunctionIndex function) const {
    return !is_retired && occupancy.room_for(function, limits[function]) > 0;
  }

  std::vector<std::uint32_t> limits;  ///< Each function's `concurrency`.
  Occupancy occupancy;
  bool is_retired = false;
};

/// What a running function sees and does. Its calls gather in one record, which reaches the node
/// when it returns. One instance serves one attempt after another, so that a hop allocates
/// nothing. The function's calls throw `Error`, after which the attempt must not commit.
class Attempt {
 public:
  /// What all the attempts of an executor use.
  struct Surroundings {
    const Setup& setup;
    NodeLink& node;
    SegmentCache& segments;
    SharedBuffers& buffers;
    const AttemptAdmission& admission;
  };

  /// `is_mapped` is as for a `Scratch`. Throws `Error`.
  Attempt(const Surroundings& surroundings, bool is_mapped);

  /// Begins an invocation, whose message has `unread_size` more bytes in the work ring.
  void start(const wire::Invoke& invoke, std::size_t unread_size);
  /// Reads and maps the inputs. That is part of the attempt, so a failure there is charged to it.
  void prepare();
  /// Publishes the commit. Returns true if this has become the first attempt of the next function.
  /// `ending` has the times of the end.
  bool commit(wire::Ending ending);
  void fail(wire::Ending ending, std::string_view cause, bool fatal);
  /// Tells the node that it goes on beside the next attempts.
  void suspend();
  /// Before anything that may reach the node: makes that count as this attempt's.
  void select() { node_.select(is_suspended_ ? ticket() : 0); }
  void cancel() { is_cancelled_ = true; }
  /// Makes this its last attempt, whose memory the function may go on using.
  void retire() {
    retires_ = true;
    buffers_.stay_writable();
  }

  [[nodiscard]] Ticket ticket() const { return invoke_.ticket; }
  [[nodiscard]] FunctionIndex function() const { return invoke_.function; }
  [[nodiscard]] std::uint32_t number() const { return invoke_.attempt; }
  [[nodiscard]] const std::vector<sakia_object>& inputs() const { return inputs_; }
  [[nodiscard]] const std::vector<Locator>& sources() const { return sources_; }
  Buffers& buffers() { return buffers_; }
  std::optional<SegmentCache::Place> open_file(const char* bytes) {
    return segments_.open_file(bytes, *inbox_);
  }

  /// A buffer that only the executor fills. It takes no staging room and no window, so an attempt
  /// may have any number. Also gives where to write it; if that is null, use `open_file`.
  std::pair<sakia_object, char*> create_unguarded(std::size_t size);

  // The calls of <sakia/abi.h>.
  sakia_object create(std::size_t size);
  void discard(std::uint64_t handle);
  void send(std::string_view bucket, const sakia_object& object, bool persist, Duration delay);
  void reply(const sakia_object& object);
  void call(const sakia_child& child, const sakia_object& input);
  /// Returns how long the function must then wait.
  Duration publish(const sakia_object& object);
  void expect(std::string_view bucket, std::size_t count, const sakia_bytes* keys,
              const sakia_bytes* group);
  std::optional<sakia_object> get(std::string_view bucket, std::string_view key);
  std::optional<sakia_object> load(std::string_view bucket, std::string_view key);
  std::optional<sakia_object> read(std::string_view collection, std::string_view key);
  void write(std::string_view collection, std::string_view key, const sakia_object* value,
             std::optional<Duration> ttl = {});
  /// Returns how many of `rows` it has filled in.
  std::size_t scan(std::string_view collection, std::string_view prefix, const sakia_bytes* after,
                   std::span<sakia_object> rows);
  [[nodiscard]] std::optional<std::string_view> param(std::string_view name) const;
  std::string_view request_id();
  std::string_view invocation_id();
  [[nodiscard]] std::string_view function_name() const {
    const FunctionSetup& own = setup_.functions[function()];
    return own.local_name(own.name);
  }
  [[nodiscard]] std::string_view constants() const {
    return setup_.functions[function()].constants;
  }
  [[nodiscard]] bool cancelled() const { return is_cancelled_ || node_.is_cancelled(ticket()); }

 private:
  /// A cell is a buffer that is small enough to travel in the record.
  enum class Owner : std::uint64_t { nobody, input, buffer, cell };

  struct Handle {
    Owner owner = Owner::nobody;
    std::uint32_t index = 0;
  };

  /// Clears what the last attempt left.
  void reset();
  void start_record(wire::Record kind);
  void publish_record(wire::Ending ending);
  [[nodiscard]] std::optional<FunctionIndex> continuation() const;
  void continue_with(FunctionIndex next);

  /// Handles carry the attempt's generation, so one that is kept too long names nothing.
  [[nodiscard]] std::uint64_t pack(Handle handle) const;
  [[nodiscard]] Handle unpack(std::uint64_t handle) const;

  /// The app's name for what the function's code calls `name`. Valid until the next call.
  std::string_view full_name(std::string_view name);
  BucketIndex declared(std::string_view bucket);
  sakia_object adopt(const wire::ObjectView& object);
  std::optional<sakia_object> await_object();
  void record(wire::Call call, const sakia_object& object);
  /// Ends a call's part of the record.
  void record_object(const sakia_object& object);
  /// Fills in where the bytes of a payload above `inline_size` are.
  void locate(std::string_view bytes, Handle handle, wire::ObjectHead& head);

  const Setup& setup_;
  NodeLink& node_;
  SegmentCache& segments_;
  const AttemptAdmission& admission_;
  std::uint32_t& last_generation_;
  Buffers buffers_;
  CollectionCalls collections_;

  /// A hop in place swaps the two, so that the commit's object is the input where it lies.
  std::array<Scratch, 2> scratches_;
  Scratch* inbox_ = &scratches_.front();
  Scratch* record_ = &scratches_.back();

  wire::Invoke invoke_;
  Duration started_{};
  std::string params_;
  std::size_t unread_size_ = 0;  ///< Of the parameters and inputs in the work ring.
  std::uint32_t generation_ = 0;
  std::vector<sakia_object> inputs_;
  std::vector<Locator> sources_;  ///< Of the inputs, then of what was looked up.
  std::size_t call_count_ = 0;
  SegmentId last_segment_{};  ///< Of the last call's payload.
  std::string request_id_;
  std::string invocation_id_;
  std::string full_name_;
  std::atomic<bool> is_cancelled_{false};
  bool is_suspended_ = false;
  bool retires_ = false;
};

}  // namespace sakia::impl
