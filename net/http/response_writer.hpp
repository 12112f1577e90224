#pragma once

#include "net/http/http_message.hpp"

#include <memory>
#include <string>
#include <string_view>

namespace sakia::impl {

/// Turns a response into bytes. Small pieces are gathered, and large ones are not copied.
///
/// Not Beast's serializer: measured, that takes 10,500 instructions for a small response against
/// 2,500 here, which is 0.8 µs of a call that takes 12 µs in all.
class ResponseWriter {
 public:
  struct Framing {
    bool omits_body = false;  ///< For HEAD.
    bool keeps_alive = false;
    bool is_version_1_0 = false;
  };

  /// Only once the last is written.
  void start(HttpResponse response, Framing framing);
  void start_continue();

  /// What to write next. The same until `wrote`. Empty at the end, or if `flow` is not ready.
  std::string_view next();
  void wrote(std::size_t size);
  [[nodiscard]] BodySource::Flow flow() const {
    return source_ ? source_->flow() : BodySource::Flow::ready;
  }

 private:
  void gather();
  void add(std::string_view piece);

  std::string gathered_;
  std::string_view unwritten_;    ///< Of `gathered_`.
  std::string_view large_piece_;  ///< Follows it.
  std::unique_ptr<BodySource> source_;
  bool is_chunked_ = false;
};

}  // namespace sakia::impl
