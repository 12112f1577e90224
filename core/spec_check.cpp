#include "core/spec_check.hpp"

#include <sakia/error.hpp>
#include "core/cron.hpp"
#include "core/limits.hpp"
#include "core/route_map.hpp"
#include "core/schedules.hpp"
#include "core/secrets.hpp"
#include "core/text.hpp"

#include <algorithm>
#include <set>
#include <string>
#include <utility>

namespace sakia::impl {
namespace {

constexpr std::uint32_t most_concurrency = 10'000;
constexpr std::size_t most_secrets = 100;
constexpr std::size_t most_schedules = 100;
constexpr std::size_t most_connectors = 32;
constexpr Duration shortest_schedule = std::chrono::milliseconds{10};

/// Checks the values of one table, which `subject` names in messages.
class Checker {
 public:
  Checker(const Origin& origin, std::string subject)
      : origin_{origin}, subject_{std::move(subject)} {}

  void require(bool holds, const std::string& key, const std::string& rule) const {
    if (!holds) throw UsageError{origin_.at(key) + quote(key) + " of " + subject_ + " " + rule};
  }

  void name(const std::string& key, const std::string& value) const {
    require(!value.empty(), key, "needs a name that is not empty");
    require(value.find('\0') == std::string::npos, key, "must not hold a NUL byte");
    require(value.size() <= limits::name_size, key,
            "is longer than " + std::to_string(limits::name_size) + " bytes");
  }

  void delay(const std::string& key, Duration value) const {
    require(value >= Duration::zero(), key, "must not be negative");
    require(value <= limits::duration, key, "must be at most ten years");
  }

  void period(const std::string& key, Duration value) const {
    require(value > Duration::zero(), key, "must be longer than zero");
    delay(key, value);
  }

  /// `read` throws `UsageError` if the key's value is wrong.
  template <class Read>
  void readable(const std::string& key, Read read) const {
    try {
      read();
    } catch (const UsageError& error) {
      require(false, key, std::string{"is wrong: "} + error.what());
    }
  }

 private:
  const Origin& origin_;
  std::string subject_;
};

void check_function(const FunctionSpec& function) {
  const Checker check{function.origin, "function " + quote(function.name)};
  check.name("name", function.name);
  for (const std::string& bucket : function.sends) check.name("sends", bucket);
  if (function.on_failure) check.name("on_failure", *function.on_failure);
  check.period("timeout", function.timeout);
  check.delay("backoff", function.backoff);
  check.require(function.attempts > 0, "attempts", "must be at least 1");
  check.require(function.max_concurrency != 0U, "max_concurrency", "must be at least 1");
  // Each would put the invocations in an order of its own.
  check.require(!function.is_serial || function.max_concurrency != 1U, "serial",
                "cannot stand beside max_concurrency = 1, which runs all groups one at a time; "
                "remove one of them");
  check.require(function.concurrency != 0U, "concurrency", "must be at least 1");
  check.require(function.concurrency <= most_concurrency, "concurrency",
                "must be at most " + std::to_string(most_concurrency));
}

void check_secrets(const AppSpec& spec, const Checker& check) {
  check.require(spec.secrets.size() <= most_secrets, "secrets",
                "has more than the limit of " + std::to_string(most_secrets));
  std::set<std::string> seen;
  for (const std::string& name : spec.secrets) {
    check.name("secrets", name);
    // The text is not shown, since it may be a value that was written here by mistake.
    check.require(is_variable_name(name), "secrets",
                  R"(must list names of variables, such as "STRIPE_KEY": letters, digits and "_", )"
                  "with no digit first");
    check.require(seen.insert(name).second, "secrets", "names " + quote(name) + " twice");
    check.require(!spec.env.contains(name), "secrets",
                  "names " + quote(name) + ", which [env] sets too; remove one of them");
  }
}

void check_schedule(const ScheduleSpec& schedule, std::set<std::string>& keys) {
  const Checker check{schedule.origin, "the schedule for " + quote(schedule.run)};
  check.name("run", schedule.run);
  check.name("zone", schedule.zone);
  check.require(schedule.cron || schedule.every, "cron",
                R"(is missing; write cron = "0 2 * * *" or every = "10s")");
  check.require(!schedule.cron || !schedule.every, "every",
                R"(cannot stand beside "cron"; remove one of them)");
  if (schedule.every) {
    check.period("every", *schedule.every);
    check.require(*schedule.every >= shortest_schedule, "every",
                  "must be at least " + format_duration(shortest_schedule));
  } else {
    check.require(schedule.cron->size() <= limits::name_size, "cron",
                  "is longer than " + std::to_string(limits::name_size) + " bytes");
    check.readable("cron", [&] { static_cast<void>(Cron{*schedule.cron}); });
  }
  check.readable("zone", [&] { check_zone(schedule.zone); });
  check.require(keys.insert(schedule_key(schedule)).second, schedule.every ? "every" : "cron",
                "is there twice; remove one of the two schedules");
}

void check_trigger(const TriggerSpec& trigger) {
  const Checker check{trigger.origin, "the trigger on " + quote(trigger.bucket)};
  check.name("bucket", trigger.bucket);
  check.name("run", trigger.run);
  if (trigger.rerun) check.period("rerun.after", trigger.rerun->after);
}

/// A setting of Kafka's that ends in "_secret" names one of the app's.
template <class Spec>
void check_secret_settings(const AppSpec& app, const Spec& connector, const Checker& check) {
  if (connector.kind != "kafka") return;
  for (const auto& [key, value] : connector.settings.values) {
    const auto* name = std::get_if<std::string>(&value);
    if (name == nullptr || !key.ends_with("_secret")) continue;
    // It may be the secret itself, so the message leaves it out.
    check.require(std::ranges::count(app.secrets, *name) > 0, key,
                  "must be a name that is in the app's \"secrets\"");
  }
}

void check_connectors(const AppSpec& spec, const Checker& check) {
  const std::string too_many = "has more than the limit of " + std::to_string(most_connectors);
  check.require(spec.stream_sources.size() <= most_connectors, "sources", too_many);
  check.require(spec.sinks.size() <= most_connectors, "sinks", too_many);
  for (const SourceSpec& source : spec.stream_sources) {
    const Checker own{source.origin, "the source for " + quote(source.run)};
    own.name("kind", source.kind);
    own.name("run", source.run);
    check_secret_settings(spec, source, own);
    if (!source.name.empty()) own.name("name", source.name);
  }
  for (const SinkSpec& sink : spec.sinks) {
    const Checker own{sink.origin, "the sink of " + quote(sink.bucket)};
    own.name("kind", sink.kind);
    own.name("bucket", sink.bucket);
    check_secret_settings(spec, sink, own);
    if (!sink.name.empty()) own.name("name", sink.name);
    const auto has_same_file = [&](const SinkSpec& other) {
      return other.kind == "file" && other.settings.values == sink.settings.values;
    };
    own.require(sink.kind != "file" || std::none_of(spec.sinks.data(), &sink, has_same_file),
                "path", "is that of another sink; send to one bucket, or use two files");
  }
}

void check_service(const ServiceSpec& service, const Checker& check) {
  const std::string too_many = "must be at most " + std::to_string(limits::executors);
  check.require(service.warm <= limits::executors, "warm", too_many);
  check.require(service.max_executors <= limits::executors, "max_executors", too_many);
  check.require(service.warm <= service.max_executors.value_or(service.warm), "warm",
                "must be at most \"max_executors\"");
  check.period("idle", service.idle);
  if (service.cpu_time) check.period("limits.cpu_time", *service.cpu_time);
}

}  // namespace

void check_values(const AppSpec& spec) {
  const Checker check{spec.origin, "the app"};
  check.name("name", spec.name);
  check.name("python", spec.python);
  check.name("node", spec.node);
  check_service(spec.service, check);
  static_cast<void>(RouteMap{spec});
  check.require(!spec.functions.empty(), "functions", "is empty; an app needs at least one");
  check.require(spec.functions.size() <= limits::functions, "functions",
                "has more than the limit of " + std::to_string(limits::functions));
  const bool starts_itself = !spec.schedules.empty() || !spec.stream_sources.empty();
  check.require(!spec.entry.empty() || !spec.routes.empty() || starts_itself, "entry",
                "must name the function that gets the inputs of a request");
  check.require(spec.max_invocations > 0, "max_invocations", "must be at least 1");
  for (const auto& [name, value] : spec.env) {
    const bool plain =
        name.find('=') == std::string::npos && (name + value).find('\0') == std::string::npos;
    check.require(!name.empty() && plain, "env." + name,
                  "needs a name without \"=\", and no NUL byte in name or value");
  }
  check_secrets(spec, check);
  for (const std::string& app : spec.calls) check.name("calls", app);
  check.require(spec.schedules.size() <= most_schedules, "schedules",
                "has more than the limit of " + std::to_string(most_schedules));
  std::set<std::string> schedules;
  for (const ScheduleSpec& schedule : spec.schedules) check_schedule(schedule, schedules);
  check_connectors(spec, check);
  for (const FunctionSpec& function : spec.functions) check_function(function);
  for (const TriggerSpec& trigger : spec.triggers) check_trigger(trigger);
  for (const BucketSpec& bucket : spec.buckets) {
    Checker{bucket.origin, "bucket " + quote(bucket.name)}.name("name", bucket.name);
  }
  check.require(spec.collections.size() <= limits::collections, "collections",
                "has more than the limit of " + std::to_string(limits::collections));
  std::set<std::string> collections;
  for (const CollectionSpec& collection : spec.collections) {
    const Checker own{collection.origin, "collection " + quote(collection.name)};
    own.name("name", collection.name);
    if (collection.ttl) own.period("ttl", *collection.ttl);
    own.require(collections.insert(collection.name).second, "name", "is used twice");
  }
}

}  // namespace sakia::impl
