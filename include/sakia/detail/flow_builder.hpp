// Turns the steps of a `Flow` into the functions and triggers of a `Workflow`. Not part of the API.
#pragma once

#include <sakia/detail/composer.hpp>
#include <sakia/detail/flow_steps.hpp>
#include <sakia/detail/workflow_steps.hpp>
#include <sakia/error.hpp>
#include <sakia/rule.hpp>
#include <sakia/value.hpp>
#include <sakia/workflow.hpp>

#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace sakia::detail {

/// Knows no types. A *scope* is a part of the flow that runs any number of times: the body of an
/// `each` or a loop, or a branch. A value from outside gets into it through its first function.
class FlowBuilder {
 public:
  /// Positions in the builder's lists.
  using ValueId = std::size_t;
  using NodeId = std::size_t;
  using Argument = Wiring<std::string>::Argument;

  FlowBuilder(std::string name, WorkflowOptions options)
      : workflow_{std::move(name), std::move(options)} {}

  /// Adds a function to the current scope.
  template <void (*Body)(Context&)>
  SAKIA_DETAIL_LOCAL NodeId add(std::string_view name, const std::vector<ValueId>& inputs) {
    std::vector<ValueId> own;
    for (const ValueId input : inputs) own.push_back(bring_in(input, scope_));
    return add_named<Body>(prefix_ + std::string{name}, std::move(own));
  }

  /// `is_buffer` says that its sender may be able to send it only once.
  ValueId add_output(NodeId node, bool is_buffer = false) {
    return nodes_[node].outputs.emplace_back(add_value(scope_, is_buffer));
  }
  void set_arguments(NodeId node, std::vector<Argument> arguments) {
    constexpr std::size_t largest_constant = std::size_t{1} << 20;
    for (const Argument& argument : arguments) {
      if (argument.constant.size() <= largest_constant) continue;
      throw UsageError{"a constant of the step \"" + nodes_[node].name +
                       "\" passes the limit of 1 MiB; make it an input, or the result of a step"};
    }
    nodes_[node].wiring.arguments = std::move(arguments);
  }
  [[nodiscard]] Workflow::Function<void> function_of(NodeId node) const {
    return nodes_[node].function;
  }

  /// Makes `caller`, whose body is `call_from_flow`, run `part`. Returns the function that gets the
  /// result, whose body is `TakeResult`.
  template <void (*TakeResult)(Context&)>
  SAKIA_DETAIL_LOCAL NodeId add_workflow(NodeId caller, const Workflow& part) {
    const NodeId result = add_part<TakeResult>(caller, ".result", {});
    const std::string& bucket = nodes_[result].name;
    nodes_[result].function.on(bucket);
    Node& node = nodes_[caller];
    node.function.sends(bucket);
    std::vector<Argument>& arguments = node.wiring.arguments;
    parts_.push_back({part, node.name, unique(node.name + ".inputs"), arguments.size() == 1});
    arguments.push_back({std::nullopt, parts_.back().spreader});
    arguments.push_back({std::nullopt, bucket});
    return result;
  }

  // In each of these, `body` adds the functions of a new scope, and returns its result.

  /// `element_size` is 0 for a list.
  template <class Body>
  SAKIA_DETAIL_LOCAL ValueId add_each(ValueId whole, std::size_t element_size, bool gives_list,
                                      Body body) {
    const NodeId scatter = add<scatter_elements>("each", {whole});
    nodes_[scatter].wiring.number = element_size;
    const ValueId head = add_output(scatter);
    const ValueId result = within(scatter, [&] {
      const ValueId made = body(add_output(scatter));
      return bring_in(made, scope_);
    });
    const NodeId gather = add_part<gather_elements>(scatter, ".gather", {head, result});
    nodes_[gather].join = Join::elements;
    nodes_[gather].wiring.number = gives_list ? 1 : 0;
    return add_output(gather, true);
  }

  /// `body` returns the inputs of `end_round` that are its own. `rounds` is that function's number.
  template <class Body>
  SAKIA_DETAIL_LOCAL ValueId add_loop(ValueId first, std::size_t rounds, Body body) {
    const NodeId enter = add<enter_loop>("loop", {first});
    const NodeId next = within(enter, [&] {
      std::vector<ValueId> inputs = body(add_output(enter));
      for (ValueId& input : inputs) input = bring_in(input, scope_);
      const std::vector<ValueId>& carried = nodes_[enter].outputs;
      inputs.insert(inputs.end(), carried.begin() + 1, carried.end());
      return add_part<end_round>(enter, ".next", std::move(inputs));
    });
    nodes_[next].wiring.number = rounds;
    const ValueId result = add_output(next);
    for (const ValueId value : nodes_[enter].outputs) nodes_[next].outputs.push_back(value);
    return result;
  }

  template <class IfTrue, class IfFalse>
  SAKIA_DETAIL_LOCAL ValueId add_choice(ValueId condition, IfTrue if_true, IfFalse if_false) {
    const auto add_branch = [&](NodeId enter, auto& body) {
      return within(enter, [&] {
        const ValueId made = body();
        return bring_in(made, scope_);
      });
    };
    const NodeId first = add<enter_branch>("if", {condition});
    nodes_[first].wiring.number = 1;
    const ValueId one = add_branch(first, if_true);
    const ValueId other =
        add_branch(add_part<enter_branch>(first, ".else", {bring_in(condition, scope_)}), if_false);
    const NodeId end = add_part<pass_on>(first, ".end", {one, other});
    nodes_[end].join = Join::either;
    return add_output(end);
  }

  /// The names of the functions that `body` adds start with `name`.
  template <class Body>
  auto with_prefix(std::string_view name, Body body) {
    const Restored restored{prefix_, unique(prefix_ + std::string{name}) + "."};
    return body();
  }

  SAKIA_DETAIL_LOCAL Workflow finish() {
    share_buffers();
    std::vector<std::vector<Target>> targets(values_.size());
    for (Node& node : nodes_) connect(node, targets);
    for (NodeId id = 0; id < nodes_.size(); ++id) {
      Node& node = nodes_[id];
      for (const ValueId output : node.outputs) {
        node.wiring.outputs.push_back(targets[output]);
        for (const Target& target : targets[output]) node.function.sends(target.bucket);
      }
      workflow_.graph_.functions[id].constants = encode(node.wiring);
    }
    for (const Composer::Part& part : parts_) Composer::add(workflow_, part);
    is_finished_ = true;
    return workflow_;
  }

 private:
  using ScopeId = std::size_t;
  using Target = Wiring<std::string>::Target;

  /// What a function waits for.
  enum class Join { all, either, elements };

  struct Node {
    std::string name;
    Workflow::Function<void> function;
    std::vector<ValueId> inputs;
    std::vector<ValueId> outputs{};
    Join join = Join::all;
    Wiring<std::string> wiring{};
  };
  struct Origin {
    ScopeId scope = 0;
    bool is_buffer = false;
  };
  struct Scope {
    ScopeId outer = 0;
    NodeId enter = 0;
    std::map<ValueId, ValueId> imports{};  ///< What the outer scope's values are called here.
  };

  /// Gives a variable another value for a while.
  template <class T>
  class Restored {
   public:
    Restored(T& variable, T value)
        : variable_{variable}, before_{std::exchange(variable, std::move(value))} {}
    Restored(const Restored&) = delete;
    ~Restored() { variable_ = std::move(before_); }

   private:
    T& variable_;
    T before_;
  };

  std::string unique(const std::string& wanted) {
    std::string name = wanted;
    while (!names_.insert(name).second) name = wanted + "_" + std::to_string(++uses_[wanted] + 1);
    return name;
  }

  template <void (*Body)(Context&)>
  SAKIA_DETAIL_LOCAL NodeId add_named(const std::string& wanted, std::vector<ValueId> inputs) {
    if (is_finished_) {
      throw UsageError{"a sakia::Value was used after the body of its flow had returned"};
    }
    const std::string name = unique(wanted);
    nodes_.push_back({name, workflow_.function<Body>(name), std::move(inputs)});
    return nodes_.size() - 1;
  }

  template <void (*Body)(Context&)>
  SAKIA_DETAIL_LOCAL NodeId add_part(NodeId of, const char* suffix, std::vector<ValueId> inputs) {
    return add_named<Body>(nodes_[of].name + suffix, std::move(inputs));
  }

  ValueId add_value(ScopeId scope, bool is_buffer) {
    values_.push_back({scope, is_buffer});
    return values_.size() - 1;
  }

  template <class Body>
  std::size_t within(NodeId enter, Body body) {
    scopes_.push_back({scope_, enter});
    const Restored<ScopeId> restored{scope_, scopes_.size() - 1};
    return body();
  }

  ValueId bring_in(ValueId value, ScopeId scope) {
    if (values_[value].scope == scope) return value;
    if (scope == 0) {
      throw UsageError{
          "a sakia::Value from the body of an each, a loop or a branch was used outside it; return "
          "the value from that body"};
    }
    const ValueId outer = bring_in(value, scopes_[scope].outer);
    const auto [known, is_new] = scopes_[scope].imports.emplace(outer, values_.size());
    if (is_new) {
      Node& enter = nodes_[scopes_[scope].enter];
      enter.inputs.push_back(outer);
      enter.outputs.push_back(add_value(scope, false));
    }
    return known->second;
  }

  /// A value with several readers goes through a function that passes it on, which copies nothing.
  SAKIA_DETAIL_LOCAL void share_buffers() {
    std::vector<std::size_t> readers(values_.size());
    for (const Node& node : nodes_) {
      for (const ValueId input : node.inputs) ++readers[input];
    }
    for (NodeId id = 0, count = nodes_.size(); id < count; ++id) {
      for (std::size_t i = 0; i < nodes_[id].outputs.size(); ++i) {
        const ValueId shared = nodes_[id].outputs[i];
        if (!values_[shared].is_buffer || readers[shared] < 2) continue;
        const ValueId single = nodes_[id].outputs[i] = add_value(values_[shared].scope, true);
        const NodeId share = add_part<pass_on>(id, ".share", {single});
        nodes_[share].outputs = {shared};
      }
    }
  }

  static void connect(Node& node, std::vector<std::vector<Target>>& targets) {
    const std::size_t count = node.inputs.size();
    if (count == 0) return;
    const bool joins = count > 1 && node.join != Join::either;
    node.function.on(node.name, joins ? dynamic_join() : immediate());
    for (std::size_t i = 0; i < count; ++i) {
      Target target{node.name};
      if (joins && node.join == Join::all) target = {node.name, i, i == 0 ? count : 0};
      target.is_element = node.join == Join::elements && i == 1;
      targets[node.inputs[i]].push_back(std::move(target));
    }
  }

  Workflow workflow_;
  std::vector<Node> nodes_;  ///< As the workflow's functions.
  std::vector<Composer::Part> parts_;
  std::vector<Origin> values_;
  std::vector<Scope> scopes_{Scope{}};
  ScopeId scope_ = 0;
  std::string prefix_;
  std::set<std::string> names_;
  std::map<std::string, std::size_t> uses_;
  bool is_finished_ = false;
};

}  // namespace sakia::detail
