#pragma once

#include "actors/apps/app_table.hpp"
#include "actors/deploys/version_loader.hpp"
#include "net/async/turn_queue.hpp"

#include <functional>
#include <string>
#include <vector>

namespace sakia::impl {

/// Stores changes to an app's record, and makes them true in the table and the node. A change waits
/// for a write, so coroutines take turns: only the one that has the turn may make any. All apps
/// share the turn, since a change also checks their routes against each other.
class AppUpdater {
 public:
  /// Changes an app, with the turn.
  template <class T>
  using Step = std::function<Async<T>(const ServedAppPtr&)>;

  /// As `Followers::check_previous`.
  using CheckPrevious = std::function<void(const ServedAppPtr&, std::function<void(bool)>)>;

  /// `on_change` gets an app's name after each change of its versions or controls.
  AppUpdater(const ServiceContext& context, AppTable& apps, VersionLoader& loader,
             std::function<void(const std::string&)> on_change, CheckPrevious check_previous)
      : context_{context},
        apps_{apps},
        loader_{loader},
        on_change_{std::move(on_change)},
        check_previous_{std::move(check_previous)} {}

  Async<TurnQueue::Turn> turn() { return turns_.take(); }
  /// Runs `step` on the app of that name, with the turn, and replies with its result.
  template <class T>
  void change(std::string_view name, Reply<T> reply, std::type_identity_t<Step<T>> step) {
    context_.answer(run_step(std::string{name}, std::move(step)), std::move(reply));
  }

  /// Tells the node how the app's versions are to run now.
  void apply_controls(const ServedApp& app) const;

  // The calls below need the turn.

  /// `new_files` are those of the record's newest version. Throws `Error`.
  Async<> store(const ServedApp& app, const StoredApp& record,
                std::vector<ObjectPtr> new_files = {});
  /// Adds loaded versions to the app, and gives all its versions the roles that a stored record
  /// names. A version without a role retires, once its work is done.
  void install(const ServedAppPtr& app, StoredApp record, const std::vector<VersionPtr>& added = {},
               Streams streams = {});
  Async<> set_controls(ServedApp& app, Controls controls);
  /// Drops the versions that cannot be loaded and have no work left.
  Async<> drop_needless_versions(ServedApp& app);

 private:
  template <class T>
  Async<T> run_step(std::string name, Step<T> step) {
    const TurnQueue::Turn held = co_await turn();
    if (context_.is_stopping()) refuse(server_is_stopping());
    const ServedAppPtr app = apps_.get(name);
    try {
      T result = co_await step(app);
      co_return result;
    } catch (const Error&) {
      refuse(app->storage->unless_moved(current_refusal()));
    }
  }

  /// A pointer whose last copy retires the version.
  VersionPtr pin(const VersionPtr& version);
  void retire(const VersionPtr& version);
  Async<> forget_retired(VersionPtr version);
  void announce(ServedApp& app) const;
  /// Once the previous version has no request, has it fire what only its triggers can. Each call
  /// starts a round of tries, and ends the round before.
  void flush_previous(const ServedAppPtr& app);
  void try_to_flush(const ServedAppPtr& app, std::uint64_t round);

  const ServiceContext& context_;
  AppTable& apps_;
  VersionLoader& loader_;
  const std::function<void(const std::string&)> on_change_;
  const CheckPrevious check_previous_;
  TurnQueue turns_{context_.strand};
};

}  // namespace sakia::impl
