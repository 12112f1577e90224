// Copies one `Workflow` into another, as a step. Not part of the API.
#pragma once

#include <sakia/detail/flow_steps.hpp>
#include <sakia/detail/workflow_steps.hpp>
#include <sakia/error.hpp>
#include <sakia/rule.hpp>
#include <sakia/value.hpp>
#include <sakia/workflow.hpp>

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace sakia::detail {

/// All names in the copy start with the step's name and a slash. Its functions have that as their
/// *scope*, which the executor puts before each name that their code gives.
class Composer {
 public:
  struct Part {
    Workflow workflow;
    std::string step;
    std::string spreader;        ///< A name for the function `spread_inputs`, and for its bucket.
    bool has_one_input = false;  ///< That function is given no list.
  };

  static const std::string& name_of(const Workflow& workflow) { return workflow.graph_.name; }

  static std::string entry_of(const Part& part) {
    const Graph& graph = part.workflow.graph_;
    if (graph.functions.empty()) refuse(part, "has no function; add one");
    const std::string& given = graph.options.entry;
    return part.step + '/' + (given.empty() ? graph.functions.front().name : given);
  }

  /// Of the function that was added last.
  static void set_constants(Workflow& workflow, const Wiring<std::string>& wiring) {
    workflow.graph_.functions.back().constants = encode(wiring);
  }

  /// Throws `UsageError` if the options of the two disagree.
  SAKIA_DETAIL_LOCAL static void add(Workflow& whole, const Part& part) {
    Graph& into = whole.graph_;
    const std::string entry = entry_of(part);
    merge_options(into.options, part);
    whole.function<spread_inputs>(part.spreader).sends(part.spreader);
    set_constants(whole, {{}, {}, part.has_one_input ? 1U : 0U});
    into.triggers.push_back({part.spreader, dynamic_join(), entry});

    Graph graph = part.workflow.graph_;
    const std::string scope = part.step + '/';
    for (Graph::Function& function : graph.functions) {
      if (!function.has_body && function.sources.empty() && function.scope.empty()) {
        function.sources = graph.options.sources;
      }
      into.functions.push_back(scoped(scope, std::move(function)));
    }
    for (Graph::Trigger& trigger : graph.triggers) {
      into.triggers.push_back(scoped(scope, std::move(trigger)));
    }
    for (const auto& [bucket, type] : graph.bucket_types) {
      into.bucket_types.emplace_back(scope + bucket, type);
    }
    for (const auto& [name, consistency, options] : graph.collections) {
      into.collections.push_back({scope + name, consistency, options});
    }
    for (const Schedule& schedule : graph.schedules) {
      into.schedules.emplace_back(schedule).run.insert(0, scope);
    }
    for (const Graph::Connector& source : graph.stream_sources) {
      into.stream_sources.emplace_back(source).end.insert(0, scope);
    }
    for (const Graph::Connector& sink : graph.sinks) {
      into.sinks.emplace_back(sink).end.insert(0, scope);
    }
  }

 private:
  [[noreturn]] static void refuse(const Part& part, const std::string& fault) {
    throw UsageError{"the workflow of the step \"" + part.step + "\" " + fault};
  }

  static Graph::Function scoped(const std::string& scope, Graph::Function function) {
    if (function.symbol.empty()) function.symbol = function.name;
    function.name.insert(0, scope);
    function.scope.insert(0, scope);
    if (function.on_failure) function.on_failure->insert(0, scope);
    for (std::vector<std::string>* names : {&function.sends, &function.reads, &function.writes}) {
      for (std::string& name : *names) name.insert(0, scope);
    }
    return function;
  }

  /// Only a trigger's type knows whether its setting `late` names a bucket, so the node scopes
  /// that.
  static Graph::Trigger scoped(const std::string& scope, Graph::Trigger trigger) {
    trigger.bucket.insert(0, scope);
    trigger.run.insert(0, scope);
    Rule& rule = trigger.rule;
    if (rule.rerun_) rule.rerun_->first.insert(0, scope);
    return trigger;
  }

  static void add_missing(std::vector<std::string>& into, const std::vector<std::string>& more) {
    for (const std::string& one : more) {
      if (std::find(into.begin(), into.end(), one) == into.end()) into.push_back(one);
    }
  }

  /// All functions of an app share these.
  static void merge_options(WorkflowOptions& into, const Part& part) {
    const WorkflowOptions& own = part.workflow.graph_.options;
    const auto require = [&part](bool agrees, const std::string& what) {
      if (!agrees) refuse(part, "has another " + what + " than the one that it is in; use one");
    };
    require(own.folder.empty() || own.folder == into.folder, "folder");
    if (const std::string usual = WorkflowOptions{}.python; own.python != usual) {
      require(into.python == usual || into.python == own.python, "python");
      into.python = own.python;
    }
    for (const auto& [name, value] : own.env) {
      require(into.env.emplace(name, value).first->second == value, "value of " + name);
    }
    // A flag may be the argument of the one before it, so they are added only together.
    if (std::search(into.flags.begin(), into.flags.end(), own.flags.begin(), own.flags.end()) ==
        into.flags.end()) {
      into.flags.insert(into.flags.end(), own.flags.begin(), own.flags.end());
    }
    add_missing(into.libraries, own.libraries);
    add_missing(into.secrets, own.secrets);
    add_missing(into.calls, own.calls);
  }
};

}  // namespace sakia::detail
