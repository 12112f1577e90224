// The attempts' calls, as host/native.d.ts describes them.
#pragma once

#include <sakia/abi.h>
#include "executor/attempt_host.hpp"

#include <node_api.h>

#include <cstddef>
#include <string_view>

namespace sakia::impl::javascript {

void define_calls(napi_env env, napi_value exports);

/// Selects it too.
void open_attempt(AttemptHost& host, const sakia_attempt& attempt);
/// Gives the cause of an open attempt's failure.
void explain(std::size_t slot, std::string_view cause);
/// Cuts its views off from the store. Throws `Error`.
void close_attempt(std::size_t slot);

}  // namespace sakia::impl::javascript
