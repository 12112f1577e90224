#include "server/gateway/partition_caller.hpp"

#include "core/text.hpp"
#include "net/async/strand.hpp"

#include <utility>

namespace sakia::impl {

class PartitionCaller::Post final : private CallListener {
 public:
  Post(PartitionCaller& caller, std::string body, Reply<std::string> reply)
      : caller_{caller}, unsent_{std::move(body)}, reply_{std::move(reply)} {}

  /// `place` is its own in the caller's list. It leaves that as it answers.
  void begin(std::list<Post>::iterator place, const Member* node, std::string_view target) {
    place_ = place;
    try {
      if (node == nullptr) throw Error{"it has left the cluster"};
      Upstream upstream = caller_.nodes_.upstream_of(*node);
      upstream.silence = limits::terms_time;
      const std::string fields = NodeCaller::fields_for(*node);
      call_ = caller_.client_.start(
          upstream,
          {.method = "POST", .target = target, .fields = fields, .body_size = unsent_.size()},
          *this);
    } catch (const Error& error) {
      reply_ = caller_.service_.strand().on_loop(std::move(reply_));
      on_failure({.text = error.what()});
    }
  }

 private:
  void on_room() override {
    if (unsent_.empty()) return;
    call_->write(std::exchange(unsent_, {}));
    call_->end_body();
  }
  void on_head(const ResponseHead& head) override { status_ = head.status; }
  void on_body(std::string_view piece) override {
    if (received_.append(piece).size() > largest_body) on_failure({.text = "it says too much"});
  }
  void on_end() override {
    if (status_ == 200) return answer(std::move(received_));
    answer(Refusal{static_cast<Refusal::Kind>(status_), std::move(received_)});
  }
  void on_failure(const CallFailure& failure) override {
    answer(Refusal{Refusal::Kind::unavailable, failure.text});
  }

  void answer(Answer<std::string> result) {
    const Reply<std::string> reply = std::move(reply_);
    caller_.open_.erase(place_);
    reply(std::move(result));
  }

  PartitionCaller& caller_;
  std::string unsent_;
  Reply<std::string> reply_;
  std::list<Post>::iterator place_;
  CallPtr call_;
  int status_ = 0;
  std::string received_;
};

PartitionCaller::PartitionCaller(Loop& loop, Service& service, const Directory& directory,
                                 std::optional<TlsContext> tls)
    : service_{service}, client_{loop}, nodes_{directory, client_, std::move(tls)} {
  service_.reach_followers_with(this);
}

PartitionCaller::~PartitionCaller() { service_.reach_followers_with(nullptr); }

void PartitionCaller::send_terms(NodeId to, std::string terms, Reply<std::string> reply) {
  const auto view = nodes_.directory.view();
  post(find_member(*view, to), terms_path, std::move(terms), std::move(reply));
}

void PartitionCaller::invite(const std::string& app) {
  const auto view = nodes_.directory.view();
  const auto owner = view->owners.find(app);
  if (owner == view->owners.end()) return;
  std::vector<std::string_view> others = view->candidates();
  std::erase(others, owner->second.node);
  for (const FollowerClaim* claim : view->followers_of(app)) std::erase(others, claim->node);
  const std::string target = std::string{invitation_path} + "?app=" + percent_encoded(app);
  for (const std::string_view name : others) {
    post(&view->members.at(std::string{name}), target, {}, [](const auto&) {});
  }
}

void PartitionCaller::post(const Member* node, std::string_view target, std::string body,
                           Reply<std::string> reply) {
  const auto place = open_.emplace(open_.end(), *this, std::move(body), std::move(reply));
  place->begin(place, node, target);
}

}  // namespace sakia::impl
