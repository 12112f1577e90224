// An app as a typed actor in your own CAF system. See docs/bucket-actors.md.
#pragma once

#include <sakia/app.hpp>
#include <sakia/error.hpp>
#include <sakia/result.hpp>

#include <caf/actor_system.hpp>
#include <caf/allowed_unsafe_message_type.hpp>
#include <caf/send.hpp>
#include <caf/typed_actor.hpp>
#include <caf/typed_event_based_actor.hpp>

#include <cstdint>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace sakia {

/// All that `App::call` takes.
struct AppCall {
  std::vector<Input> inputs;
  CallOptions options{};
};

namespace detail {
/// Tells an app's actor that its call with this number has ended.
struct CallEnded {
  std::uint64_t number = 0;
  std::optional<Result> result;
};
}  // namespace detail

}  // namespace sakia

CAF_ALLOW_UNSAFE_MESSAGE_TYPE(sakia::AppCall)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(sakia::Result)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(sakia::detail::CallEnded)

namespace sakia {

/// Answers `In...` with an `Out`. A `std::string` travels as text, and any other type as msgpack.
/// A request that does not succeed gives a `caf::error`, whose context is the cause. An `AppCall`
/// is answered with its `Result`, however it has ended.
template <class Out, class... In>
using AppActor = caf::typed_actor<typename caf::replies_to<In...>::template with<Out>,
                                  caf::replies_to<AppCall>::with<Result>>;

namespace detail {

template <class Out, class... In>
class AppActorImpl final
    : public AppActor<Out, In...>::template extend<caf::reacts_to<CallEnded>>::base {
  using Handle = typename AppActor<Out, In...>::template extend<caf::reacts_to<CallEnded>>;
  using Base = typename Handle::base;

 public:
  AppActorImpl(caf::actor_config& config, App app, CallOptions options)
      : Base{config}, app_{std::move(app)}, options_{std::move(options)} {}

  const char* name() const override { return "sakia-app"; }

  typename Base::behavior_type make_behavior() override {
    return {
        [this](const In&... values) {
          return start<Out>([&] { return AppCall{{input_of(values)...}, options_}; });
        },
        [this](const AppCall& call) { return start<Result>([&] { return call; }); },
        [this](const CallEnded& ended) {
          auto call = calls_.extract(ended.number);
          call.mapped().answer(call.mapped().promise, *ended.result);
          if (calls_.empty()) address_->set({});
        },
    };
  }

  void on_exit() override {
    address_->set({});
    for (auto& [number, call] : std::exchange(calls_, {})) {
      call.promise.deliver(caf::make_error(caf::sec::request_receiver_down));
      try {
        call.future.cancel();
      } catch (const Error&) {  // Its server is out of reach, and nobody is left to tell.
      }
    }
  }

 private:
  /// Keeps the actor alive while it has calls. A request may outlive the actor's whole system, so
  /// its handler must hold no handle of its own.
  class Address {
   public:
    void set(Handle actor) {
      const std::lock_guard lock{mutex_};
      actor_ = std::move(actor);
    }
    void send(CallEnded ended) {
      const std::lock_guard lock{mutex_};
      if (actor_) caf::anon_send(actor_, std::move(ended));
    }

   private:
    std::mutex mutex_;
    Handle actor_;
  };

  struct Call {
    Future future;
    caf::response_promise promise;
    void (*answer)(caf::response_promise&, const Result&);
  };

  static Input input_of(const std::string& text) { return Input::view(text); }
  static Input input_of(const auto& value) { return Input::value(value); }

  static caf::error error_of(caf::sec code, const std::exception& cause) {
    return caf::make_error(code, std::string{cause.what()});
  }

  template <class Answer>
  static void answer(caf::response_promise& promise, const Result& result) {
    try {
      if constexpr (std::is_same_v<Answer, Result>) {
        promise.deliver(result);
      } else if constexpr (std::is_same_v<Answer, std::string>) {
        promise.deliver(result.text());
      } else {
        promise.deliver(result.as<Answer>());
      }
    } catch (const Error& error) {
      const bool is_late = result.state() == Result::State::timed_out;
      promise.deliver(
          error_of(is_late ? caf::sec::request_timeout : caf::sec::runtime_error, error));
    }
  }

  template <class Answer, class MakeCall>
  caf::result<Answer> start(MakeCall make_call) {
    address_->set(Handle{this});
    try {
      AppCall call = make_call();
      call.options.on_result = [address = address_, number = ++last_number_,
                                own = std::move(call.options.on_result)](const Result& result) {
        address->send({number, result});
        if (own) own(result);
      };
      Future future = app_.call(call.inputs, call.options);
      calls_.emplace(last_number_,
                     Call{std::move(future), this->make_response_promise(), &answer<Answer>});
      return caf::delegated<Answer>{};
    } catch (const Error& error) {
      if (calls_.empty()) address_->set({});
      return error_of(caf::sec::runtime_error, error);
    }
  }

  App app_;
  CallOptions options_;
  std::shared_ptr<Address> address_ = std::make_shared<Address>();
  std::map<std::uint64_t, Call> calls_;
  std::uint64_t last_number_ = 0;
};

}  // namespace detail

/// An actor that makes one call of `app`, with `options`, for each message. Calls run side by side.
/// It has a thread of its own, since starting a call may wait for a disk or a server. It ends when
/// no handle and no call is left; an exit message ends it sooner, and cancels its calls.
template <class Out, class In, class... More>
AppActor<Out, In, More...> spawn_app_actor(caf::actor_system& system, App app,
                                           CallOptions options = {}) {
  if (!options.idempotency_key.empty()) {
    throw UsageError{
        "an idempotency_key would make all the actor's calls join its first; send each key in a "
        "sakia::AppCall"};
  }
  return system.spawn<detail::AppActorImpl<Out, In, More...>, caf::detached>(std::move(app),
                                                                             std::move(options));
}

/// One that answers text with text.
inline AppActor<std::string, std::string> spawn_app_actor(caf::actor_system& system, App app,
                                                          CallOptions options = {}) {
  return spawn_app_actor<std::string, std::string>(system, std::move(app), std::move(options));
}

}  // namespace sakia
