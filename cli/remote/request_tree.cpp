#include "cli/remote/request_tree.hpp"

#include "cli/remote/layout.hpp"
#include "cli/remote/request_text.hpp"
#include "core/text.hpp"

#include <algorithm>
#include <utility>

namespace sakia::impl::remote {
namespace {

constexpr std::size_t most_descendants = 200;
constexpr std::size_t deepest_indent = 16;

Json describe_child(CommandContext& command, const Json& child) {
  const Response response =
      command.connection.send({.method = "GET", .target = {"requests", child["id"].text()}});
  return response.status == 200 ? response.json : child;
}

}  // namespace

std::vector<TreeMember> fetch_tree(CommandContext& command, const Json& root) {
  std::vector<TreeMember> by_depth{{root}};
  std::vector<std::vector<std::size_t>> children;
  for (std::size_t at = 0; at < by_depth.size(); ++at) {
    const TreeMember parent = by_depth[at];
    by_depth[at].unlisted = parent.request["children_omitted"].count();
    std::vector<std::size_t>& own = children.emplace_back();
    for (const Json& child : parent.request["children"].items()) {
      if (by_depth.size() > most_descendants) {
        ++by_depth[at].unlisted;
        continue;
      }
      own.push_back(by_depth.size());
      by_depth.push_back({describe_child(command, child), parent.depth + 1});
    }
  }
  std::vector<TreeMember> tree;
  for (std::vector<std::size_t> stack{0}; !stack.empty();) {
    const std::size_t at = stack.back();
    stack.pop_back();
    tree.push_back(by_depth[at]);
    stack.insert(stack.end(), children[at].rbegin(), children[at].rend());
  }
  return tree;
}

std::string text_of_tree(const std::vector<TreeMember>& tree) {
  const TreeMember& root = tree.front();
  if (tree.size() == 1 && root.unlisted == 0) return "";
  Table table;
  for (const auto& [request, depth, unlisted] : tree) {
    if (depth == 0) continue;
    const std::string indent(2 * std::min(depth - 1, deepest_indent), ' ');
    const bool is_kept = static_cast<bool>(request["state"]);
    table.add({indent + request["app"].text() + "/" + request["entry"].text(), request["id"].text(),
               is_kept ? state_of(request) : "no longer kept",
               is_kept ? roughly(age_of(request)) : "",
               unlisted > 0 ? "with " + counted(unlisted, "more child request")
                            : gist(request["error"].text())});
  }
  return "\nChild requests\n" + table.text("  ") +
         (root.unlisted > 0 ? "  and " + std::to_string(root.unlisted) + " more\n" : "");
}

}  // namespace sakia::impl::remote
