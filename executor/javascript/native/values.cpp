#include "executor/javascript/native/values.hpp"

#include <sakia/error.hpp>

#include <cstring>

namespace sakia::impl::javascript {
namespace {

napi_ref error_class = nullptr;

napi_value dispatch(napi_env env, napi_callback_info info) {
  try {
    void* function = nullptr;
    check(napi_get_cb_info(env, info, nullptr, nullptr, nullptr, &function));
    Call call{env, info};
    return reinterpret_cast<Function>(function)(call);
  } catch (const std::exception& error) {
    // If an exception is pending, these fail, and that one stands.
    napi_value constructor = nullptr;
    napi_value message = nullptr;
    napi_value thrown = nullptr;
    napi_get_reference_value(env, error_class, &constructor);
    napi_create_string_utf8(env, error.what(), std::strlen(error.what()), &message);
    napi_new_instance(env, constructor, 1, &message, &thrown);
    napi_throw(env, thrown);
    return nullptr;
  }
}

}  // namespace

void check(napi_status status) {
  if (status != napi_ok) throw Error{"a call of Node-API gave status " + std::to_string(status)};
}

Call::Call(napi_env env, napi_callback_info info) : env_{env} {
  std::size_t count = arguments_.size();
  check(napi_get_cb_info(env, info, &count, arguments_.data(), nullptr, nullptr));
}

napi_valuetype Call::type_of(napi_value value) const {
  napi_valuetype type{};
  check(napi_typeof(env_, value, &type));
  return type;
}

std::int64_t Call::integer(std::size_t at) const {
  std::int64_t value = 0;
  check(napi_get_value_int64(env_, (*this)[at], &value));
  return value;
}

std::int64_t Call::bigint(std::size_t at) const {
  std::int64_t value = 0;
  bool lossless = false;
  check(napi_get_value_bigint_int64(env_, (*this)[at], &value, &lossless));
  return value;
}

std::string_view Call::bytes_of(napi_value value) {
  std::size_t size = 0;
  const bool is_string = napi_get_value_string_utf8(env_, value, nullptr, 0, &size) == napi_ok;
  void* data = nullptr;
  if (!is_string) check(napi_get_buffer_info(env_, value, &data, &size));
  if (size == 0) return "";
  if (!is_string) return {static_cast<const char*>(data), size};
  std::string& text = texts_.emplace_front(size, '\0');
  check(napi_get_value_string_utf8(env_, value, text.data(), size + 1, &size));
  return text;
}

std::vector<std::string_view> Call::list(std::size_t at) {
  std::uint32_t count = 0;
  check(napi_get_array_length(env_, (*this)[at], &count));
  std::vector<std::string_view> elements;
  for (std::uint32_t i = 0; i < count; ++i) {
    napi_value element = nullptr;
    check(napi_get_element(env_, (*this)[at], i, &element));
    elements.push_back(bytes_of(element));
  }
  return elements;
}

napi_value Call::number(double value) const {
  napi_value made = nullptr;
  check(napi_create_double(env_, value, &made));
  return made;
}

napi_value Call::text(std::string_view utf8) const {
  napi_value made = nullptr;
  check(napi_create_string_utf8(env_, utf8.empty() ? "" : utf8.data(), utf8.size(), &made));
  return made;
}

napi_value Call::binary(std::string_view bytes) const {
  napi_value made = nullptr;
  check(napi_create_string_latin1(env_, bytes.empty() ? "" : bytes.data(), bytes.size(), &made));
  return made;
}

void define(napi_env env, napi_value exports, const char* name, Function function) {
  napi_value made = nullptr;
  check(napi_create_function(env, name, std::strlen(name), dispatch,
                             reinterpret_cast<void*>(function), &made));
  check(napi_set_named_property(env, exports, name, made));
}

void set_error_class(napi_env env, napi_value constructor) {
  check(napi_create_reference(env, constructor, 1, &error_class));
}

}  // namespace sakia::impl::javascript
