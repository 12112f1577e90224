#pragma once

#include "core/route_pattern.hpp"

#include <algorithm>
#include <map>
#include <memory>
#include <span>
#include <utility>

namespace sakia::impl {

/// Finds the route of a method and a path, in a time that does not grow with other routes.
template <class Value>
class RouteTree {
 public:
  struct Entry {
    std::string method;  ///< In upper case. Empty: all.
    Value value;

    friend auto operator<=>(const Entry&, const Entry&) = default;
  };

  void add(const PathPattern& pattern, Entry entry) {
    Node* node = &root_;
    for (const PathPattern::Segment& segment : pattern.segments) {
      std::unique_ptr<Node>& next = node->next[key_of(segment)];
      if (!next) next = std::make_unique<Node>();
      node = next.get();
    }
    std::vector<Entry>& entries = node->entries(pattern);
    entries.insert(std::ranges::upper_bound(entries, entry), std::move(entry));
  }

  void remove(const PathPattern& pattern, const Entry& entry) { remove(root_, pattern, 0, entry); }

  /// The entries of all patterns that match the same paths as this one.
  [[nodiscard]] std::span<const Entry> alike(const PathPattern& pattern) const {
    const Node* node = &root_;
    for (const PathPattern::Segment& segment : pattern.segments) {
      node = node->child(key_of(segment));
      if (node == nullptr) return {};
    }
    return pattern.takes_rest ? node->taking_rest : node->ending;
  }

  /// Calls `visit` with the entries of each pattern that matches, in the order of precedence, until
  /// it returns true.
  template <class Visit>
  void for_matches(std::span<const std::string> path, Visit visit) const {
    walk(root_, path, visit);
  }

  /// Null if there is none.
  [[nodiscard]] const Value* find(std::string_view method,
                                  std::span<const std::string> path) const {
    const Value* found = nullptr;
    const std::string_view stand_in = is_same(method, "HEAD") ? "GET" : "";
    for_matches(path, [&](const std::vector<Entry>& entries) {
      for (const std::string_view wanted : {method, stand_in, std::string_view{}}) {
        for (const Entry& entry : entries) {
          if (!is_same(entry.method, wanted)) continue;
          found = &entry.value;
          return true;
        }
      }
      return false;
    });
    return found;
  }

 private:
  struct IgnoringCase {
    using is_transparent = void;

    bool operator()(std::string_view left, std::string_view right) const {
      if (left.size() != right.size()) return left.size() < right.size();
      return std::ranges::lexicographical_compare(left, right, {}, lower, lower);
    }
  };

  struct Node {
    [[nodiscard]] const Node* child(std::string_view key) const {
      const auto found = next.find(key);
      return found == next.end() ? nullptr : found->second.get();
    }
    std::vector<Entry>& entries(const PathPattern& pattern) {
      return pattern.takes_rest ? taking_rest : ending;
    }

    std::map<std::string, std::unique_ptr<Node>, IgnoringCase> next;  ///< "" is any segment.
    std::vector<Entry> ending;
    std::vector<Entry> taking_rest;
  };

  static char lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }
  static bool is_same(std::string_view left, std::string_view right) {
    return std::ranges::equal(left, right, {}, lower, lower);
  }
  static std::string key_of(const PathPattern::Segment& segment) {
    return segment.is_parameter ? "" : segment.text;
  }

  template <class Visit>
  static bool walk(const Node& node, std::span<const std::string> path, Visit& visit) {
    if (path.empty()) return visit(node.ending) || visit(node.taking_rest);
    for (const Node* next : {node.child(path.front()), node.child({})}) {
      if (next != nullptr && walk(*next, path.subspan(1), visit)) return true;
    }
    return visit(node.taking_rest);
  }

  /// Returns whether that leaves the node empty.
  static bool remove(Node& node, const PathPattern& pattern, std::size_t depth,
                     const Entry& entry) {
    if (depth == pattern.segments.size()) {
      std::erase(node.entries(pattern), entry);
    } else if (const auto next = node.next.find(key_of(pattern.segments[depth]));
               next != node.next.end() && remove(*next->second, pattern, depth + 1, entry)) {
      node.next.erase(next);
    }
    return node.next.empty() && node.ending.empty() && node.taking_rest.empty();
  }

  Node root_;
};

}  // namespace sakia::impl
