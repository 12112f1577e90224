#include "server/cluster/code_supply.hpp"

#include "core/log.hpp"
#include "core/text.hpp"
#include "net/etcd/rendezvous.hpp"

#include <utility>

namespace sakia::impl {

void CodeSupply::load(CodeName name,
                      std::function<void(std::variant<LoadedCode, std::string>)> done) {
  loaders_.post([this, name = std::move(name), done = std::move(done)] { done(load_now(name)); });
}

std::variant<LoadedCode, std::string> CodeSupply::load_now(const CodeName& name) {
  if (is_stopping_) return "the node is stopping";
  try {
    // The plan keeps its files.
    return LoadedCode{service_.node().load_for_peer(service_.code().plan_of(name))};
  } catch (const std::exception& error) {
    return service_.code().folder_of(name).for_author(error.what());
  }
}

void CodeSupply::see(const ClusterView& view) {
  std::vector<CodeName> deployed;
  std::set<std::uint64_t> tried;
  const std::lock_guard lock{mutex_};
  has_failed_ = false;
  for (const auto& [app, versions] : view.apps) {
    const bool is_standby = view.standby_of(app) == node_;
    for (const auto& [number, hash] : versions) {
      const CodeName& name = deployed.emplace_back(CodeName{app, number, hash});
      if (!is_standby) continue;
      tried.insert(number);
      if (tried_.contains(number)) continue;
      ++unprepared_;
      preparer_.post([this, name] {
        if (!is_stopping_) prepare(name);
        --unprepared_;
      });
    }
  }
  tried_ = std::move(tried);
  deployed_ = std::move(deployed);
  if (!is_tidying_.exchange(true)) loaders_.post([this] { tidy(); });
}

void CodeSupply::try_out(const ClusterView& view) {
  const std::vector<std::string_view> candidates = view.candidates();
  for (const auto& [app, versions] : view.apps) {
    const auto owner = view.owners.find(app);
    if (versions.empty() || owner == view.owners.end() || owner->second.node == node_) continue;
    if (view.facts.at(app).is_broken || first_node(app, candidates) != node_) continue;
    std::string failure;
    // Any will do, since some may be on their way out.
    for (auto version = versions.rbegin(); version != versions.rend(); ++version) {
      const auto end = load_now({app, version->first, version->second});
      const auto* loaded = std::get_if<LoadedCode>(&end);
      failure = loaded != nullptr ? "" : std::get<std::string>(end);
      if (loaded == nullptr) continue;
      service_.node().retire(loaded->handle, [] {});
      break;
    }
    if (!failure.empty()) {
      throw Outage{"it would take over the app " + quote(app) +
                   ", which does not load here: " + failure};
    }
  }
}

void CodeSupply::tidy() {
  std::unique_lock lock{mutex_};
  const std::vector<CodeName> deployed = deployed_;
  is_tidying_ = false;
  lock.unlock();
  service_.code().keep_only(deployed);
}

void CodeSupply::prepare(const CodeName& name) {
  try {
    service_.code().plan_of(name);
    log(LogLevel::info, "ready to take over the version " + name.hash, {name.app});
  } catch (const Outage&) {
    const std::lock_guard lock{mutex_};
    tried_.erase(name.deployment);
    has_failed_ = true;
  } catch (const std::exception& error) {
    log(LogLevel::warn, "cannot prepare the version " + name.hash + " here: " + error.what(),
        {name.app});
  }
}

}  // namespace sakia::impl
