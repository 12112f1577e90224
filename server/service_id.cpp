#include "server/service_id.hpp"

#include "server/sha256.hpp"

namespace sakia::impl {

std::string service_id(const Plan& plan, const std::string& hash, const ServiceOptions& options) {
  Sha256 id;
  id.add_field(SAKIA_VERSION);
  id.add_field(plan.spec.name);
  id.add_field(hash);  // The manifest, with its environment and limits, is among the files.
  id.add_field(options.node.sandbox ? "sandbox" : "");
  // The server fills in what the manifest leaves out.
  const ServiceSpec& service = plan.spec.service;
  for (const std::uint64_t limit :
       {std::uint64_t{options.node.executors}, service.memory.value_or(0),
        static_cast<std::uint64_t>(service.cpu_time.value_or(Duration{}).count()),
        std::uint64_t{service.processes.value_or(0)}}) {
    id.add_field(std::to_string(limit));
  }
  return id.finish();
}

}  // namespace sakia::impl
