#include "buckets/workflow/trigger_host.hpp"

#include <gtest/gtest.h>

#include <random>
#include <set>

namespace sakia::impl {
namespace {

class Hoarder final : public Trigger {
  void on_object(const ObjectRef& /*object*/, TriggerContext& /*ctx*/) override {}
};

TEST(TriggerHost, FindsExactlyWhatItHoldsWhateverTheGapsBetweenIds) {
  for (const unsigned widest_gap : {1, 2, 10}) {
    std::minstd_rand dice{widest_gap};
    TriggerEffects effects;
    TriggerHost host{0, std::make_unique<Hoarder>(), effects};
    std::set<ObjectId> held;
    for (std::uint64_t last = 0; last < 2000;) {
      const ObjectId id{last += 1 + dice() % widest_gap};
      host.give(std::make_shared<StoredObject>(ObjectRef{.id = id}, Payload{}, nullptr), {});
      held.insert(id);
      for (auto tries = dice() % 8; tries > 0; --tries) {
        const ObjectId wanted{dice() % (last + 3)};
        const ObjectPtr taken = host.take(wanted);
        ASSERT_EQ(taken != nullptr, held.erase(wanted) == 1);
        ASSERT_TRUE(!taken || taken->ref().id == wanted);
      }
      ASSERT_EQ(host.held_count(), held.size());
    }
  }
}

}  // namespace
}  // namespace sakia::impl
