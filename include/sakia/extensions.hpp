// Your own triggers, sources and sinks, and plug-ins that bring them. See docs/extending.md.
#pragma once

#include <sakia/error.hpp>
#include <sakia/settings.hpp>
#include <sakia/trigger.hpp>

#include <any>
#include <concepts>
#include <functional>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace sakia {

enum class TriggerScope {
  per_request,      ///< One instance for each request, whose firings belong to that request.
  across_requests,  ///< One instance for the app; each firing is a request of its own.
  /// The same, and an object waits up to a second for those of older requests. For event time.
  across_requests_in_order,
};

class ConnectorContext;
class Extensions;
class StreamSink;
class StreamSource;

/// Opens a source or a sink whose settings have been read. See <sakia/connector.hpp>.
using OpenSource = std::function<std::unique_ptr<StreamSource>(const ConnectorContext&)>;
using OpenSink = std::function<std::unique_ptr<StreamSink>(const ConnectorContext&)>;

namespace detail {

/// A named type. It has one of the four makers.
struct Extension {
  std::string name;
  TriggerScope scope = TriggerScope::per_request;
  std::function<std::unique_ptr<Trigger>(const Settings&)> make_trigger{};
  std::function<std::any(const Settings&)> make_actor{};
  std::function<OpenSource(const Settings&)> make_source{};
  std::function<OpenSink(const Settings&)> make_sink{};
};

/// What `make_actor` may return, to say more of an actor than how to spawn it.
struct ActorType {
  std::any spawn;
  bool saves_state = false;
  bool hears_drain = false;
};

inline const std::vector<Extension>& types_of(const Extensions& extensions);

/// Adds a type of bucket actor. `make` is called once for each use of it in an app, reads all its
/// settings, and returns what the node needs to spawn it.
inline void add_actor_type(Extensions& extensions, std::string name,
                           std::function<std::any(const Settings&)> make);

}  // namespace detail

/// Named types for triggers of the kind `custom`, and kinds of source and sink. They run inside the
/// node.
class Extensions {
 public:
  using MakeTrigger = std::function<std::unique_ptr<Trigger>(const Settings&)>;

  /// `T` is constructed from `const Settings&`, or else from nothing.
  template <std::derived_from<Trigger> T>
  Extensions& add_trigger(std::string name, TriggerScope scope = TriggerScope::per_request) {
    return add_trigger(std::move(name), scope, []([[maybe_unused]] const Settings& settings) {
      if constexpr (std::is_constructible_v<T, const Settings&>) {
        return std::make_unique<T>(settings);
      } else {
        return std::make_unique<T>();
      }
    });
  }

  /// `make` is called once to check the settings, then on the node's thread for each instance.
  Extensions& add_trigger(std::string name, TriggerScope scope, MakeTrigger make) {
    types_.push_back({.name = std::move(name), .scope = scope, .make_trigger = std::move(make)});
    return *this;
  }

  /// Adds a `kind` for `[[sources]]`. `make` is called whenever an app is checked. It reads all its
  /// settings, and opens nothing.
  Extensions& add_source(std::string kind, std::function<OpenSource(const Settings&)> make) {
    types_.push_back({.name = std::move(kind), .make_source = std::move(make)});
    return *this;
  }

  /// The same for `[[sinks]]`.
  Extensions& add_sink(std::string kind, std::function<OpenSink(const Settings&)> make) {
    types_.push_back({.name = std::move(kind), .make_sink = std::move(make)});
    return *this;
  }

 private:
  friend const std::vector<detail::Extension>& detail::types_of(const Extensions& extensions);
  friend void detail::add_actor_type(Extensions& extensions, std::string name,
                                     std::function<std::any(const Settings&)> make);

  std::vector<detail::Extension> types_;
};

namespace detail {

inline const std::vector<Extension>& types_of(const Extensions& extensions) {
  return extensions.types_;
}

inline void add_actor_type(Extensions& extensions, std::string name,
                           std::function<std::any(const Settings&)> make) {
  extensions.types_.push_back({.name = std::move(name), .make_actor = std::move(make)});
}

/// C++ objects cross between a plug-in and the node, so both must have the same stamp. Its number
/// rises with each change to the layout of a type that a plug-in can see.
inline constexpr const char* plugin_stamp =
    "version 2 of the plug-in interface and "
#if !defined(__GLIBCXX__)
    "a standard library other than libstdc++";
#elif defined(_GLIBCXX_DEBUG)
    "libstdc++ in debug mode";
#elif !_GLIBCXX_USE_CXX11_ABI
    "libstdc++ with its old ABI";
#else
    "libstdc++";
#endif

}  // namespace detail
}  // namespace sakia

/// Makes a file a plug-in. A body follows, which adds its types to `extensions`.
// NOLINTBEGIN(bugprone-macro-parentheses): the argument names a parameter
#define SAKIA_PLUGIN(extensions)                          \
  extern "C" SAKIA_API const char* sakia_plugin_stamp() { \
    constexpr auto stamp = ::sakia::detail::plugin_stamp; \
    return stamp;                                         \
  }                                                       \
  extern "C" SAKIA_API void sakia_plugin_extend(::sakia::Extensions& extensions)
// NOLINTEND(bugprone-macro-parentheses)
