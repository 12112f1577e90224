#include <sakia/extensions.hpp>

#include <utility>
#include <vector>

namespace {

/// Fires on each three objects.
class Triples final : public sakia::Trigger {
 public:
  explicit Triples(const sakia::Settings& /*settings*/) {}

  void on_object(const sakia::ObjectRef& object, sakia::TriggerContext& ctx) override {
    held_.push_back(object.id);
    if (held_.size() == 3) ctx.fire(std::exchange(held_, {}));
  }

 private:
  std::vector<sakia::ObjectId> held_;
};

}  // namespace

SAKIA_PLUGIN(extensions) {
  extensions.add_trigger<Triples>("triples", sakia::TriggerScope::per_request);
  extensions.add_trigger<Triples>("shared_triples", sakia::TriggerScope::across_requests);
}
