#pragma once

#include "actors/apps/app_storage.hpp"
#include "actors/apps/options.hpp"
#include "actors/apps/ownership.hpp"
#include "actors/apps/refusal.hpp"
#include "actors/apps/secret_table.hpp"
#include "buckets/store/store.hpp"
#include "net/async/strand.hpp"

#include <functional>
#include <memory>
#include <type_traits>

namespace sakia::impl {

enum class ServicePhase {
  serving,
  draining,  ///< It takes no new work.
  drained,   ///< Nobody may wait any more.
  stopping,  ///< No coroutine starts.
  stopped,   ///< The node is not heard.
};

/// What every part of a service works with. It holds nothing about apps or requests.
struct ServiceContext {
  [[nodiscard]] Time now() const { return clock.now(); }
  [[nodiscard]] bool is_stopping() const { return phase >= ServicePhase::stopping; }

  /// Runs the coroutine, and replies with its result or the refusal for what it throws. `storage`
  /// is the one that it uses, if the caller should hear that its app has moved.
  template <class T>
  void answer(Async<T> coroutine, std::type_identity_t<Reply<T>> reply,
              AppStoragePtr storage = nullptr) const {
    if (is_stopping()) return reply(server_is_stopping());
    strand.spawn(reply_with(std::move(coroutine), std::move(reply), std::move(storage)));
  }

  /// Waits until the entry is stored, and throws `Error` if it cannot be.
  Async<> store(AppStorage& storage, JournalEntry entry) const;
  /// Waits until all that has been read from the store is as safe as a write of this node. Another
  /// node's commit may be visible before a standby has it.
  Async<> await_standbys(AppStorage& storage) const;
  /// Runs `read` on a pool, and again after a wait for the standbys for as long as its result
  /// `is_in_doubt`. That wait may end on a new primary, so only what is read after it is safe.
  Async<> read_settled(AppStorage& storage, const Strand::Job& read,
                       const std::function<bool()>& is_in_doubt) const;

  const ServiceOptions& options;
  Ownership* const cluster;  ///< Null on a server alone.
  const ServerClock& clock;
  const ServicePhase& phase;
  /// For uploads, and results that are read back. The node's store does not count it.
  const std::shared_ptr<AppStore> scratch;
  SecretTable& secrets;
  Node& node;
  Strand& strand;
  ThreadPool& readers;   ///< For queries of the durable store.
  ThreadPool& builders;  ///< For compiling and loading.
  ThreadPool& admin;  ///< For the coroutine that has `AppUpdater`'s turn, so no build holds it up.

 private:
  template <class T>
  static Async<> reply_with(Async<T> coroutine, Reply<T> reply, AppStoragePtr storage) {
    std::optional<T> value;
    Refusal refusal;
    try {
      Async<T> owned = std::move(coroutine);  // So that what it holds is released before the reply.
      T result = co_await owned;
      value.emplace(std::move(result));
    } catch (const std::exception&) {
      refusal = storage ? storage->unless_moved(current_refusal()) : current_refusal();
    }
    value ? reply(std::move(*value)) : reply(std::move(refusal));
  }
};

}  // namespace sakia::impl
