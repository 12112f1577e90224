#include "actors/apps/refusal.hpp"

#include "core/text.hpp"

#include <filesystem>

namespace sakia::impl {

void refuse(const Refusal& refusal) {
  throw Refused{refusal.kind, refusal.detail, refusal.is_lasting};
}

Refusal current_refusal() {
  using enum Refusal::Kind;
  try {
    throw;
  } catch (const Refused& refused) {
    return refused.refusal();
  } catch (const UsageError& error) {
    return {invalid, error.what()};
  } catch (const Error& error) {
    return {unavailable, error.what()};
  } catch (const std::filesystem::filesystem_error& error) {
    return {unavailable, error.what()};
  } catch (const std::exception& error) {
    return {internal, error.what()};
  }
}

Refusal no_such_app(std::string_view name) {
  return {Refusal::Kind::not_found, "there is no app " + quote(name) + "; deploy it first"};
}

Refusal app_has_moved(std::string_view name) {
  return {Refusal::Kind::moved, "this node does not coordinate the app " + quote(name) + " now"};
}

Refusal server_is_stopping() { return {Refusal::Kind::unavailable, "the server is stopping"}; }

Refusal at_limit(const std::string& what) {
  return {Refusal::Kind::overloaded, "overloaded: " + what + ", which is the limit"};
}

}  // namespace sakia::impl
