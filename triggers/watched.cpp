#include "triggers/watched.hpp"

#include <sakia/sink.hpp>
#include <sakia/source.hpp>
#include "core/crash_log.hpp"
#include "core/text.hpp"

#include <functional>
#include <utility>

namespace sakia::impl {
namespace {

using CrashRemedy = PluginCall::Remedy;

std::uint64_t site_of_settings(const std::string& type, const Settings& settings) {
  std::uint64_t site = site_of(type);
  const auto add = [&site]<class T>(const T& value) {
    if constexpr (std::is_same_v<T, std::vector<std::string>>) {
      for (const std::string& item : value) site = site_of(item, site);
    } else if constexpr (std::is_same_v<T, std::string>) {
      site = site_of(value, site);
    } else {
      site = site_of({reinterpret_cast<const char*>(&value), sizeof value}, site);
    }
  };
  for (const auto& [key, value] : settings.values) {
    add(key);
    std::visit(add, value);
  }
  return site;
}

/// A crash in a per-request trigger is charged to its request. One in a cross-request trigger is
/// charged to the event, which from then on fails as if the trigger had thrown.
class WatchedTrigger final : public Trigger {
 public:
  WatchedTrigger(const detail::Extension& type, const Settings& settings)
      : code_{"the trigger " + quote(type.name)}, site_{site_of_settings(type.name, settings)} {
    const PluginCaller* caller = PluginCaller::current();
    if (caller != nullptr && type.scope == TriggerScope::per_request) request_ = caller->request();
    {
      const PluginCall call{request_ ? about("as it was made")
                                     : PluginCall::About{site_, code_, "as it was made"}};
      trigger_ = type.make_trigger(settings);
    }
    if (!trigger_) throw Error{"the maker of " + quote(type.name) + " returned no trigger"};
    if (caller != nullptr) site_ = site_of(caller->app, site_);
  }
  WatchedTrigger(const WatchedTrigger&) = delete;

  ~WatchedTrigger() override {
    try {
      const PluginCall call{about("as it was destroyed")};
      trigger_.reset();
    } catch (const PluginCrashed&) {
      static_cast<void>(
          trigger_.release());  // NOLINT(bugprone-unused-return-value): it would crash
    }
  }

  void on_object(const ObjectRef& object, TriggerContext& ctx) override {
    PluginCall::About event = about("in on_object");
    if (!request_) {
      // This is all that the trigger sees of it.
      const auto time = object.event_time.value_or(Time{}).time_since_epoch().count();
      event.site = site_of(object.key, site_of(object.group, event.site + object.size) + time);
    }
    const PluginCall call{event};
    trigger_->on_object(object, ctx);
  }
  void on_expect(const Expectation& expectation, TriggerContext& ctx) override {
    const PluginCall call{about("in on_expect")};
    trigger_->on_expect(expectation, ctx);
  }
  void on_source_started(const Source& source, TriggerContext& ctx) override {
    const PluginCall call{about("in on_source_started")};
    trigger_->on_source_started(source, ctx);
  }
  void on_source_finished(const Source& source, TriggerContext& ctx) override {
    const PluginCall call{about("in on_source_finished")};
    trigger_->on_source_finished(source, ctx);
  }
  bool on_source_failed(const Source& source, TriggerContext& ctx) override {
    const PluginCall call{about("in on_source_failed")};
    return trigger_->on_source_failed(source, ctx);
  }
  void on_timer(TriggerContext& ctx) override {
    const PluginCall call{about("in on_timer")};
    trigger_->on_timer(ctx);
  }
  void on_close(TriggerContext& ctx) override {
    const PluginCall call{about("in on_close")};
    trigger_->on_close(ctx);
  }
  [[nodiscard]] std::string waiting_for() const override {
    try {
      const PluginCall call{about("in waiting_for")};
      return trigger_->waiting_for();
    } catch (const PluginCrashed&) {
      return {};
    }
  }
  [[nodiscard]] std::string save() const override {
    const PluginCall call{about("in save")};
    return trigger_->save();
  }
  void restore(std::string_view saved) override {
    const PluginCall call{about("in restore")};
    trigger_->restore(saved);
  }

 private:
  [[nodiscard]] PluginCall::About about(std::string_view doing) const {
    const std::uint64_t site = site_of(doing, site_);
    if (!request_) return {site, code_, doing, CrashRemedy::bar_site_if_again};
    return {site, code_, doing, CrashRemedy::fail_request, {&*request_, 1}};
  }

  const std::string code_;
  std::uint64_t site_;
  std::optional<RequestId> request_;
  std::unique_ptr<Trigger> trigger_;
};

OpenSource watched_source(const detail::Extension& type, const Settings& settings) {
  const std::string code = "the source " + quote(type.name);
  const std::uint64_t site = site_of_settings(type.name, settings);
  const PluginCall call{{site, code, "as it read its settings"}};
  OpenSource open = type.make_source(settings);
  if (!open) return open;
  return [code, site, open = std::move(open)](const ConnectorContext& context) {
    dedicate_thread(site_of(context.app(), site), code);
    return open(context);
  };
}

/// While it lives, a crash on its thread is charged to the sink. That of a deploy's check has other
/// work afterwards.
class WatchedSink final : public StreamSink {
 public:
  WatchedSink(std::uint64_t site, std::string_view code, const OpenSink& open,
              const ConnectorContext& context)
      : dedication_{site, code}, sink_{open(context)} {
    if (!sink_) throw Fatal{"its maker returned nothing"};
  }

  SinkProgress write(const SinkBatch& batch) override { return sink_->write(batch); }

 private:
  struct Dedication {
    Dedication(std::uint64_t site, std::string_view code) { dedicate_thread(site, code); }
    Dedication(const Dedication&) = delete;
    ~Dedication() { end_dedication(); }
  };

  const Dedication dedication_;
  const std::unique_ptr<StreamSink> sink_;
};

OpenSink watched_sink(const detail::Extension& type, const Settings& settings) {
  const std::string code = "the sink " + quote(type.name);
  // A source may be of the same kind, with the same settings.
  const std::uint64_t site = site_of_settings(code, settings);
  const PluginCall call{{site, code, "as it read its settings"}};
  OpenSink open = type.make_sink(settings);
  if (!open) return open;
  return [code, site, open = std::move(open)](const ConnectorContext& context) {
    return std::make_unique<WatchedSink>(site_of(context.app(), site), code, open, context);
  };
}

}  // namespace

Extensions watched(const Extensions& extensions) {
  Extensions all;
  for (const detail::Extension& type : detail::types_of(extensions)) {
    if (type.make_source) all.add_source(type.name, std::bind_front(watched_source, type));
    if (type.make_sink) all.add_sink(type.name, std::bind_front(watched_sink, type));
    if (type.make_source || type.make_sink) continue;
    if (type.make_trigger) {
      all.add_trigger(type.name, type.scope, [type](const Settings& settings) {
        return std::make_unique<WatchedTrigger>(type, settings);
      });
      continue;
    }
    detail::add_actor_type(all, type.name, [type](const Settings& settings) {
      const std::string code = "the bucket actor " + quote(type.name);
      const PluginCall call{
          {site_of_settings(type.name, settings), code, "as it read its settings"}};
      return type.make_actor(settings);
    });
  }
  return all;
}

}  // namespace sakia::impl
