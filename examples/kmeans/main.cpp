// Finds the centres of four clouds of random points.
#include "kmeans.hpp"

#include <iostream>
#include <random>

int main(int argc, char** argv) {
  sakia::init(argc, argv);

  const std::vector<kmeans::Point> clouds{{0, 0}, {5, 0}, {0, 5}, {5, 5}};
  kmeans::Problem problem{.k = clouds.size()};
  std::mt19937 random{1};
  std::normal_distribution noise;
  for (std::size_t i = 0; i < 1'000'000; ++i) {
    const kmeans::Point& cloud = clouds[i % clouds.size()];
    problem.points.push_back({cloud.x + noise(random), cloud.y + noise(random)});
  }

  sakia::Runtime runtime;
  const sakia::App app = runtime.load(kmeans::workflow());
  const auto model = app.call(sakia::Input::value(problem)).get().as<kmeans::Model>();

  std::cout << "after " << model.rounds << " rounds:\n";
  for (const auto& [x, y] : model.centres) std::cout << x << '\t' << y << '\n';
}
