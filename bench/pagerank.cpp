// examples/pagerank against the same program on oneTBB: their results, lines and times.
// Usage: pagerank [LINKS]
#include <sakia/runtime.hpp>
#include "pagerank_tbb.hpp"
#include "support.hpp"

#include <filesystem>
#include <fstream>
#include <random>
#include <string>

namespace {

const std::filesystem::path root = SAKIA_SOURCE_DIR;

/// Without blank lines and comments. Both programs include pages.hpp, which does not count.
double lines_of(const std::filesystem::path& file) {
  std::ifstream in{root / file};
  double count = 0;
  for (std::string line; std::getline(in >> std::ws, line);)
    count += line.starts_with("//") ? 0 : 1;
  return count;
}

/// Pages with low numbers get most links, as popular ones do.
std::string random_links(std::size_t count) {
  const auto page_count = static_cast<double>(count) / 10;
  std::mt19937 random{1};
  std::uniform_real_distribution<double> share;
  std::string text;
  for (std::size_t i = 0; i < count; ++i) {
    text += std::to_string(static_cast<int>(page_count * share(random))) + " ";
    text += std::to_string(static_cast<int>(page_count * std::pow(share(random), 3))) + "\n";
  }
  return text;
}

}  // namespace

int main(int argc, char** argv) {
  const double own_lines =
      lines_of("examples/pagerank/pagerank.cpp") + lines_of("examples/pagerank/sakia.toml");
  const double tbb_lines = lines_of("bench/pagerank_tbb.hpp");
  bench::report("PageRank on Sakia", own_lines, "lines");
  bench::report("PageRank on oneTBB", tbb_lines, "lines");
  bench::report("PageRank, lines against oneTBB", own_lines / tbb_lines, "x", {.at_most = 1.5});

  const std::string links = random_links(argc > 1 ? std::stoul(argv[1]) : 5'000'000);
  sakia::Runtime runtime;
  const sakia::App app = runtime.load(root / "examples/pagerank");
  std::vector<double> own_times;
  std::vector<double> tbb_times;
  for (int run = 0; run < 5; ++run) {
    std::string own;
    std::string tbb;
    own_times.push_back(
        bench::seconds([&] { own = app.call(sakia::Input::view(links)).get().text(); }));
    tbb_times.push_back(bench::seconds([&] { tbb = pagerank_with_tbb(links); }));
    if (own.empty() || own != tbb) {
      std::fputs("the two programs give different ranks\n", stderr);
      return 1;
    }
  }
  const double own_time = bench::percentile(own_times, 0.5);
  const double tbb_time = bench::percentile(tbb_times, 0.5);
  bench::report("PageRank on Sakia", own_time, "s");
  bench::report("PageRank on oneTBB", tbb_time, "s");
  bench::report("PageRank, time against oneTBB", own_time / tbb_time, "x");
}
