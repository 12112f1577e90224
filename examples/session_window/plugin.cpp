#include <sakia/extensions.hpp>

#include "session_window.hpp"

SAKIA_PLUGIN(extensions) {
  extensions.add_trigger<SessionWindow>("session_window", sakia::TriggerScope::across_requests);
}
