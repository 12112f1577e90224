#pragma once

#include "actors/protocol.hpp"

#include <caf/send.hpp>

#include <memory>
#include <utility>
#include <vector>

namespace sakia::impl {

/// One start of a joined version's actors, which all own it. So it ends, and tells the loader, once
/// their executor processes are gone. It belongs to their shard's thread.
class Attachment {
 public:
  Attachment(CoordinatorActor loader, AppId loaded, msg::Member member)
      : loader_{std::move(loader)}, loaded_{loaded}, member_{member} {}
  Attachment(const Attachment&) = delete;
  ~Attachment() { caf::anon_send(loader_, msg::Detach{loaded_, member_}); }

  void attach(const CoordinatorActor& coordinator) const {
    caf::send_as(coordinator, loader_, msg::Attach{loaded_, member_});
  }
  void claim(const SchedulerActor& scheduler, const PlaceClaim& claim) const {
    caf::send_as(scheduler, loader_, msg::Claim{loaded_, member_, claim});
  }
  /// Lets go of `waiting` after its own end.
  void precede(std::shared_ptr<void> waiting) { waiting_.push_back(std::move(waiting)); }

 private:
  const CoordinatorActor loader_;
  const AppId loaded_;
  const msg::Member member_;
  std::vector<std::shared_ptr<void>> waiting_;
};

}  // namespace sakia::impl
