// K-means in rounds. The points stay in the store, in shards. Each round broadcasts the centres,
// sums each shard's points by their nearest centre, and moves the centres to the means.
#pragma once

#include <sakia/workflow.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>
#include <vector>

namespace kmeans {

struct Point {
  double x = 0;
  double y = 0;
  MSGPACK_DEFINE(x, y)

  bool operator==(const Point&) const = default;
};

/// The request's input. The first `k` points are the first centres.
struct Problem {
  std::vector<Point> points;
  std::size_t k = 0;
  std::size_t max_rounds = 100;
  MSGPACK_DEFINE(points, k, max_rounds)
};

/// The broadcast table, and in the end the reply.
struct Model {
  std::vector<Point> centres;
  std::size_t rounds = 0;
  std::size_t max_rounds = 0;
  MSGPACK_DEFINE(centres, rounds, max_rounds)
};

/// The points that are nearest to one centre.
struct Cluster {
  Point sum;
  std::size_t count = 0;
  MSGPACK_DEFINE(sum, count)

  void add(const Cluster& other) {
    sum = {sum.x + other.sum.x, sum.y + other.sum.y};
    count += other.count;
  }
};

using Clusters = std::vector<Cluster>;

inline constexpr std::size_t shard_size = 10'000;

// These two have no trigger, so their objects stay for `ctx.get`.
inline constexpr sakia::Bucket<std::vector<Point>> shards{"shards"};
inline constexpr sakia::Bucket<Model> models{"models"};
inline constexpr sakia::Bucket<std::size_t> todo{"todo"};
inline constexpr sakia::Bucket<Clusters> sums{"sums"};

inline void start_round(sakia::Context& ctx, const Model& model, std::size_t shard_count) {
  ctx.send(models, model, {.key = "current"});
  for (std::size_t shard = 0; shard < shard_count; ++shard) ctx.send(todo, shard);
}

inline void split(sakia::Context& ctx, const Problem& problem) {
  const std::span points{problem.points};
  if (problem.k == 0 || problem.k > points.size()) {
    throw sakia::Fatal{"k must be from 1 to the number of points"};
  }
  std::size_t shard_count = 0;
  for (auto rest = points; !rest.empty(); ++shard_count) {
    const auto shard = rest.first(std::min(shard_size, rest.size()));
    ctx.send(shards, {shard.begin(), shard.end()}, {.key = sakia::ordinal(shard_count)});
    rest = rest.subspan(shard.size());
  }
  const auto first = points.first(problem.k);
  start_round(ctx, {{first.begin(), first.end()}, 0, problem.max_rounds}, shard_count);
}

inline void assign(sakia::Context& ctx, std::size_t shard) {
  const std::vector<Point> centres = ctx.get(models, "current").value().centres;
  const std::vector<Point> points = ctx.get(shards, sakia::ordinal(shard)).value();
  Clusters clusters(centres.size());
  for (const Point& point : points) {
    const auto nearest = std::ranges::min_element(centres, {}, [&](const Point& centre) {
      return std::pow(centre.x - point.x, 2) + std::pow(centre.y - point.y, 2);
    });
    clusters[nearest - centres.begin()].add({point, 1});
  }
  // The key fixes the order of the additions, so that every run gives the same digits.
  ctx.send(sums, clusters, {.key = sakia::ordinal(shard)});
}

inline void update(sakia::Context& ctx, std::span<const Clusters> by_shard) {
  Model model = ctx.get(models, "current").value();
  const std::vector<Point> before = model.centres;
  for (std::size_t i = 0; i < before.size(); ++i) {
    Cluster all;
    for (const Clusters& clusters : by_shard) all.add(clusters[i]);
    const auto count = static_cast<double>(all.count);
    if (all.count > 0) model.centres[i] = {all.sum.x / count, all.sum.y / count};
  }
  if (++model.rounds >= model.max_rounds || model.centres == before) {
    ctx.reply_value(model);
  } else {
    start_round(ctx, model, by_shard.size());
  }
}

inline sakia::Workflow workflow() {
  sakia::Workflow flow{"kmeans"};
  flow.function<split>("split").sends(shards, models, todo);
  flow.function<assign>("assign").on(todo).sends(sums);
  flow.function<update>("update").on(sums, sakia::dynamic_group()).sends(models, todo);
  return flow;
}

}  // namespace kmeans
