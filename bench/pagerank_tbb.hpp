// The program of examples/pagerank, on oneTBB's flow graph.
#pragma once

#include "../examples/pagerank/pages.hpp"

#include <oneapi/tbb.h>

inline std::string pagerank_with_tbb(std::string_view file) {
  namespace flow = oneapi::tbb::flow;
  using Links = std::vector<pages::Link>;
  using Pages = std::vector<pages::Page>;
  using RoundNode = flow::multifunction_node<Pages, std::tuple<Pages, Pages>>;
  constexpr std::size_t width = 4;

  Links links;
  std::string result;
  flow::graph graph;
  flow::function_node<std::string_view, Pages> start(graph, flow::serial, [&](auto text) {
    links = pages::parse(text);
    oneapi::tbb::parallel_sort(links);
    return pages::first_ranks(links);
  });
  RoundNode round(graph, flow::serial, [&](const Pages& old, RoundNode::output_ports_type& ports) {
    const auto parts = pages::split(links, width);
    std::vector<std::vector<pages::Share>> shares(width);
    oneapi::tbb::parallel_for(std::size_t{0}, width,
                              [&](std::size_t i) { shares[i] = pages::follow(parts[i], old); });
    const Pages next = pages::update(old, shares, 0.85);
    auto& [again, done] = ports;
    (pages::has_settled(old, next, 1e-9) ? done : again).try_put(next);
  });
  flow::function_node<Pages> finish(graph, flow::serial, [&](Pages ranks) {
    oneapi::tbb::parallel_sort(ranks);
    result = pages::report(ranks);
  });
  flow::make_edge(start, round);
  flow::make_edge(flow::output_port<0>(round), round);
  flow::make_edge(flow::output_port<1>(round), finish);
  start.try_put(file);
  graph.wait_for_all();
  return result;
}
