#include "core/spec_check.hpp"

#include <sakia/error.hpp>
#include "core/limits.hpp"
#include "core/route_map.hpp"
#include "core/text.hpp"

#include <set>
#include <string>
#include <utility>

namespace sakia::impl {
namespace {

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
}

void check_trigger(const TriggerSpec& trigger) {
  const Checker check{trigger.origin, "the trigger on " + quote(trigger.bucket)};
  check.name("bucket", trigger.bucket);
  check.name("run", trigger.run);
  if (trigger.rerun) check.period("rerun.after", trigger.rerun->after);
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
  check.require(!spec.entry.empty() || !spec.routes.empty(), "entry",
                "must name the function that gets the inputs of a request");
  check.require(spec.max_invocations > 0, "max_invocations", "must be at least 1");
  for (const auto& [name, value] : spec.env) {
    const bool plain =
        name.find('=') == std::string::npos && (name + value).find('\0') == std::string::npos;
    check.require(!name.empty() && plain, "env." + name,
                  "needs a name without \"=\", and no NUL byte in name or value");
  }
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
    own.require(collections.insert(collection.name).second, "name", "is used twice");
  }
}

}  // namespace sakia::impl
