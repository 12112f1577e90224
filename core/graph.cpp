#include "core/graph.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

namespace sakia::impl {
namespace {

/// A set of small numbers that, unlike `std::vector<bool>`, is united a word at a time.
class Bits {
 public:
  Bits() = default;
  explicit Bits(std::size_t size) : words_((size + width - 1) / width), size_{size} {}

  void add(std::size_t n) { words_[n / width] |= std::uint64_t{1} << n % width; }

  void add(const Bits& other) {
    for (std::size_t i = 0; i < other.words_.size(); ++i) words_[i] |= other.words_[i];
  }

  [[nodiscard]] std::vector<bool> flags() const {
    std::vector<bool> flags(size_);
    for (std::size_t i = 0; i < words_.size(); ++i) {
      const auto first = flags.begin() + static_cast<std::ptrdiff_t>(i * width);
      if (std::popcount(words_[i]) == width) {
        std::fill(first, first + width, true);
        continue;
      }
      for (std::uint64_t rest = words_[i]; rest != 0; rest &= rest - 1) {
        first[std::countr_zero(rest)] = true;
      }
    }
    return flags;
  }

 private:
  static constexpr int width = 64;

  std::vector<std::uint64_t> words_;
  std::size_t size_ = 0;
};

}  // namespace

// Tarjan's algorithm.
std::vector<std::vector<Vertex>> components_downstream_first(const Graph& graph) {
  struct Visit {
    Vertex vertex;
    std::size_t position;  // In `open`.
    std::size_t next_edge = 0;
  };
  constexpr std::size_t unseen = std::numeric_limits<std::size_t>::max();
  constexpr std::size_t closed = unseen - 1;

  std::vector<std::vector<Vertex>> components;
  std::vector<Vertex> open;                               // Seen, and in no component yet.
  std::vector<std::size_t> lowest(graph.size(), unseen);  // The first of `open` that it reaches.
  std::vector<Visit> path;
  const auto enter = [&](Vertex vertex) {
    lowest[vertex] = open.size();
    path.push_back({vertex, open.size()});
    open.push_back(vertex);
  };

  for (Vertex root = 0; root < graph.size(); ++root) {
    if (lowest[root] == unseen) enter(root);
    while (!path.empty()) {
      Visit& visit = path.back();
      if (visit.next_edge < graph[visit.vertex].size()) {
        const Vertex next = graph[visit.vertex][visit.next_edge];
        if (lowest[next] == unseen) {
          enter(next);
        } else {
          lowest[visit.vertex] = std::min(lowest[visit.vertex], lowest[next]);
          ++visit.next_edge;
        }
        continue;
      }
      if (lowest[visit.vertex] == visit.position) {
        const auto first = open.begin() + static_cast<std::ptrdiff_t>(visit.position);
        for (const Vertex member : components.emplace_back(first, open.end())) {
          lowest[member] = closed;
        }
        open.erase(first, open.end());
      }
      path.pop_back();
    }
  }
  return components;
}

std::vector<std::vector<bool>> reach_table(const Graph& graph, std::size_t sources) {
  std::vector<std::vector<bool>> table(sources);
  std::vector<std::size_t> unread_edges(graph.size());  // Into each vertex.
  for (const auto& edges : graph) {
    for (const Vertex to : edges) ++unread_edges[to];
  }
  std::vector<Bits> reached(graph.size());  // Kept only until its last reader.
  for (const auto& component : components_downstream_first(graph)) {
    Bits all{graph.size() - sources};
    for (const Vertex from : component) {
      for (const Vertex to : graph[from]) {
        if (to >= sources) all.add(to - sources);
        all.add(reached[to]);
        if (--unread_edges[to] == 0) reached[to] = {};
      }
    }
    for (const Vertex member : component) {
      if (member < sources) table[member] = all.flags();
      if (unread_edges[member] > 0) reached[member] = all;
    }
  }
  return table;
}

}  // namespace sakia::impl
