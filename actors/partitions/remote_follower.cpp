#include "actors/partitions/remote_follower.hpp"

#include <utility>

namespace sakia::impl {

void RemoteFollower::exchange(FollowerTerms terms, std::function<void(FollowerReport)> done) {
  terms_.record = std::move(terms.record);
  terms_.revision = terms.revision;
  terms_.is_deleted = terms.is_deleted;
  terms_.takes_calls = terms.takes_calls;
  terms_.elsewhere = terms.elsewhere;
  terms_.slots = std::move(terms.slots);
  terms_.versions.clear();
  for (const OfferedVersion& one : terms.versions) terms_.versions.push_back(one.stored.number);
  for (const RequestId id : terms.question.releases) terms_.releases.push_back(id);
  // The caller then waits out the follower's terms.
  if (waiting_.size() >= limits::waiting_exchanges) return;
  waiting_.push_back({std::move(terms.question), std::move(done)});
  if (waiting_.size() == 1) send();
}

void RemoteFollower::send() {
  std::size_t served = 0;
  do {
    terms_.question = waiting_[served++].question;
  } while (served < waiting_.size() && !terms_.question.wants_activity && !terms_.question.list);

  auto reply = [self = shared_from_this(), served,
                releases = terms_.releases.size()](const Answer<std::string>& answer) {
    self->on_answer(served, releases, answer);
  };
  // A deletion is true whoever tells of it, and the home soon gives up its claim.
  const bool may_tell = home_.is_sure() || terms_.is_deleted;
  if (carrier_ == nullptr || node_ == NodeId{} || !may_tell) {
    return home_.post([reply] { reply(Refusal{Refusal::Kind::unavailable, {}}); });
  }
  terms_.stamp = lease_.next_stamp();
  carrier_->send_terms(node_, encode(terms_), std::move(reply));
}

void RemoteFollower::on_answer(std::size_t served, std::size_t releases,
                               const Answer<std::string>& answer) {
  Answer<FollowerReport> decoded = answer_of<FollowerReport>([&] {
    if (const auto* refusal = std::get_if<Refusal>(&answer)) refuse(*refusal);
    return decode_report(std::get<std::string>(answer));
  });
  FollowerReport report{.is_missing = true};
  if (auto* found = std::get_if<FollowerReport>(&decoded)) {
    report = std::move(*found);
    report.slots.holder.node = node_;
    lease_.on_report(home_.uptime());
    terms_.releases.erase(terms_.releases.begin(),
                          terms_.releases.begin() + static_cast<std::ptrdiff_t>(releases));
  } else {
    if (std::get<Refusal>(decoded).kind == Refusal::Kind::moved) lease_.on_absent();
    // A follower whose terms have ended releases all by itself.
    if (lease_.end() <= home_.uptime()) terms_.releases.clear();
    served = waiting_.size();
  }

  std::vector<Waiting> answered;
  for (; served > 0; --served, waiting_.pop_front())
    answered.push_back(std::move(waiting_.front()));
  if (!waiting_.empty()) send();
  for (const Waiting& one : answered) {
    one.done(report);
    report.figures = {};  // So that they count once.
    report.ends.clear();
  }
}

}  // namespace sakia::impl
