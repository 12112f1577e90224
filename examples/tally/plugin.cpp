#include "tally.hpp"

SAKIA_PLUGIN(extensions) { sakia::add_bucket_actor<Tally>(extensions, "tally"); }
