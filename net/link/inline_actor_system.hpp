#pragma once

#include <caf/fwd.hpp>

#include <functional>
#include <memory>

namespace sakia::impl {

/// A CAF actor system with no thread and no socket: its actors run only within `run`. Make, use
/// and destroy it on one thread, and send to its actors only from there.
class InlineActorSystem {
 public:
  /// `on_mail` is called when an actor gets mail. It must arrange for a later `run`.
  InlineActorSystem(const std::function<void(caf::actor_system_config&)>& add_types,
                    std::function<void()> on_mail);
  ~InlineActorSystem();

  [[nodiscard]] caf::actor_system& get();
  /// Runs actors until none has mail.
  void run();

 private:
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace sakia::impl
