#include "actors/sinks/sink_coordinator.hpp"

#include <algorithm>
#include <random>
#include <utility>

namespace sakia::impl {
namespace {

/// For a sink that the current version lacks, so that it lets go of its file.
constexpr Duration removed_sink_idle_time = std::chrono::seconds{1};

}  // namespace

void SinkCoordinator::add_version(AppId version, std::shared_ptr<const Plan> plan,
                                  std::uint64_t deployment,
                                  std::map<std::string, StoredSink> stored) {
  const std::string key =
      recorder_ != nullptr ? plan->spec.name : std::to_string(static_cast<std::uint32_t>(version));
  keys_[version] = key;
  App& app = apps_[key];
  if (app.versions.empty()) {
    for (auto& [name, sink] : stored) add_sink(key, std::move(sink));
  }
  for (const SinkPlan& sink : plan->sinks) {
    if (!app.sinks.contains(sink.name)) add_sink(key, {{sink.name}});
  }
  std::erase_if(app.versions, [&](const Version& one) { return one.id == version; });
  app.versions.push_back({version, std::move(plan), deployment});
  if (!app.sinks.empty()) changed_.insert(key);
  assign(key);
}

SinkCoordinator::Sink& SinkCoordinator::add_sink(const std::string& key, StoredSink stored) {
  const SinkId id{++sink_count_};
  const std::string name = stored.position.sink;
  places_[id] = {key, name};
  const std::uint64_t origin = std::mt19937_64{seed_ + sink_count_}();
  return apps_.at(key).sinks.emplace(name, Sink{id, {std::move(stored), origin}}).first->second;
}

void SinkCoordinator::remove_version(AppId version) {
  const auto known = keys_.extract(version);
  if (!known) return;
  const std::string& key = known.mapped();
  App& app = apps_.at(key);
  std::erase_if(app.versions, [&](const Version& one) { return one.id == version; });
  if (!app.versions.empty()) return assign(key);
  for (auto& [name, sink] : app.sinks) {
    close(sink);
    places_.erase(sink.id);
  }
  timers_.erase({app.timer, key});
  changed_.erase(key);
  apps_.erase(key);
}

void SinkCoordinator::assign(const std::string& key) {
  App& app = apps_.at(key);
  for (auto& [name, sink] : app.sinks) {
    changed_.insert(key);
    const auto former = std::exchange(sink.plan, nullptr);
    const std::size_t former_index = sink.index;
    const bool was_current = sink.is_current;
    for (const Version& version : app.versions) {
      const std::vector<SinkPlan>& planned = version.plan->sinks;
      const auto found = std::ranges::find(planned, name, &SinkPlan::name);
      if (found == planned.end()) continue;
      sink.version = version.id;
      sink.plan = version.plan;
      sink.index = static_cast<std::size_t>(found - planned.begin());
    }
    sink.is_current = sink.plan && sink.version == app.versions.back().id;
    if (!sink.plan || (sink.plan == former && sink.is_current == was_current)) continue;
    sink.queue.probe();
    // A write to a wrong address must not keep the right one waiting.
    if (former && sink.queue.is_writing() &&
        former->spec.sinks[former_index].settings.values != sink.spec().settings.values) {
      orders.push_back({SinkOrder::Kind::interrupt, sink.id});
    }
  }
}

SinkCoordinator::Sink* SinkCoordinator::find(SinkId id) {
  const auto place = places_.find(id);
  if (place == places_.end()) return nullptr;
  changed_.insert(place->second.app);
  return &apps_.at(place->second.app).sinks.at(place->second.sink);
}

std::function<void()> SinkCoordinator::add(AppId version, std::vector<SinkObjects>& all) {
  if (all.empty()) return {};
  const std::string& key = keys_.at(version);
  changed_.insert(key);
  std::vector<std::pair<SinkId, std::uint64_t>> ends;
  for (SinkObjects& objects : all) {
    Sink& sink = apps_.at(key).sinks.at(objects.sink);
    sink.queue.add(objects);
    ends.emplace_back(sink.id, objects.end());
  }
  return [this, ends = std::move(ends)] {
    for (const auto& [id, end] : ends) {
      if (Sink* sink = find(id)) sink->queue.on_objects_stored(end);
    }
  };
}

void SinkCoordinator::on_written(SinkId id, SinkResult result, Time now) {
  Sink* sink = find(id);
  if (sink == nullptr) return;
  sink->idle_since = now;
  std::optional<SinkPosition> position = sink->queue.end_write(std::move(result), now);
  if (!position) return;
  if (recorder_ == nullptr) return sink->queue.on_position_stored();
  const std::string& name = places_.at(id).app;
  // Any version will do, and the last is the least likely to go meanwhile.
  Changes changes{.app = name, .deployment = apps_.at(name).versions.back().deployment};
  changes.sink_positions.push_back(std::move(*position));
  const to_coordinator::Job then{[this, id] {
    if (Sink* waiting = find(id)) waiting->queue.on_position_stored();
  }};
  recorder_->record(std::move(changes), [post = post_, then] { post(then); });
}

std::vector<AppId> SinkCoordinator::advance(Time now) {
  for (auto due = timers_.begin(); due != timers_.end() && due->first <= now; ++due) {
    changed_.insert(due->second);
  }
  std::vector<AppId> versions;
  for (const std::string& key : std::exchange(changed_, {})) {
    App& app = apps_.at(key);
    timers_.erase({std::exchange(app.timer, never), key});
    // The removed ones first, since their twins wait until they are closed.
    for (const bool is_current : {false, true}) {
      for (auto& [name, sink] : app.sinks) {
        if (sink.is_current == is_current) app.timer = std::min(app.timer, advance(app, sink, now));
      }
    }
    if (app.timer != never) timers_.emplace(app.timer, key);
    report(app);
    for (const Version& version : app.versions) versions.push_back(version.id);
  }
  return versions;
}

const SinkCoordinator::Sink* SinkCoordinator::find_twin(const App& app, const Sink& sink) {
  for (const auto& [name, other] : app.sinks) {
    if (!other.plan || other.is_current == sink.is_current) continue;
    if (!other.is_open && !other.queue.has_work()) continue;
    if (other.spec().kind == sink.spec().kind &&
        other.spec().settings.values == sink.spec().settings.values) {
      return &other;
    }
  }
  return nullptr;
}

Time SinkCoordinator::advance(const App& app, Sink& sink, Time now) {
  if (sink.queue.is_writing()) return never;
  const Sink* twin = sink.plan ? find_twin(app, sink) : nullptr;
  if (!sink.plan || (sink.is_current && twin != nullptr)) {
    // A removed twin may have waited for that.
    const bool was_open = sink.is_open;
    close(sink);
    return was_open ? now : never;
  }
  if (!sink.is_current && !sink.queue.has_work()) {
    const Time closing_at = sink.idle_since + removed_sink_idle_time;
    if (twin != nullptr || closing_at <= now) close(sink);
    return sink.is_open ? closing_at : never;
  }
  if (twin != nullptr && twin->is_open) return never;
  if (const Time due = sink.queue.next_write(); due > now) return due;
  sink.is_open = true;
  orders.push_back({SinkOrder::Kind::write, sink.id, sink.plan, sink.index,
                    sink.queue.begin_write(sink.spec().kind)});
  return never;
}

void SinkCoordinator::close(Sink& sink) {
  if (std::exchange(sink.is_open, false)) orders.push_back({SinkOrder::Kind::close, sink.id});
}

void SinkCoordinator::report(const App& app) const {
  if (recorder_ == nullptr) return;
  std::vector<SinkStatus> all;
  for (const auto& [name, sink] : app.sinks) {
    if (!sink.is_current && !sink.is_open && !sink.queue.has_work()) continue;
    SinkStatus& status = all.emplace_back(sink.queue.status());
    status.is_removed = !sink.is_current;
    if (sink.plan) {
      status.kind = sink.spec().kind;
      status.bucket = sink.spec().bucket;
    } else {
      status.error = "its version cannot be loaded; deploy one that has a sink of this name";
    }
  }
  recorder_->on_sinks(app.versions.back().deployment, std::move(all));
}

Time SinkCoordinator::next_timer() const {
  if (!changed_.empty()) return Time{};
  return timers_.empty() ? never : timers_.begin()->first;
}

const SinkCoordinator::App* SinkCoordinator::app_of(AppId version) const {
  if (places_.empty()) return nullptr;
  const auto key = keys_.find(version);
  return key == keys_.end() ? nullptr : &apps_.at(key->second);
}

bool SinkCoordinator::needs(AppId version) const {
  const App* app = app_of(version);
  return app != nullptr && std::ranges::any_of(app->sinks, [&](const auto& entry) {
           const Sink& sink = entry.second;
           return sink.plan && sink.version == version && sink.queue.has_work();
         });
}

bool SinkCoordinator::is_full(AppId version) const {
  const App* app = app_of(version);
  return app != nullptr && std::ranges::any_of(app->sinks, [](const auto& entry) {
           return entry.second.queue.status().is_full;
         });
}

bool SinkCoordinator::has_lasting_error(AppId version) const {
  const App* app = app_of(version);
  return app != nullptr && std::ranges::any_of(app->sinks, [](const auto& entry) {
           return entry.second.queue.has_work() && entry.second.queue.has_lasting_error();
         });
}

std::string SinkCoordinator::describe_backlog(AppId version) const {
  std::string text;
  const App* app = app_of(version);
  if (app == nullptr) return text;
  for (const auto& [name, sink] : app->sinks) {
    const SinkStatus& status = sink.queue.status();
    if (status.backlog_objects > 0)
      text += (text.empty() ? "" : "; ") + impl::describe_backlog(status);
  }
  return text;
}

bool SinkCoordinator::is_making_progress() const {
  return std::ranges::any_of(places_, [this](const auto& entry) {
    const SinkStatus& status =
        apps_.at(entry.second.app).sinks.at(entry.second.sink).queue.status();
    return status.backlog_objects > 0 && status.error.empty();
  });
}

}  // namespace sakia::impl
