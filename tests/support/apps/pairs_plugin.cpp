// A bucket actor that joins objects two by two, and numbers the pairs. It saves its count, and has
// neither a timer nor a handler for `Draining`, so it may hold an object for ever.
#include <sakia/bucket_actor.hpp>

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace {

class Pairs : public sakia::BucketActor::base {
 public:
  struct Options {
    explicit Options(const sakia::Settings& /*settings*/) {}
  };

  Pairs(caf::actor_config& config, sakia::BucketPort port, Options /*options*/)
      : sakia::BucketActor::base{config}, port_{std::move(port)} {}

  behavior_type make_behavior() override {
    return {
        [this](sakia::HeldObject& object) {
          held_.push_back(std::move(object));
          if (held_.size() < 2) return;
          std::string pair = std::to_string(++count_) + " ";
          pair.append(held_[0].text()).append(" ").append(held_[1].text());
          port_.emit(sakia::NewObject{.bytes = std::move(pair)}, held_);
          held_.clear();
        },
        [](const sakia::RequestClosed&) {},
    };
  }

  [[nodiscard]] std::string save() const { return std::to_string(count_); }
  void restore(std::string_view saved) { count_ = std::stoi(std::string{saved}); }

 private:
  sakia::BucketPort port_;
  std::vector<sakia::HeldObject> held_;
  int count_ = 0;
};

}  // namespace

SAKIA_PLUGIN(extensions) { sakia::add_bucket_actor<Pairs>(extensions, "pairs"); }
