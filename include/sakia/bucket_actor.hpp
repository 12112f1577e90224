// A CAF actor of your own in a bucket's place. See docs/bucket-actors.md.
#pragma once

#include <sakia/extensions.hpp>
#include <sakia/held_object.hpp>
#include <sakia/settings.hpp>

#include <caf/actor_system.hpp>
#include <caf/allowed_unsafe_message_type.hpp>
#include <caf/typed_actor.hpp>
#include <caf/typed_event_based_actor.hpp>

#include <any>
#include <concepts>
#include <exception>
#include <functional>
#include <string>
#include <string_view>
#include <utility>

CAF_ALLOW_UNSAFE_MESSAGE_TYPE(sakia::HeldObject)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(sakia::RequestClosed)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(sakia::Draining)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(sakia::detail::SavePoint)

namespace sakia {

/// What the node sends to a bucket actor. Add your own messages with `BucketActor::extend<...>`.
using BucketActor = caf::typed_actor<caf::reacts_to<HeldObject>, caf::reacts_to<RequestClosed>>;

namespace detail {

using SpawnBucketActor = std::function<BucketActor(caf::actor_system&, BucketPort)>;

/// In place of CAF's handler, which prints to standard output, where results go.
inline caf::error as_exit_reason(const std::exception_ptr& thrown) {
  std::string what = "something that is no std::exception";
  try {
    std::rethrow_exception(thrown);
  } catch (const std::exception& error) {
    what = error.what();
  } catch (...) {
  }
  return caf::make_error(caf::sec::runtime_error, std::move(what));
}

template <class Actor>
concept Saves = requires(Actor& actor) {
  { actor.save() } -> std::convertible_to<std::string>;
};

template <class Actor>
concept Restores = requires(Actor& actor, std::string_view saved) {
  actor.restore(saved);
};

template <class Actor>
concept HearsDrain =
    caf::detail::tl_contains<typename Actor::signatures, caf::reacts_to<Draining>>::value;

/// Adds to `Actor` what its supervisor needs: the cause of a failure, and its state.
template <class Actor>
class Supervised final : public Actor {
 public:
  template <class Options>
  Supervised(caf::actor_config& config, const BucketPort& port, const Options& options)
      : Actor{config, port, options}, port_{port} {
    this->set_exception_handler([port](caf::scheduled_actor* self, std::exception_ptr& thrown) {
      const auto* element = self->current_mailbox_element();
      if (element != nullptr && element->content().match_elements<HeldObject>()) {
        port.blame(element->content().get_as<HeldObject>(0));
      }
      return as_exit_reason(thrown);
    });
  }

  void initialize() override {
    if constexpr (Saves<Actor>) {
      const std::string saved = port_.sink_->saved_state();
      if (!saved.empty()) this->restore(std::string_view{saved});
    }
    Actor::initialize();
  }

  caf::invoke_message_result consume(caf::mailbox_element& message) override {
    if (message.content().match_elements<SavePoint>()) {
      this->current_mailbox_element(&message);
      commit_state({});
      return caf::invoke_message_result::consumed;
    }
    const bool is_drain = message.content().match_elements<Draining>();
    const caf::invoke_message_result result = caf::scheduled_actor::consume(message);
    if (result == caf::invoke_message_result::skipped) return result;
    if (is_drain) {
      commit_state({.ends_drain = true});
    } else if constexpr (Saves<Actor>) {
      // The save point queues up behind the waiting messages, so a busy actor saves once for all.
      this->has_behavior() ? port_.sink_->ask_for_save_point() : commit_state({});
    }
    return result;
  }

 private:
  void commit_state(SavePoint point) {
    if constexpr (Saves<Actor>) {
      port_.sink_->commit(this->save(), point);
    } else {
      port_.sink_->commit({}, point);
    }
  }

  BucketPort port_;
};

}  // namespace detail

/// Names a type for triggers of the kind `custom`. `Actor` is a class-based typed actor whose
/// interface includes `BucketActor`'s, with
///
///     struct Options { explicit Options(const sakia::Settings&); };
///     Actor(caf::actor_config&, sakia::BucketPort, Options);
///
/// and, if its state is to survive a restart, with these public members:
///
///     std::string save() const;
///     void restore(std::string_view saved);
///
/// One runs on CAF's pool for each such trigger. If it stops, another starts in its place.
template <class Actor>
Extensions& add_bucket_actor(Extensions& extensions, std::string name) {
  static_assert(detail::Saves<Actor> == detail::Restores<Actor>,
                "a bucket actor that keeps state needs both of these, as public members: "
                "std::string save() const, and void restore(std::string_view)");
  detail::add_actor_type(extensions, std::move(name), [](const Settings& settings) -> std::any {
    detail::SpawnBucketActor spawn = [options = typename Actor::Options{settings}](
                                         caf::actor_system& system, const BucketPort& port) {
      // Lazily, so that each of its turns has a message that a crash can be charged to.
      return BucketActor{system.spawn<detail::Supervised<Actor>, caf::lazy_init>(port, options)};
    };
    return detail::ActorType{std::move(spawn), detail::Saves<Actor>, detail::HearsDrain<Actor>};
  });
  return extensions;
}

}  // namespace sakia
