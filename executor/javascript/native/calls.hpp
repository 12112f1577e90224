// The running attempt's calls, as host/native.d.ts describes them.
#pragma once

#include <sakia/abi.h>
#include "executor/executor.hpp"

#include <node_api.h>

#include <string_view>

namespace sakia::impl::javascript {

void define_calls(napi_env env, napi_value exports);

void open_attempt(Executor& executor, const sakia_attempt& attempt);
/// Gives the cause of the open attempt's failure.
void explain(std::string_view cause);
/// Cuts its views off from the store. Throws `Error`.
void close_attempt();

}  // namespace sakia::impl::javascript
