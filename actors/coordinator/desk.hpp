#pragma once

#include "actors/app_handle.hpp"
#include "actors/coordinator/checkpoint_coordinator.hpp"

namespace sakia::impl {

/// How a server's coordinator reaches its `CheckpointCoordinator`, whose calls these are: directly,
/// or in a cluster through the `ClusterRouter`.
class Desk {
 public:
  Desk() = default;
  Desk(const Desk&) = delete;
  virtual ~Desk() = default;

  virtual void load(const AppHandle& app) = 0;
  virtual void apply(CoordinatorCall call) = 0;
  virtual void hear(AppId from, std::vector<News> news) = 0;
  virtual void lose(AppId app, const std::string& cause) = 0;
  /// The checkpoint coordinator has unloaded it.
  virtual void remove(AppId /*app*/) {}

  /// A turn follows each of the calls above, and comes at `next_timer`. In it, events are taken.
  virtual void begin_turn() = 0;
  virtual std::vector<Event> take_events(AppId app) = 0;
  [[nodiscard]] virtual Time next_timer() const = 0;
};

class LoneDesk final : public Desk {
 public:
  LoneDesk(CheckpointCoordinator& checkpoint_coordinator, std::function<Time()> now)
      : checkpoint_coordinator_{checkpoint_coordinator}, now_{std::move(now)} {}

  void load(const AppHandle& app) override {
    checkpoint_coordinator_.load(app.id, app.plan, app.access);
  }
  void apply(CoordinatorCall call) override {
    checkpoint_coordinator_.apply(std::move(call), now_());
  }
  void hear(AppId from, std::vector<News> news) override {
    checkpoint_coordinator_.hear(from, std::move(news), now_());
  }
  void lose(AppId app, const std::string& cause) override {
    checkpoint_coordinator_.lose(app, cause, now_());
  }
  void begin_turn() override { checkpoint_coordinator_.advance(now_()); }
  std::vector<Event> take_events(AppId app) override {
    return checkpoint_coordinator_.take_events(app, now_());
  }
  [[nodiscard]] Time next_timer() const override { return checkpoint_coordinator_.next_timer(); }

 private:
  CheckpointCoordinator& checkpoint_coordinator_;
  std::function<Time()> now_;
};

}  // namespace sakia::impl
