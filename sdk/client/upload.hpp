#pragma once

#include <sakia/app.hpp>
#include "core/fd.hpp"
#include "core/input_stamp.hpp"
#include "sdk/client/spool.hpp"
#include "sdk/runtime/app_link.hpp"

#include <cstdint>
#include <deque>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace sakia::impl::remote {

/// Inputs as a body in the objects format, which can be sent again and again. Files are read as it
/// is sent; what can be read only once is kept. Not thread-safe.
class Upload {
 public:
  /// `inputs` must outlive it. Throws `UsageError` if one cannot be read.
  explicit Upload(std::span<const Input> inputs);

  [[nodiscard]] std::uint64_t size() const { return size_; }

  void rewind();
  /// Fills `into` with the next bytes, as far as there are any. Throws `Error`.
  std::size_t read(std::span<char> into);

 private:
  /// Bytes in memory, or else in `fd`, or else in the file that `name` names.
  struct Piece {
    std::uint64_t size = 0;
    const char* bytes = nullptr;
    int fd = -1;
    std::uint64_t offset = 0;
    std::string name;
    std::optional<InputStamp> stamp;  ///< Of a user's file.
  };

  void add(const AppLink::Source& source, const InputOptions& labels);
  void add_bytes(std::string_view bytes);
  /// `is_named`: the descriptor will be closed, and `name` opens it again.
  void add_file(int fd, const std::string& name, bool is_named);
  void keep(std::string_view bytes);
  std::size_t read_piece(const Piece& piece, std::span<char> into);

  std::vector<Piece> pieces_;
  std::uint64_t size_ = 0;
  std::deque<std::string> kept_;
  std::uint64_t kept_size_ = 0;
  Spool spool_;

  std::size_t current_ = 0;
  std::uint64_t done_ = 0;  ///< Of the current piece.
  Fd open_file_;
};

}  // namespace sakia::impl::remote
