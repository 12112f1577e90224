#include "executor/setup.hpp"

#include <sakia/value.hpp>
#include "core/paths.hpp"
#include "executor/build/javascript_sources.hpp"

#include <algorithm>
#include <tuple>

namespace sakia::impl {
namespace {

// msgpack knows tuples, so each struct travels as the tuple of its fields.
auto fields(Route& r) { return std::tie(r.only_key, r.run); }
auto fields(BucketSetup& b) {
  return std::tie(b.name, b.has_triggers, b.hears_expect, b.has_watermark, b.routes);
}
auto fields(CollectionUse& c) { return std::tie(c.name, c.index, c.is_strong, c.is_written); }
auto fields(FunctionSetup& f) {
  return std::tie(f.name, f.symbol, f.constants, f.scope, f.origin, f.libraries, f.sends,
                  f.sends_by_name, f.continues_from, f.continues_into, f.concurrency,
                  f.in_javascript, f.serves_routes, f.reads_response_body, f.collections);
}
auto fields(Setup& s) {
  return std::tie(s.app, s.folder, s.python, s.python_origin, s.python_script, s.node,
                  s.node_origin, s.node_script, s.only_check, s.forks_executors, s.logs_output,
                  s.scratch_folder, s.secret_variables, s.slab_size, s.functions, s.buckets,
                  s.calls);
}

template <class T>
concept HasFields = requires(T& value) {
  fields(value);
};

BucketSetup make_bucket(const Plan& plan, const BucketPlan& bucket) {
  BucketSetup made{.name = bucket.name,
                   .has_triggers = !bucket.triggers.empty() || !bucket.sinks.empty()};
  for (const TriggerIndex index : bucket.triggers) {
    const TriggerPlan& trigger = plan.triggers[index];
    made.hears_expect = made.hears_expect || trigger.type.hears_expect;
    made.has_watermark = made.has_watermark || trigger.type.has_watermark;
    if (trigger.type.scope != TriggerType::Scope::stateless) continue;
    made.routes.push_back({trigger.type.only_key, trigger.run});
  }
  if (made.routes.size() != bucket.triggers.size() || !bucket.sinks.empty()) made.routes.clear();
  return made;
}

FunctionSetup make_function(const Plan& plan, const FunctionPlan& function) {
  const FunctionSpec& spec = function.spec;
  const bool may_hop = function.watchers.empty() && !spec.has_auto_timeout &&
                       function.collections.empty() && !spec.is_gated();
  FunctionSetup made{.name = spec.name,
                     .symbol = spec.symbol.empty() ? spec.name : spec.symbol,
                     .constants = spec.constants,
                     .scope = spec.scope,
                     .origin = spec.origin.at("source"),
                     .libraries = {spec.libraries.begin(), spec.libraries.end()},
                     .sends = function.sends,
                     .sends_by_name = function.sends,
                     .continues_from = may_hop,
                     .continues_into = may_hop && !spec.side_effects && !spec.max_concurrency,
                     .concurrency = spec.concurrency,
                     .in_javascript = is_in_javascript(spec)};
  for (const RouteSpec& route : plan.spec.routes) {
    const bool hears_response = route.on_response == spec.name;
    if (hears_response || route.run == spec.name) made.serves_routes = true;
    if (hears_response && route.response_body) made.reads_response_body = true;
  }
  for (const CollectionIndex index : function.collections) {
    const CollectionSpec& used = plan.spec.collections[index];
    made.collections.push_back({std::string{made.local_name(used.name)}, index, used.is_strong,
                                std::ranges::binary_search(function.writes, index)});
  }
  std::sort(
      made.sends_by_name.begin(), made.sends_by_name.end(),
      [&](BucketIndex a, BucketIndex b) { return plan.buckets[a].name < plan.buckets[b].name; });
  return made;
}

}  // namespace
}  // namespace sakia::impl

template <sakia::impl::HasFields T>
struct msgpack::adaptor::pack<T> {
  template <class Stream>
  packer<Stream>& operator()(packer<Stream>& out, const T& value) const {
    return out.pack(sakia::impl::fields(const_cast<T&>(value)));
  }
};

template <sakia::impl::HasFields T>
struct msgpack::adaptor::convert<T> {
  const msgpack::object& operator()(const msgpack::object& in, T& value) const {
    auto parts = sakia::impl::fields(value);
    in.convert(parts);
    return in;
  }
};

namespace sakia::impl {

bool Setup::may_send(FunctionIndex from, BucketIndex bucket) const {
  return std::binary_search(functions[from].sends.begin(), functions[from].sends.end(), bucket);
}

std::optional<FunctionIndex> Setup::continuation(FunctionIndex from, BucketIndex bucket,
                                                 std::string_view key) const {
  std::optional<FunctionIndex> next;
  for (const Route& route : buckets[bucket].routes) {
    if (route.only_key && *route.only_key != key) continue;
    if (next) return std::nullopt;
    next = route.run;
  }
  if (!next || !functions[from].continues_from || !functions[*next].continues_into) return {};
  if (functions[from].in_javascript != functions[*next].in_javascript) return {};
  return next;
}

Setup make_setup(const Plan& plan) {
  Setup setup{.app = plan.spec.name,
              .folder = plan.spec.folder,
              .python_origin = plan.spec.origin.at("python"),
              .python_script = install_prefix() / "lib/sakia/python/sakia_start.py",
              .node_origin = plan.spec.origin.at("node"),
              .node_script = install_prefix() / "lib/sakia/javascript/start.js"};
  setup.calls = plan.spec.calls;
  for (const auto& bucket : plan.buckets) setup.buckets.push_back(make_bucket(plan, bucket));
  for (const auto& function : plan.functions) {
    setup.functions.push_back(make_function(plan, function));
    if (std::ranges::any_of(function.spec.libraries, is_python)) setup.python = plan.spec.python;
    if (setup.functions.back().in_javascript) setup.node = plan.spec.node;
  }
  return setup;
}

std::string encode_setup(const Setup& setup) { return encode(setup); }

Setup decode_setup(std::string_view bytes) { return decode<Setup>(bytes); }

}  // namespace sakia::impl
