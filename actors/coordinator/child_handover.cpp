#include "actors/coordinator/child_handover.hpp"

#include <utility>

namespace sakia::impl {

void ChildHandover::tell(Recorder& recorder, const Checkpoint& checkpoint,
                         const ChildCaller& caller) {
  for (const ChildCall& call : checkpoint.children) tell(recorder, checkpoint, call, caller);
}

void ChildHandover::end(Recorder& recorder, RequestId request, const Checkpoint* last,
                        const ChildCaller& caller) {
  if (last != nullptr) {
    for (const ChildCall& call : last->children) {
      if (!call.is_awaited()) tell(recorder, *last, call, caller);
    }
  }
  if (has_told_) recorder.abandon_children(request);
}

void ChildHandover::tell(Recorder& recorder, const Checkpoint& checkpoint, const ChildCall& call,
                         const ChildCaller& caller) {
  if (call.number <= told_) return;
  told_ = call.number;
  has_told_ = true;
  ChildStart start{call, {checkpoint.request, checkpoint.parent.depth + 1, call.is_awaited()}};
  if (call.app.empty()) start.call.app = caller.app;
  if (call.is_awaited() && checkpoint.deadline != never) start.timeout = checkpoint.timeout;
  recorder.start_child(std::move(start), caller);
}

}  // namespace sakia::impl
