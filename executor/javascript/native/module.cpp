// The addon sakia.node, through which Node.js becomes an executor. host/native.d.ts describes its
// functions, and executor/javascript.cpp starts the process.
#include "core/text.hpp"
#include "executor/javascript/native/calls.hpp"
#include "executor/javascript/native/driver.hpp"
#include "executor/javascript/native/values.hpp"
#include "executor/packet.hpp"
#include "executor/process_start.hpp"

#include <unistd.h>

#include <algorithm>
#include <optional>

namespace sakia::impl::javascript {
namespace {

// start.js has these numbers too, since it must answer from a Node.js that is too old.
static_assert(launcher_socket_fd == 3 && static_cast<int>(Packet::Kind::refused) == 2);

// Never destroyed: `process.exit` runs destructors, in the middle of an attempt.
const Setup* setup = nullptr;
Driver* driver = nullptr;

std::string to_json(const FunctionSetup& function) {
  if (!function.in_javascript) return "null";
  std::string sources;
  for (const std::string& path : function.libraries) {
    if (is_javascript(path)) sources += (sources.empty() ? "" : ",") + json_string(path);
  }
  const auto flag = [](bool value) { return value ? "true" : "false"; };
  return "{\"name\":" + json_string(function.local_name(function.name)) +
         ",\"symbol\":" + json_string(function.symbol) +
         ",\"origin\":" + json_string(function.origin) + ",\"sources\":[" + sources +
         "],\"servesRoutes\":" + flag(function.serves_routes) +
         ",\"readsResponseBody\":" + flag(function.reads_response_body) + "}";
}

napi_value prepare(Call& call) {
  set_error_class(call.env(), call[0]);
  setup = new Setup{read_setup()};
  ::close(launcher_setup_fd);
  std::string functions;
  for (const FunctionSetup& function : setup->functions) {
    functions += (functions.empty() ? "" : ",") + to_json(function);
  }
  return call.text("[" + functions + "]");
}

napi_value refuse(Call& call) {
  send_packet(launcher_socket_fd,
              {.kind = Packet::Kind::refused, .text = std::string{call.bytes(0)}});
  ::_exit(1);
}

napi_value suggest_name(Call& call) {
  const auto names = call.list(1);
  return call.text(suggest(call.bytes(0), std::vector<std::string>{names.begin(), names.end()}));
}

napi_value serve(Call& call) {
  driver = new Driver{call.env(), *setup, {call[0], call[1], call[2]}};
  return nullptr;
}

napi_value settle(Call& call) {
  const auto status = static_cast<sakia_status>(call.integer(1));
  return call.number(driver->settle(call.size(0), status, call.bytes(2)) ? 1 : 0);
}

napi_value print(Call& call) {
  driver->print(call.has(1) ? std::optional{call.size(1)} : std::nullopt, call.bytes(0));
  return nullptr;
}

}  // namespace
}  // namespace sakia::impl::javascript

extern "C" __attribute__((visibility("default"))) napi_value napi_register_module_v1(
    napi_env env, napi_value exports) {
  using namespace sakia::impl::javascript;
  define(env, exports, "prepare", prepare);
  define(env, exports, "refuse", refuse);
  define(env, exports, "suggest", suggest_name);
  define(env, exports, "serve", serve);
  define(env, exports, "settle", settle);
  define(env, exports, "print", print);
  define_calls(env, exports);
  return exports;
}
