#include "throttle.hpp"

SAKIA_PLUGIN(extensions) { sakia::add_bucket_actor<Throttle>(extensions, "throttle"); }
