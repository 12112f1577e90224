#include "actors/deploys/version_code.hpp"

#include "actors/apps/sha256.hpp"
#include "actors/schedules/timetable.hpp"
#include "connectors/built_in.hpp"
#include "core/log.hpp"
#include "executor/build/compiler.hpp"
#include "triggers/plugin.hpp"

namespace sakia::impl {
namespace {

/// A hash of all that a version's processes depend on: the runtime, its files, which `hash` names,
/// its environment and its limits.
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

}  // namespace

VersionCode::VersionCode(const ServiceOptions& options, AppStore& scratch, Ownership* cluster)
    : options_{options} {
  const std::filesystem::path& folder = options.node.data_folder;
  if (cluster != nullptr) {
    cache_.emplace(folder, triggers_, options.node.sandbox.get(), scratch, *cluster);
  }
  triggers_.add(built_in_connectors());
  if (!options.plugins.empty()) crashes_.emplace(folder / "plugin-calls", options.plugins);
  for (const std::filesystem::path& plugin : options.plugins) {
    try {
      triggers_.add(read_plugin(plugin, compile_plugin));
    } catch (const PluginCrashed& error) {
      plugin_trouble_ = error.what();
      log(LogLevel::error, "going on without a plug-in: " + plugin_trouble_);
    }
  }
}

std::shared_ptr<void> VersionCode::add(const CodeName& name, std::span<const ObjectPtr> files) {
  if (cache_) return cache_->add(name, files);
  folder_of(name.deployment).write(files);
  return nullptr;
}

VersionPtr VersionCode::load(Node& node, const std::string& app, const StoredVersion& stored) {
  const CodeName code{app, stored.number, stored.hash};
  const auto folder = cache_ ? cache_->folder_of(code) : folder_of(stored.number);
  try {
    const auto plan =
        cache_ ? cache_->plan_of(code) : folder.build(app, triggers_, options_.node.sandbox.get());
    std::vector<TimetablePtr> schedules;
    for (const ScheduleSpec& schedule : plan->spec.schedules) {
      schedules.push_back(std::make_shared<const Timetable>(schedule));
    }
    auto version = std::make_shared<ServedVersion>(ServedVersion{stored, node.load(plan, {})});
    version->schedules = std::move(schedules);
    version->has_side_effects = plan->has_side_effects();
    version->routes = std::make_shared<const RouteMap>(plan->spec);
    version->service = service_id(*plan, stored.hash, options_);
    return version;
  } catch (const Outage&) {
    throw;
  } catch (const std::exception&) {
    const Refusal refusal = current_refusal();
    const bool lacks_plugin =
        !plugin_trouble_.empty() && refusal.detail.find("unknown custom type") != std::string::npos;
    refuse({refusal.kind, folder.for_author(refusal.detail) +
                              (lacks_plugin ? " (" + plugin_trouble_ + ")" : "")});
  }
}

void VersionCode::remove(std::uint64_t version) const {
  if (!cache_) folder_of(version).remove();  // The cache tidies itself.
}

}  // namespace sakia::impl
