#pragma once

#include "actors/deploys/app_updater.hpp"
#include "actors/deploys/secret_admin.hpp"
#include "actors/partitions/followers.hpp"
#include "actors/sources/source_runner.hpp"

#include <optional>
#include <string>
#include <string_view>

namespace sakia::impl {

/// Describes, pauses, drains and deletes apps and their triggers. `Service` documents the calls.
class AppAdmin {
 public:
  AppAdmin(const ServiceContext& context, AppTable& apps, LiveRequestTable& requests,
           VersionLoader& loader, AppUpdater& updater, SecretAdmin& secrets, Followers& followers,
           SourceRunner& sources)
      : context_{context},
        apps_{apps},
        requests_{requests},
        loader_{loader},
        updater_{updater},
        secrets_{secrets},
        followers_{followers},
        sources_{sources} {}

  void describe(std::string_view name, Reply<AppDetails> reply) const;
  void pause(std::string_view name, bool is_paused, Reply<AppSummary> reply);
  void remove(std::string_view name, Reply<Done> reply);
  void pause_trigger(std::string_view name, std::string_view trigger, bool is_paused,
                     Reply<TriggerSummary> reply);
  void delete_trigger(std::string_view name, std::string_view trigger, Reply<Done> reply);
  void drain(std::string_view name, std::optional<Duration> timeout, Reply<Done> reply);

 private:
  // These are `AppUpdater::Step`s.
  Async<AppSummary> set_paused(bool is_paused, const ServedAppPtr& app);
  Async<Done> remove_app(const ServedAppPtr& app);
  Async<TriggerSummary> set_trigger_paused(std::string trigger, bool is_paused,
                                           const ServedAppPtr& app);
  Async<Done> remove_trigger(std::string trigger, const ServedAppPtr& app);

  /// Waits for sources to catch up and old versions to retire, has the others fire what they hold,
  /// and waits for the records of what has ended. `flushed` counts the versions that have.
  void flush(const ServedAppPtr& app, Time deadline, const Reply<Done>& reply,
             std::size_t flushed = 0);
  /// The last step of `flush`. It starts over if a follower has requests.
  void finish_flush(const ServedAppPtr& app, Time deadline, const Reply<Done>& reply);
  void flush_soon(const ServedAppPtr& app, Time deadline, const Reply<Done>& reply);
  [[nodiscard]] std::optional<Refusal> why_not_draining(const ServedApp& app, Duration left) const;

  const ServiceContext& context_;
  AppTable& apps_;
  LiveRequestTable& requests_;
  VersionLoader& loader_;
  AppUpdater& updater_;
  SecretAdmin& secrets_;
  Followers& followers_;
  SourceRunner& sources_;
};

}  // namespace sakia::impl
