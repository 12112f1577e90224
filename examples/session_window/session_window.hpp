#pragma once

#include <sakia/settings.hpp>
#include <sakia/trigger.hpp>
#include <sakia/value.hpp>

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

/// Fires on the objects of a group once none has come for `gap`.
class SessionWindow final : public sakia::Trigger {
 public:
  explicit SessionWindow(const sakia::Settings& settings) : gap_{settings.duration("gap")} {}

  void on_object(const sakia::ObjectRef& object, sakia::TriggerContext& ctx) override {
    Session& session = sessions_[object.group];
    ends_.erase({session.end, object.group});
    session.end = ctx.now() + gap_;
    session.objects.push_back(object.id);
    ends_.emplace(session.end, object.group);
    ctx.set_timer(ends_.begin()->first);
  }

  void on_timer(sakia::TriggerContext& ctx) override { fire_until(ctx.now(), ctx); }
  void on_close(sakia::TriggerContext& ctx) override { fire_until(sakia::Time::max(), ctx); }

  [[nodiscard]] std::string save() const override { return sakia::encode(sessions_); }

  void restore(std::string_view saved) override {
    sessions_ = sakia::decode<decltype(sessions_)>(saved);
    for (const auto& [group, session] : sessions_) ends_.emplace(session.end, group);
  }

 private:
  struct Session {
    sakia::Time end;
    std::vector<sakia::ObjectId> objects;

    MSGPACK_DEFINE(end, objects)
  };

  void fire_until(sakia::Time time, sakia::TriggerContext& ctx) {
    for (; !ends_.empty() && ends_.begin()->first <= time; ends_.erase(ends_.begin())) {
      ctx.fire(sessions_.extract(ends_.begin()->second).mapped().objects);
    }
    if (!ends_.empty()) ctx.set_timer(ends_.begin()->first);
  }

  sakia::Duration gap_;
  std::map<std::string, Session> sessions_;             ///< By group.
  std::set<std::pair<sakia::Time, std::string>> ends_;  ///< The same, by their end.
};
