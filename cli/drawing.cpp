#include "cli/drawing.hpp"

#include "core/text.hpp"
#include "core/units.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <vector>

namespace sakia::impl {
namespace {

struct Shape {
  enum class Kind { entry, function, bucket, outside };

  std::string id;
  std::string label;
  Kind kind;
};

struct Arrow {
  std::string from;
  std::string to;
  std::string label;
  bool exceptional = false;
};

std::string function_id(FunctionIndex index) { return fmt::format("f{}", index); }
std::string bucket_id(BucketIndex index) { return fmt::format("b{}", index); }

constexpr const char* outside_id = "outside";

struct SettingText {
  std::string operator()(Duration duration) const { return format_duration(duration); }

  std::string operator()(const std::vector<std::string>& list) const {
    constexpr std::size_t most = 4;
    const std::span shown{list.data(), std::min(list.size(), most)};
    return fmt::format("{}{}", fmt::join(shown, ","), list.size() > most ? ",..." : "");
  }

  std::string operator()(const auto& value) const { return fmt::format("{}", value); }
};

std::string trigger_label(const TriggerPlan& trigger, const TriggerSpec& spec) {
  std::string label = trigger.kind;
  for (const auto& [key, value] : spec.settings.values) {
    if (key == "type" || (key == "late" && trigger.late_bucket)) continue;
    label += fmt::format(" {}={}", key, std::visit(SettingText{}, value));
  }
  return label;
}

std::vector<Shape> shapes_of(const Plan& plan) {
  std::vector<Shape> shapes;
  for (FunctionIndex i = 0; i < plan.functions.size(); ++i) {
    shapes.push_back({function_id(i), plan.functions[i].spec.name,
                      i == plan.entry ? Shape::Kind::entry : Shape::Kind::function});
  }
  for (BucketIndex i = 0; i < plan.buckets.size(); ++i) {
    shapes.push_back({bucket_id(i), plan.buckets[i].name, Shape::Kind::bucket});
  }
  if (std::ranges::any_of(plan.buckets, &BucketPlan::is_external)) {
    shapes.push_back({outside_id, "outside", Shape::Kind::outside});
  }
  return shapes;
}

std::vector<Arrow> arrows_of(const Plan& plan) {
  std::vector<Arrow> arrows;
  for (FunctionIndex i = 0; i < plan.functions.size(); ++i) {
    const FunctionPlan& function = plan.functions[i];
    for (const BucketIndex bucket : function.sends) {
      const Arrow send{function_id(i), bucket_id(bucket)};
      const bool on_failure = function.on_failure == bucket;
      if (!on_failure || std::ranges::count(function.spec.sends, plan.buckets[bucket].name) > 0) {
        arrows.push_back(send);
      }
      if (on_failure) arrows.push_back({send.from, send.to, "on_failure", true});
    }
  }
  auto rerun = plan.triggers.begin() + std::ssize(plan.spec.triggers);
  for (std::size_t i = 0; i < plan.spec.triggers.size(); ++i) {
    const TriggerPlan& trigger = plan.triggers[i];
    const TriggerSpec& spec = plan.spec.triggers[i];
    const std::string from = bucket_id(trigger.bucket);
    arrows.push_back({from, function_id(trigger.run), trigger_label(trigger, spec)});
    if (trigger.late_bucket)
      arrows.push_back({from, bucket_id(*trigger.late_bucket), "late", true});
    if (spec.rerun) {
      arrows.push_back({from, function_id((rerun++)->run),
                        "rerun after " + format_duration(spec.rerun->after), true});
    }
  }
  for (BucketIndex i = 0; i < plan.buckets.size(); ++i) {
    if (plan.buckets[i].is_external) arrows.push_back({outside_id, bucket_id(i), "external", true});
  }
  return arrows;
}

/// How each format draws a kind of shape.
struct Look {
  const char* mermaid_start;
  const char* mermaid_end;
  const char* dot;
};

Look look_of(Shape::Kind kind) {
  if (kind == Shape::Kind::entry) return {"[[", "]]", "box, peripheries=2"};
  if (kind == Shape::Kind::bucket) return {"[(", ")]", "cylinder"};
  if (kind == Shape::Kind::outside) return {"([", "])", "oval"};
  return {"[", "]", "box"};
}

/// Mermaid reads HTML, Markdown and icon names in a label, so punctuation goes as `#code;`.
std::string mermaid_label(std::string_view text) {
  std::string label;
  bool in_word = false;
  for (const unsigned char c : printable(text)) {
    const bool letter = std::isalnum(c) != 0 || c >= 0x80;
    const bool harmless = c == ' ' || c == '=' || c == ',' || (in_word && (c == '_' || c == '-'));
    label += letter || harmless ? std::string(1, static_cast<char>(c)) : fmt::format("#{};", c);
    in_word = letter;
  }
  return '"' + label + '"';
}

std::string dot_label(std::string_view text) {
  std::string label;
  for (const char c : printable(text)) {
    if (c == '"' || c == '\\') label += '\\';
    label += c == '&' ? "&amp;" : std::string(1, c);
  }
  return '"' + label + '"';
}

}  // namespace

std::string to_mermaid(const Plan& plan) {
  std::string text = "flowchart LR\n";
  for (const Shape& shape : shapes_of(plan)) {
    const Look look = look_of(shape.kind);
    text += fmt::format("  {}{}{}{}\n", shape.id, look.mermaid_start, mermaid_label(shape.label),
                        look.mermaid_end);
  }
  for (const Arrow& arrow : arrows_of(plan)) {
    const std::string label = arrow.label.empty() ? "" : "|" + mermaid_label(arrow.label) + "|";
    text += fmt::format("  {} {}{} {}\n", arrow.from, arrow.exceptional ? "-.->" : "-->", label,
                        arrow.to);
  }
  return text;
}

std::string to_dot(const Plan& plan) {
  std::string text = "digraph " + dot_label(plan.spec.name) + " {\n  rankdir=LR;\n";
  for (const Shape& shape : shapes_of(plan)) {
    text += fmt::format("  {} [label={}, shape={}];\n", shape.id, dot_label(shape.label),
                        look_of(shape.kind).dot);
  }
  for (const Arrow& arrow : arrows_of(plan)) {
    const std::string style = arrow.exceptional ? ", style=dashed" : "";
    const std::string looks =
        arrow.label.empty() ? "" : " [label=" + dot_label(arrow.label) + style + "]";
    text += fmt::format("  {} -> {}{};\n", arrow.from, arrow.to, looks);
  }
  return text + "}\n";
}

}  // namespace sakia::impl
