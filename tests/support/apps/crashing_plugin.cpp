// Triggers and a bucket actor that end their process on an object whose key says how.
#include <sakia/bucket_actor.hpp>

#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <vector>

namespace {

/// While the file that CRASH_WHILE names has that ending.
void crash_if_asked(const char* when) {
  const char* file = std::getenv("CRASH_WHILE");  // NOLINT(concurrency-mt-unsafe): only read
  if (file != nullptr && std::filesystem::exists(std::string{file} + when)) std::abort();
}

void crash_on(std::string_view key) {
  if (key == "segv") std::raise(SIGSEGV);
  if (key == "abort") std::abort();
  if (key == "exit") ::_exit(3);
}

class Pass : public sakia::Trigger {
 public:
  Pass() { crash_if_asked("made"); }
  void on_object(const sakia::ObjectRef& object, sakia::TriggerContext& ctx) override {
    crash_on(object.key);
    ctx.fire(object.id);
  }
};

using Interface = sakia::BucketActor::extend<caf::reacts_to<int>>;

/// It looks at an object with the key "later" only on a message of its own.
class PassingActor : public Interface::base {
 public:
  struct Options {
    explicit Options(const sakia::Settings& /*settings*/) {}
  };

  PassingActor(caf::actor_config& config, sakia::BucketPort port, Options /*options*/)
      : Interface::base{config}, port_{std::move(port)} {}

  behavior_type make_behavior() override {
    return {[this](sakia::HeldObject& object) {
              crash_on(object.key());
              if (object.key() != "later") return port_.fire(object);
              held_.push_back(std::move(object));
              send(Interface{this}, 0);
            },
            [](const sakia::RequestClosed&) {}, [](int) { crash_on("abort"); }};
  }

 private:
  sakia::BucketPort port_;
  std::vector<sakia::HeldObject> held_;
};

}  // namespace

SAKIA_PLUGIN(extensions) {
  crash_if_asked("loaded");
  extensions.add_trigger<Pass>("own");
  extensions.add_trigger<Pass>("shared", sakia::TriggerScope::across_requests);
  sakia::add_bucket_actor<PassingActor>(extensions, "actor");
}
