// What an app's processes know of it.
#pragma once

#include "core/plan.hpp"
#include "core/secrets.hpp"

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sakia::impl {

/// A collection, as one function may use it.
struct CollectionUse {
  std::string name;
  CollectionIndex index = 0;
  bool is_strong = false;
  bool is_written = false;
};

struct FunctionSetup {
  /// What its code calls a function or a collection of its own scope.
  [[nodiscard]] std::string_view local_name(std::string_view full) const {
    return full.starts_with(scope) ? full.substr(scope.size()) : full;
  }

  std::string name;
  std::string symbol;
  std::string constants;
  std::string scope;   ///< As in `FunctionSpec`.
  std::string origin;  ///< "file:line: ", or "".
  std::vector<std::string> libraries;
  std::vector<BucketIndex> sends;  ///< Sorted.
  std::vector<BucketIndex> sends_by_name;
  bool continues_from = false;  ///< Its attempts cannot lose, so a next one may follow at once.
  bool continues_into = false;  ///< It may start without the scheduler's leave.
  std::optional<std::uint32_t> concurrency{};  ///< As in the manifest.
  bool in_javascript = false;
  bool serves_routes = false;        ///< A route names it, as `run` or as `on_response`.
  bool reads_response_body = false;  ///< A route with `response_body` names it as `on_response`.
  std::vector<CollectionUse> collections{};  ///< As in `FunctionPlan::collections`.
};

/// A stateless trigger.
struct Route {
  std::optional<std::string> only_key;
  FunctionIndex run = 0;
};

struct BucketSetup {
  std::string name;
  bool has_triggers = false;
  bool hears_expect = false;
  bool has_watermark = false;
  std::vector<Route> routes;  ///< Empty unless all its triggers are stateless.
};

struct Setup {
  std::string app;
  std::string folder;
  std::string python;  ///< As in the manifest. Empty if no function is in Python.
  std::string python_origin;
  std::string python_script;  ///< What the interpreter starts with.
  std::string node;           ///< As in the manifest. Empty if no function is in JavaScript.
  std::string node_origin;
  std::string node_script;  ///< What Node.js starts with.
  bool only_check = false;  ///< Load the code, but run no `SAKIA_INIT`.
  /// Executors are forks of a zygote that has initialised the code. Otherwise each is a new process
  /// that does so itself.
  bool forks_executors = true;
  /// What its processes print becomes entries of the log. Otherwise it goes to standard error.
  bool logs_output = false;
  /// Where executors keep their messages, if they may not have anonymous shared memory.
  std::string scratch_folder;
  std::uint64_t slab_size = 0;
  std::vector<FunctionSetup> functions;
  std::vector<BucketSetup> buckets;
  std::vector<std::string> calls;  ///< The other apps that it may call.

  /// They travel here, since a sandbox's environment can be read in its command line.
  Secrets::Values secret_variables;
  SecretsPtr secrets;  ///< The same, only in the node, which hides them in logs and errors.

  void use(SecretsPtr values) {
    secrets = std::move(values);
    secret_variables = secrets ? secrets->values() : Secrets::Values{};
  }

  [[nodiscard]] bool may_send(FunctionIndex from, BucketIndex bucket) const;

  /// The function that an executor may run next, in place, when `from` has committed nothing but
  /// one object with this bucket and key.
  [[nodiscard]] std::optional<FunctionIndex> continuation(FunctionIndex from, BucketIndex bucket,
                                                          std::string_view key) const;
};

Setup make_setup(const Plan& plan);

std::string encode_setup(const Setup& setup);
Setup decode_setup(std::string_view bytes);

}  // namespace sakia::impl
