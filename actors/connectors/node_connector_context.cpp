#include "actors/connectors/node_connector_context.hpp"

#include "core/log.hpp"
#include "core/text.hpp"
#include "executor/sandbox.hpp"

#include <fcntl.h>

#include <algorithm>

namespace sakia::impl {

std::string NodeConnectorContext::secret(std::string_view name) const {
  const std::vector<std::string>& listed = subject_.plan->spec.secrets;
  if (std::ranges::find(listed, name) == listed.end()) {
    throw UsageError{"the secret " + quote(name) + " is not in the app's \"secrets\"; add it"};
  }
  const SecretsPtr all = secrets();
  const std::string key{name};
  if (all && all->values().contains(key)) return all->values().at(key);
  throw Error{"the secret " + quote(name) + " is not set"};
}

int NodeConnectorContext::open_file(const std::filesystem::path& path, int flags) const {
  const AppSpec& spec = subject_.plan->spec;
  const std::filesystem::path whole = spec.folder / path;
  if (sandbox_) return sandbox_->open_file(spec, whole, flags | O_CLOEXEC);
  return ::open(whole.c_str(), flags | O_CLOEXEC, 0666);
}

bool NodeConnectorContext::may_connect(const sockaddr& address) const {
  return !sandbox_ || sandbox_->may_connect(subject_.plan->spec, address);
}

void NodeConnectorContext::warn(std::string_view text) const {
  log(LogLevel::warn, title() + ": " + redacted(text), {subject_.plan->spec.name});
}

std::string NodeConnectorContext::title() const {
  return "the " + subject_.role + " " + quote(subject_.name) + " of the app " + quote(app());
}

std::string NodeConnectorContext::redacted(std::string_view text) const {
  try {
    return redact(secrets(), text);
  } catch (const Error&) {
    return std::string{text};  // Then it cannot have read them either.
  }
}

SecretsPtr NodeConnectorContext::secrets() const {
  const AppSpec& spec = subject_.plan->spec;
  return secrets_ ? secrets_(spec) : secrets_from_environment(spec.secrets);
}

}  // namespace sakia::impl
