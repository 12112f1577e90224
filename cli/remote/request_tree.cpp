#include "cli/remote/request_tree.hpp"

namespace sakia::impl::remote {
namespace {

constexpr std::size_t most_descendants = 200;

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

}  // namespace sakia::impl::remote
