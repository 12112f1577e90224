#include "buckets/workflow/request_children.hpp"

#include "core/text.hpp"

#include <map>
#include <string_view>
#include <utility>
#include <vector>

namespace sakia::impl {
namespace {

constexpr std::string_view child_text_start = "the child request ";

std::string describe_child(const ChildCall& call, RequestId id) {
  return std::string{child_text_start} + (id == RequestId{} ? "" : to_string(id) + " ") + "to " +
         quote(call.entry) + (call.app.empty() ? "" : " of the app " + quote(call.app));
}

}  // namespace

const RequestChildren::Child& RequestChildren::insert(ChildCall call) {
  const auto bucket_named = [this](const std::string& name) -> std::optional<BucketIndex> {
    if (name.empty()) return std::nullopt;
    return require_name(scope_.buckets, "bucket", name);
  };
  Child child{nullptr, bucket_named(call.reply_to), bucket_named(call.on_failure)};
  for (const auto& bucket : {child.reply_to, child.on_failure}) {
    if (bucket) pending_.add_coming(*bucket);
  }
  const std::uint64_t number = call.number;
  child.call = std::make_shared<const ChildCall>(std::move(call));
  return children_.emplace_hint(children_.end(), number, std::move(child))->second;
}

void RequestChildren::add(ChildCall call, const RequestInfo& parent, Duration timeout) {
  call.number = ++last_;
  const Child& child = insert(std::move(call));
  if (scope_.is_server) return;
  news::Call start{
      {parent.id, parent.parent.depth + 1, child.call->is_awaited()}, timeout, child.call};
  if (scope_.validator && scope_.validator->is_tied(parent.id)) {
    scope_.tied_calls.push_back(std::move(start));
  } else {
    scope_.out.news.emplace_back(std::move(start));
  }
}

const RequestChildren::Child* RequestChildren::find(std::uint64_t number) const {
  const auto found = children_.find(number);
  return found == children_.end() ? nullptr : &found->second;
}

RequestChildren::Child RequestChildren::take(std::uint64_t number) {
  Child child = std::move(children_.extract(number).mapped());
  for (const auto& bucket : {child.reply_to, child.on_failure}) {
    if (bucket) pending_.remove_coming(*bucket);
  }
  if (changes_ != nullptr && number <= last_saved_) {
    changes_->delta.ended_children.push_back(number);
    changes_->released.push_back(child.call->input);
  }
  return child;
}

void RequestChildren::drop_if(const std::function<bool(BucketIndex)>& is_finished) {
  std::vector<std::uint64_t> needless;
  for (const auto& [number, child] : children_) {
    if (child.reply_to && is_finished(*child.reply_to)) needless.push_back(number);
  }
  for (const std::uint64_t number : needless) take(number);
}

void RequestChildren::save(Checkpoint& checkpoint) {
  checkpoint.last_child = last_saved_ = last_;
  checkpoint.children.reserve(children_.size());
  for (const auto& [number, child] : children_) checkpoint.children.push_back(*child.call);
}

void RequestChildren::save_changes(Checkpoint& delta) {
  for (auto child = children_.upper_bound(last_saved_); child != children_.end(); ++child) {
    delta.children.push_back(*child->second.call);
  }
  delta.last_child = last_saved_ = last_;
}

void RequestChildren::restore_detached(const Checkpoint& checkpoint) {
  last_ = last_saved_ = checkpoint.last_child;
  for (const ChildCall& call : checkpoint.children) {
    if (!call.is_awaited()) insert(call);
  }
}

void RequestChildren::restore_awaited(const Checkpoint& checkpoint) {
  for (const ChildCall& call : checkpoint.children) {
    if (call.is_awaited()) insert(call);
  }
}

std::vector<DetachedCall> RequestChildren::unstarted(const RequestInfo& parent) const {
  std::vector<DetachedCall> calls;
  for (const auto& [number, child] : children_) {
    if (child.call->is_awaited() || number == failed_) continue;
    calls.push_back({*child.call, {parent.id, parent.parent.depth + 1, false}});
  }
  return calls;
}

std::string RequestChildren::describe() const {
  if (empty()) return {};
  const ChildCall& first = *children_.begin()->second.call;
  return describe_child(first, {}) + (first.is_awaited() ? " had not ended" : " had not started");
}

void RequestChildren::describe(RequestActivity& activity) const {
  std::map<std::string_view, std::uint64_t> counts;
  for (const auto& [number, child] : children_) {
    ++counts[child.reply_to ? child.call->reply_to : child.call->on_failure];
  }
  for (const auto& [bucket, count] : counts) {
    activity.waits.push_back({.bucket = std::string{bucket},
                              .text = "waits for " + counted(count, "child request") +
                                      (bucket.empty() ? " to start" : "")});
  }
}

std::string describe_child_failure(const ChildCall& call, const event::ChildResult& result) {
  // In a deep tree, only the request that failed first is of interest.
  if (result.error.starts_with(child_text_start)) return result.error;
  return describe_child(call, result.child) +
         (result.child == RequestId{} ? " cannot start: " : " failed: ") + result.error;
}

}  // namespace sakia::impl
