#include "server/gateway/scatter_gather.hpp"

#include "core/units.hpp"

#include <algorithm>
#include <atomic>

namespace sakia::impl {

struct ScatterGather::Shared {
  std::unique_ptr<ClusterQuery> cluster_query;
  std::atomic<bool> wants_round{false};
};

class ScatterGather::Question final : private CallListener {
 public:
  Question(ScatterGather& scatter_gather, const Member& node, const std::string& target)
      : answer{node}, scatter_gather_{scatter_gather} {
    NodeCaller& nodes = scatter_gather.nodes_;
    try {
      const std::string fields = NodeCaller::fields_for(node);
      call_ = nodes.client.start(nodes.upstream_of(node),
                                 {.method = "GET", .target = target, .fields = fields}, *this);
    } catch (const Error& error) {
      answer.text = error.what();
    }
  }

  [[nodiscard]] bool is_open() const { return call_ != nullptr; }

  void give_up(std::string cause) {
    if (!is_open()) return;
    call_.reset();
    answer.status = 0;
    answer.text = std::move(cause);
  }

  Findings::FromNode answer;

 private:
  static constexpr std::size_t largest_answer = 64 * limits::mib;

  void on_head(const ResponseHead& head) override { answer.status = head.status; }

  void on_body(std::string_view piece) override {
    if (answer.text.append(piece).size() <= largest_answer) return;
    on_failure({.text = "its answer passes the limit of " + format_size(largest_answer)});
  }

  void on_end() override {
    call_.reset();
    scatter_gather_.conclude_if_answered();
  }

  void on_failure(const CallFailure& failure) override {
    give_up(failure.text);
    scatter_gather_.conclude_if_answered();
  }

  ScatterGather& scatter_gather_;
  CallPtr call_;
};

ScatterGather::ScatterGather(NodeCaller& nodes, Reporter& reporter,
                             std::unique_ptr<ClusterQuery> cluster_query, Responder responder)
    : nodes_{nodes},
      reporter_{reporter},
      pace_{cluster_query->pace()},
      shared_{std::make_shared<Shared>()},
      responder_{std::move(responder)},
      begun_at_{uptime()} {
  shared_->cluster_query = std::move(cluster_query);
  ask();
}

ScatterGather::~ScatterGather() = default;

void ScatterGather::tick(Duration now, const ClusterView* changed) {
  if (!is_asking_) {
    if (now - concluded_at_ >= pace_.pause && shared_->wants_round.exchange(false)) ask();
    return;
  }
  for (Question& question : questions_) {
    if (changed != nullptr && find_member(*changed, question.answer.node) == nullptr) {
      question.give_up("it has left the cluster");
    } else if (now - asked_at_ >= pace_.answer_time) {
      question.give_up("it did not answer within " + format_duration(pace_.answer_time));
    }
  }
  conclude_if_answered();
}

void ScatterGather::ask() {
  questions_.clear();
  is_asking_ = true;
  asked_at_ = uptime();
  const auto view = nodes_.directory.view();
  for (const auto& [name, node] : view->members) {
    const auto target = shared_->cluster_query->question_for(node, *view);
    if (target) questions_.emplace_back(*this, node, *target);
  }
  conclude_if_answered();
}

void ScatterGather::conclude_if_answered() {
  if (std::ranges::any_of(questions_, &Question::is_open)) return;
  is_asking_ = false;
  concluded_at_ = uptime();
  Findings findings{.apps = nodes_.directory.apps(),
                    .is_last = concluded_at_ - begun_at_ >= pace_.patience};
  for (Question& question : questions_) findings.answers.push_back(std::move(question.answer));
  reporter_.answer(responder_, [shared = shared_, findings = std::move(findings)] {
    auto response = shared->cluster_query->conclude(findings);
    shared->wants_round = !response;
    return response;
  });
}

}  // namespace sakia::impl
