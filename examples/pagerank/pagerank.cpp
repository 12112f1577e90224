// sakia run examples/pagerank --input examples/pagerank/links.txt
#include <sakia/export.hpp>
#include <sakia/flow.hpp>
#include "pages.hpp"

using sakia::step;

constexpr std::size_t width = 4;

constexpr auto sort_part = [](auto part) {
  std::vector run(part.begin(), part.end());
  std::sort(run.begin(), run.end());
  return run;
};

constexpr auto merge_runs = [](auto runs) {
  std::vector<std::decay_t<decltype(runs[0][0])>> all;
  for (const auto& run : runs) {
    const auto middle = all.insert(all.end(), run.begin(), run.end());
    std::inplace_merge(all.begin(), middle, all.end());
  }
  return all;
};

const sakia::Flow sort("sort", [](auto items) {
  auto parts = step("split", pages::split, items, width);
  auto runs = sakia::each(parts, [](auto part) { return step("part", sort_part, part); });
  return step("merge", merge_runs, runs);
});

std::vector<pages::Link> read_links(sakia::Context& ctx, const sakia::Object& file) {
  std::string text;
  for (const sakia::Object& part : ctx.read_text(file)) text.append(part.text()).append("\n");
  return pages::parse(text);
}

const sakia::Flow pagerank("pagerank", [](sakia::Value<std::string> file) {
  auto links = sort(step<read_links>(file));
  auto parts = step("split", pages::split, links, width);
  auto ranks = sakia::loop(step<pages::first_ranks>(links), [&](auto old) {
    auto shares = sakia::each(parts, [&](auto part) { return step<pages::follow>(part, old); });
    auto next = step("update", pages::update, old, shares, 0.85);
    return sakia::until(step<pages::has_settled>(old, next, 1e-9), next);
  });
  return step<pages::report>(sort(ranks));
});

SAKIA_WORKFLOW(pagerank);
