#pragma once

#include <sakia/bucket_actor.hpp>
#include "actors/protocol.hpp"
#include "buckets/journal/archive.hpp"

#include <caf/typed_event_based_actor.hpp>

#include <vector>

namespace sakia::impl {

/// Writes and reads `.persist` objects, in order. It blocks, so it has a thread of its own. What
/// arrives during one write shares the next.
class ArchiveActorImpl final : public ArchiveActor::base {
 public:
  ArchiveActorImpl(caf::actor_config& config, const NodeOptions* options)
      : ArchiveActor::base{config},
        archive_{options->cluster ? Archive{options->cluster->open_store}
                                  : Archive{options->data_folder}} {}

  const char* name() const override { return "archive"; }

 private:
  behavior_type make_behavior() override {
    set_error_handler([](caf::scheduled_actor*, caf::error&) {});
    set_exception_handler([](caf::scheduled_actor*, std::exception_ptr& thrown) {
      return detail::as_exit_reason(thrown);
    });
    return {
        [this](msg::Persists& batch) {
          if (unwritten_.empty()) send(ArchiveActor{this}, msg::Tick{});
          const auto from = caf::actor_cast<BucketsActor>(current_sender());
          if (unwritten_.empty() || unwritten_.back().first != from ||
              unwritten_.back().second.app != batch.app)
            unwritten_.push_back({from, {}});
          auto& [app, persists] = unwritten_.back().second;
          app = batch.app;
          std::move(batch.persists.begin(), batch.persists.end(), std::back_inserter(persists));
        },
        [this](const msg::LoadPersisted& load) -> msg::Found {
          write();
          try {
            return {
                archive_.load(*load.app->plan, *load.app->store, load.name.bucket, load.name.key)};
          } catch (const std::exception& error) {
            return {nullptr, std::string{"cannot load: "} + error.what()};
          }
        },
        [this](msg::Tick) { write(); },
    };
  }

  void write() {
    for (auto& [buckets, batch] : std::exchange(unwritten_, {})) {
      const std::string shared_error = put(*batch.app, batch.persists);
      msg::Events written;
      for (const Persist& persist : batch.persists) {
        // One commit that does not fit must not fail the others.
        const bool again = !shared_error.empty() && batch.persists.size() > 1;
        std::string error = again ? put(*batch.app, {&persist, 1}) : shared_error;
        if (persist.error) {
          *persist.error = std::move(error);
        } else {
          written.events.emplace_back(event::Persisted{persist.request, std::move(error)});
        }
      }
      batch.persists.clear();
      if (!written.events.empty()) send(buckets, std::move(written));
    }
  }

  /// Returns the error, if there is one.
  std::string put(const AppContext& app, std::span<const Persist> persists) {
    try {
      archive_.put(*app.plan, persists);
      return {};
    } catch (const std::exception& error) {
      return error.what();
    }
  }

  /// What was committed is written, even if its request has failed since.
  void on_exit() override {
    if (fail_state_ == caf::exit_reason::user_shutdown) write();
  }

  Archive archive_;
  /// In the order of arrival, since apps of one name write to the same keys.
  std::vector<std::pair<BucketsActor, msg::Persists>> unwritten_;
};

}  // namespace sakia::impl
