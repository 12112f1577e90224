// The three best customers of each region, by three MapReduce jobs: a sum, a join and a ranking.
//
//     sakia run examples/sales --input examples/sales/data
#include <sakia/export.hpp>
#include <sakia/mapreduce.hpp>
#include <sakia/workflow.hpp>

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <numeric>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace {

[[noreturn]] void refuse(const sakia::Object& line, const std::string& cause) {
  throw sakia::Fatal{std::string{line.key()} + ": the line \"" + std::string{line.text()} + "\" " +
                     cause};
}

/// The two fields of a line. None if it is blank or the heading.
std::optional<std::pair<std::string_view, std::string_view>> fields_of(const sakia::Object& line) {
  const std::string_view text = line.text();
  if (text.empty() || text.starts_with("customer,")) return std::nullopt;
  if (std::ranges::count(text, ',') != 1 || text.find('"') != std::string_view::npos) {
    refuse(line, "must have two fields, with no quotes");
  }
  return std::pair{text.substr(0, text.find(',')), text.substr(text.find(',') + 1)};
}

/// Lines of `customer,cents` become a pair for each customer.
struct Totals : sakia::MapReduce<std::int64_t> {
  static void map(const sakia::Object& line, Emit& emit) {
    const auto fields = fields_of(line);
    if (!fields) return;
    const auto [customer, amount] = *fields;
    std::int64_t cents = 0;
    const auto [end, error] = std::from_chars(amount.begin(), amount.end(), cents);
    if (error != std::errc{} || end != amount.end()) refuse(line, "must end in a number of cents");
    emit(customer, cents);
  }

  static std::int64_t combine(std::int64_t a, std::int64_t b) { return a + b; }

  static void reduce(std::string_view customer, const std::vector<std::int64_t>& cents,
                     sakia::PairWriter<std::int64_t>& out) {
    out(customer, std::accumulate(cents.begin(), cents.end(), std::int64_t{0}));
  }
};

struct Buyer {
  std::string name;
  std::int64_t cents = 0;
  MSGPACK_DEFINE(name, cents)
};

struct Homes : sakia::JoinSide<std::string> {
  static void map(const sakia::Object& line, Emit& emit) {
    if (const auto fields = fields_of(line)) emit(fields->first, std::string{fields->second});
  }
};

struct Spending : sakia::JoinSide<std::int64_t> {
  static void map(std::string_view customer, std::int64_t cents, Emit& emit) {
    emit(customer, cents);
  }
};

struct Regions : sakia::MapReduceJoin<Homes, Spending> {
  static void reduce(std::string_view customer, const std::vector<std::string>& regions,
                     const std::vector<std::int64_t>& totals, sakia::PairWriter<Buyer>& out) {
    for (const std::int64_t cents : totals) {
      out(regions.empty() ? "unknown" : regions.back(), {std::string{customer}, cents});
    }
  }
};

struct Ranking : sakia::MapReduce<Buyer> {
  static void map(std::string_view region, const Buyer& buyer, Emit& emit) { emit(region, buyer); }

  static bool sorts_before(const Buyer& a, const Buyer& b) {
    return a.cents != b.cents ? a.cents > b.cents : a.name < b.name;
  }

  static void reduce(std::string_view region, sakia::ValueStream<Buyer>& buyers, std::string& out) {
    int rank = 0;
    for (const Buyer& buyer : buyers) {
      out += std::string{region} + "," + buyer.name + "," + std::to_string(buyer.cents) + "\n";
      if (++rank == 3) break;
    }
  }
};

void route(sakia::Context& ctx) {
  for (const sakia::Object& input : ctx.inputs()) {
    for (const sakia::Object& file : ctx.read_text(input)) {
      const std::string_view name = file.key().substr(file.key().rfind('/') + 1);
      ctx.send(name.starts_with("customers") ? "customers" : "orders", file, {.key = file.key()});
    }
  }
}

sakia::Workflow sales() {
  sakia::Workflow flow{"sales"};
  flow.function<route>("route").sends("customers", "orders");
  const auto totals = sakia::add_mapreduce<Totals>(flow, "totals", "orders");
  const auto regions = sakia::add_mapreduce<Regions>(flow, "regions", "customers", totals);
  sakia::add_mapreduce<Ranking>(flow, "ranking", regions);
  return flow;
}

}  // namespace

SAKIA_WORKFLOW(sales());
