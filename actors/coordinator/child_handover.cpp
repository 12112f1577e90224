#include "actors/coordinator/child_handover.hpp"

#include <utility>

namespace sakia::impl {

void ChildHandover::tell(Recorder& recorder, const Checkpoint& checkpoint,
                         const ChildCaller& caller) {
  for (const ChildCall& call : checkpoint.children) {
    if (call.number <= told_) continue;
    ChildStart start{call, {checkpoint.request, checkpoint.parent.depth + 1, call.is_awaited()}};
    if (call.is_awaited() && checkpoint.deadline != never) start.timeout = checkpoint.timeout;
    if (start.call.app.empty()) start.call.app = caller.app;
    told_ = call.number;
    has_told_ = true;
    recorder.start_child(std::move(start), caller);
  }
}

}  // namespace sakia::impl
