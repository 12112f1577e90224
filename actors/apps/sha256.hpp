#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace sakia::impl {

/// Hashes a list of fields. Another split of the same bytes gives another digest.
class Sha256 {
 public:
  Sha256();

  /// A part of the current field.
  void append(std::string_view bytes);
  void end_field();
  void add_field(std::string_view bytes) {
    append(bytes);
    end_field();
  }

  /// The first 128 bits, as 32 hexadecimal digits. Call it once.
  std::string finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
  std::uint64_t field_size_ = 0;
};

}  // namespace sakia::impl
