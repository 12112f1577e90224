// A CAF actor of your own in a bucket's place. See docs/bucket-actors.md.
// This is the only public header that shows CAF.
#pragma once

#include <sakia/extensions.hpp>
#include <sakia/held_object.hpp>
#include <sakia/settings.hpp>

#include <caf/actor_system.hpp>
#include <caf/allowed_unsafe_message_type.hpp>
#include <caf/typed_actor.hpp>
#include <caf/typed_event_based_actor.hpp>

#include <any>
#include <exception>
#include <functional>
#include <string>
#include <utility>

CAF_ALLOW_UNSAFE_MESSAGE_TYPE(sakia::HeldObject)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(sakia::RequestClosed)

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

/// Adds to `Actor` what its supervisor needs to know of a failure.
template <class Actor>
class Supervised final : public Actor {
 public:
  template <class Options>
  Supervised(caf::actor_config& config, const BucketPort& port, const Options& options)
      : Actor{config, port, options} {
    this->set_exception_handler([port](caf::scheduled_actor* self, std::exception_ptr& thrown) {
      const auto* element = self->current_mailbox_element();
      if (element != nullptr && element->content().match_elements<HeldObject>()) {
        blame(port, element->content().get_as<HeldObject>(0));
      }
      return as_exit_reason(thrown);
    });
  }
};

}  // namespace detail

/// Names a type for triggers of the kind `custom`. `Actor` is a class-based typed actor whose
/// interface includes `BucketActor`'s, with
///
///     struct Options { explicit Options(const sakia::Settings&); };
///     Actor(caf::actor_config&, sakia::BucketPort, Options);
///
/// One runs on CAF's pool for each such trigger. If it stops, another starts in its place.
template <class Actor>
Extensions& add_bucket_actor(Extensions& extensions, std::string name) {
  detail::add_actor_type(extensions, std::move(name), [](const Settings& settings) -> std::any {
    return detail::SpawnBucketActor{[options = typename Actor::Options{settings}](
                                        caf::actor_system& system, const BucketPort& port) {
      // Lazily, so that each of its turns has a message that a crash can be charged to.
      return BucketActor{system.spawn<detail::Supervised<Actor>, caf::lazy_init>(port, options)};
    }};
  });
  return extensions;
}

}  // namespace sakia
