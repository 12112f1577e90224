// Your own kind of source. See docs/extending.md.
#pragma once

#include <sakia/connector.hpp>
#include <sakia/time.hpp>

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace sakia {

/// By partition: where to go on. A partition is a sequence of records, such as one file. Its
/// position is any text of up to 8 KiB, which only its source reads.
using SourcePositions = std::map<std::string, std::string>;

/// One input of the source's function.
struct SourceRecord {
  std::string_view bytes;
  std::string_view key{};
  std::optional<Time> event_time{};
  std::uint64_t offset = 0;  ///< In its partition. It is shown if the record is set aside.
};

struct PartitionStatus {
  std::string label{};       ///< What users see, if that is not the partition's name.
  std::uint64_t offset = 0;  ///< Of the next record.
  std::uint64_t lag = 0;     ///< What is left to read, in `StreamSource::unit`.
  /// All that it has now has been sent. If it stays so for the source's `idle`, or if the source
  /// is bounded, it holds no watermark back until it has records again.
  bool is_at_end = false;
  std::string error{};  ///< Why it cannot be read now. The other partitions go on.
};

/// Takes what a source reads. It is valid during the call that gives it.
class SAKIA_API SourceOutput {
 public:
  /// Makes a partition known, or says how it is now. Report all that there are before the first
  /// batch, since only known partitions hold watermarks back.
  virtual void report(const std::string& partition, const PartitionStatus& status) = 0;
  /// The partition has gone for good, and its position is erased.
  virtual void remove(const std::string& partition) = 0;

  /// Starts one request, with a copy of each record as an input. `position` is that after them,
  /// and is stored with their effects. With no records, only the position moves.
  virtual void send(const std::string& partition, std::span<const SourceRecord> records,
                    std::string position) = 0;

  /// Memory of the object store to read into, which is valid until the next `reserve` or send.
  virtual std::span<char> reserve(std::size_t size) = 0;
  /// The same as `send`, for one input of whole lines, each of which is a record. If `lines.bytes`
  /// starts where the reserved memory does, it is not copied. `lines.offset` counts bytes.
  virtual void send_lines(const std::string& partition, const SourceRecord& lines,
                          std::string position) = 0;

 protected:
  ~SourceOutput() = default;
};

/// Reads records from outside. It is made, called and destroyed on a thread of its own, and may
/// block. If a call throws, a server shows the error, and after a while makes the source again.
/// After `Fatal` it does so only at the next deploy, resume or restart. `sakia run` fails.
class SAKIA_API StreamSource {
 public:
  virtual ~StreamSource() = default;

  /// Called first. A partition that is not listed has never been read.
  virtual void start(const SourcePositions& positions) = 0;

  /// Called whenever the app has room. Sends about 1 MiB at most, in one batch or several. If
  /// there is nothing, it waits for up to `wait`, or until `wake`. Returns false once a bounded
  /// source has sent all that it has.
  virtual bool read(SourceOutput& output, Duration wait) = 0;

  /// Called instead of `read`, about once a second, while the app has no room. It may report.
  virtual void refresh(SourceOutput& /*output*/) {}

  /// No record before these positions will be needed again. Called between reads.
  virtual void on_stored(const SourcePositions& /*positions*/) {}

  /// Makes the call that blocks now, or else the next one, return soon. Any thread may call it.
  virtual void wake() = 0;

  /// What offsets and lag count.
  [[nodiscard]] virtual std::string unit() const { return "records"; }
};

}  // namespace sakia
