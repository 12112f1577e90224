// Arguments and results of the addon's functions. Everything here throws `Error`.
#pragma once

#include <node_api.h>

#include <array>
#include <cstdint>
#include <forward_list>
#include <string>
#include <string_view>
#include <vector>

namespace sakia::impl::javascript {

void check(napi_status status);

/// One call from JavaScript.
class Call {
 public:
  Call(napi_env env, napi_callback_info info);

  [[nodiscard]] napi_env env() const { return env_; }
  [[nodiscard]] napi_value operator[](std::size_t at) const { return arguments_.at(at); }
  [[nodiscard]] napi_valuetype type(std::size_t at) const { return type_of((*this)[at]); }
  [[nodiscard]] bool has(std::size_t at) const { return type(at) != napi_undefined; }

  [[nodiscard]] std::int64_t integer(std::size_t at) const;
  [[nodiscard]] std::size_t size(std::size_t at) const { return integer(at); }
  [[nodiscard]] std::int64_t bigint(std::size_t at) const;
  /// Of a string, as UTF-8, or of a view of an `ArrayBuffer`. Valid as long as the call.
  std::string_view bytes(std::size_t at) { return bytes_of((*this)[at]); }
  /// Of each element of an array.
  std::vector<std::string_view> list(std::size_t at);

  [[nodiscard]] napi_value number(double value) const;
  [[nodiscard]] napi_value text(std::string_view utf8) const;
  /// A string with a character for each byte.
  [[nodiscard]] napi_value binary(std::string_view bytes) const;

 private:
  [[nodiscard]] napi_valuetype type_of(napi_value value) const;
  std::string_view bytes_of(napi_value value);

  napi_env env_;
  std::array<napi_value, 9> arguments_{};
  std::forward_list<std::string> texts_;
};

/// Null gives `undefined`.
using Function = napi_value (*)(Call&);

/// Adds a function to `exports`. What it throws becomes an error of the class below.
void define(napi_env env, napi_value exports, const char* name, Function function);
/// Must come before any call that can throw.
void set_error_class(napi_env env, napi_value constructor);

}  // namespace sakia::impl::javascript
