#pragma once

#include "buckets/store/store.hpp"
#include "buckets/work.hpp"
#include "core/recycled.hpp"

#include <cstdint>
#include <map>
#include <memory>
#include <utility>
#include <vector>

namespace sakia::impl {

/// Outside a server: starts child requests, takes their results to their parents, and cancels those
/// whose parents have ended. It has no clock or thread.
class EmbeddedChildren {
 public:
  /// `origin` goes into the children's IDs.
  explicit EmbeddedChildren(std::uint64_t origin) : last_{origin, 0} {}

  /// Of several apps with one name, the last gets the calls of other apps.
  void load(AppId app, std::shared_ptr<const Plan> plan, std::shared_ptr<AppStore> store);
  void unload(AppId app) { apps_.erase(app); }

  void on_call(AppId from, const news::Call& call);
  /// For the end of any request. Returns true if that is a child, whose end nobody else needs.
  bool on_end(const Outcome& outcome);
  [[nodiscard]] bool empty() const { return links_.empty(); }

  /// What engines are to hear. Its owner empties it.
  std::vector<std::pair<AppId, Event>> out;

 private:
  struct App {
    std::shared_ptr<const Plan> plan;
    std::shared_ptr<AppStore> store;
  };
  /// A running child.
  struct Link {
    AppId app{};
    AppId parent_app{};
    Parent parent;
    std::uint64_t number = 0;
  };

  /// These two throw `Error`.
  [[nodiscard]] AppId app_named(const std::string& name) const;
  RequestId start(AppId from, const news::Call& call);
  void answer(const Link& link, const Outcome& outcome);

  std::map<AppId, App> apps_;
  RecycledHashMap<RequestId, Link, RequestIdHash> links_;
  /// The running children that are awaited, by their parent and their number.
  RecycledMap<std::pair<RequestId, std::uint64_t>, RequestId> awaited_;
  RequestId last_;
};

}  // namespace sakia::impl
