#pragma once

#include "actors/apps/served_app.hpp"
#include "actors/apps/service_context.hpp"
#include "actors/requests/live_request_table.hpp"

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

namespace sakia::impl {

/// Looks up idempotency keys in the store. An app has one read at a time, and the keys that come
/// meanwhile share the next, as writes share a commit.
class KeyReader {
 public:
  using Found = std::optional<StoredKey>;
  struct State {
    Found owner;
    std::string row;  ///< With no owner, it is the `RequestWrite::expired_key_row`.
  };

  KeyReader(const ServiceContext& context, const LiveRequestTable& requests)
      : context_{context}, requests_{requests} {}

  /// Gives the key's record, unless its request has expired. It sees all that is stored by now.
  void look_up(const ServedAppPtr& app, std::string key, Reply<Found> reply);
  /// The same, for a caller that may take the key.
  void read_state(const ServedAppPtr& app, std::string key, Reply<State> reply);

 private:
  struct Queue {
    std::vector<std::string> keys;
    std::vector<Reply<State>> replies;
  };
  using Rows = std::vector<std::optional<KeyedRequest>>;

  void read_queue(const ServedAppPtr& app);
  Async<Rows> read(ServedAppPtr app, std::vector<std::string> keys);
  [[nodiscard]] State state_of(std::optional<KeyedRequest> row) const;

  const ServiceContext& context_;
  const LiveRequestTable& requests_;
  std::unordered_map<const ServedApp*, Queue> queues_;  ///< Of the apps with a read under way.
};

}  // namespace sakia::impl
