#include "actors/coordinator/child_handover.hpp"

#include <utility>

namespace sakia::impl {

void ChildHandover::tell(Recorder& recorder, const Checkpoint& checkpoint,
                         const ChildCaller& caller) {
  for (const ChildCall& call : checkpoint.children) {
    if (call.number <= told_) continue;
    ChildStart start{call, {checkpoint.request, checkpoint.parent.depth + 1, call.is_awaited()}};
    if (call.is_awaited() && checkpoint.deadline != never) start.timeout = checkpoint.timeout;
    tell(recorder, std::move(start), caller);
  }
}

void ChildHandover::end(Recorder& recorder, RequestId request,
                        const std::vector<DetachedCall>& unstarted, const ChildCaller& caller) {
  for (const DetachedCall& one : unstarted) {
    if (one.call.number > told_) tell(recorder, {one.call, one.parent}, caller);
  }
  if (has_told_) recorder.abandon_children(request);
}

void ChildHandover::tell(Recorder& recorder, ChildStart start, const ChildCaller& caller) {
  told_ = start.call.number;
  has_told_ = true;
  if (start.call.app.empty()) start.call.app = caller.app;
  recorder.start_child(std::move(start), caller);
}

}  // namespace sakia::impl
