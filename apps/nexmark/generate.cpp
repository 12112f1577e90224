// Writes Nexmark's events as JSON lines. A program of its own; see docs/nexmark.md.
//
//     c++ -std=c++20 -O2 generate.cpp -o generate && ./generate --events 1000000 > events.jsonl
#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <functional>
#include <queue>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace {

using Number = std::int64_t;

struct Options {
  Number events = 100'000;
  Number seed = 1;
  Number rate = 100'000;
  Number start = 1'704'067'200'000;
  Number auctions = 100;
  Number people = 1000;
  Number disorder = 0;
};

struct Option {
  std::string_view name;
  Number Options::*value;
  Number least;
  Number most;
  const char* meaning;
};

constexpr Number billion = 1'000'000'000;
constexpr std::array<Option, 7> known_options{{
    {"--events", &Options::events, 0, 1000 * billion, "how many"},
    {"--seed", &Options::seed, 0, INT64_MAX, "the same seed gives the same events"},
    {"--rate", &Options::rate, 1, billion, "events in each second of event time"},
    {"--start", &Options::start, 0, 4000 * billion, "the first time, in milliseconds since 1970"},
    {"--auctions", &Options::auctions, 1, billion, "how many auctions get bids at one time"},
    {"--people", &Options::people, 1, billion, "how many people are active at one time"},
    {"--disorder", &Options::disorder, 0, billion, "write each event under this many ms late"},
}};

// Each round has one person, three auctions and 46 bids, in that order.
constexpr Number round_size = 50;
constexpr Number auctions_in_round = 3;

constexpr Number first_id = 1000;
constexpr Number hot_run =
    100;                     ///< One in so many auctions is hot, and so for sellers and bidders.
constexpr Number lead = 10;  ///< An event may name one of so many IDs that are still to come.
constexpr Number longest_auction = 10'000;

/// SplitMix64, which gives the same numbers on every platform.
class Random {
 public:
  Random(Number seed, Number stream) : state_{static_cast<std::uint64_t>(seed)} {
    state_ = next() ^ static_cast<std::uint64_t>(stream);
    state_ = next();
  }

  Number below(Number bound) {
    return static_cast<Number>(next() % static_cast<std::uint64_t>(bound));
  }

  /// In cents, from one dollar to a million, with each power of ten as likely.
  Number price() {
    const double exponent = static_cast<double>(below(6 * billion)) / billion;
    return std::llround(100 * std::pow(10.0, exponent));
  }

  template <std::size_t Size>
  std::string_view one_of(const std::array<std::string_view, Size>& texts) {
    return texts[below(Size)];
  }

 private:
  std::uint64_t next() {
    std::uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
  }

  std::uint64_t state_;
};

/// An event depends only on its number and the options, and not on the order of writing.
class Writer {
 public:
  explicit Writer(const Options& options) : options_{options}, random_{options.seed, -1} {
    for (char& letter : letters_) letter = static_cast<char>('a' + random_.below(26));
  }

  [[nodiscard]] Number time_of(Number event) const {
    return options_.start + event * 1000 / options_.rate;
  }

  /// False if the output cannot be written.
  bool write(Number event) {
    random_ = Random{options_.seed, event};
    const Number round = event / round_size;
    const Number place = event % round_size;
    out_ += place == 0                   ? R"({"kind":"person")"
            : place <= auctions_in_round ? R"({"kind":"auction")"
                                         : R"({"kind":"bid")";
    add("date_time", time_of(event));
    if (place == 0) {
      add_person(round);
    } else if (place <= auctions_in_round) {
      add_auction(round, round * auctions_in_round + place - 1, time_of(event));
    } else {
      add_bid(round);
    }
    out_ += "}\n";
    return out_.size() < (1 << 16) || flush();
  }

  bool flush() {
    const bool is_written = std::fwrite(out_.data(), 1, out_.size(), stdout) == out_.size();
    out_.clear();
    return is_written && std::fflush(stdout) == 0;
  }

 private:
  void add_person(Number person) {
    static constexpr std::array<std::string_view, 8> given{"Ada",  "Bruno", "Chen",  "Dara",
                                                           "Emil", "Farah", "Goran", "Hana"};
    static constexpr std::array<std::string_view, 8> family{"Adams", "Baker", "Costa", "Diaz",
                                                            "Evans", "Fujii", "Gupta", "Haas"};
    static constexpr std::array<std::string_view, 6> cities{"Tucson", "San Diego", "Boise",
                                                            "Salem",  "Tacoma",    "Casper"};
    static constexpr std::array<std::string_view, 6> states{"AZ", "CA", "ID", "OR", "WA", "WY"};
    add("id", first_id + person);
    add("name", {random_.one_of(given), " ", random_.one_of(family)});
    add("email", {word(3, 7), "@", word(3, 5), ".com"});
    add("credit_card", {std::to_string(1'000'000 * billion + random_.below(9'000'000 * billion))});
    const Number home = random_.below(states.size());
    add("city", {cities[home]});
    add("state", {states[home]});
    add("extra", {word(110, 170)});
  }

  void add_auction(Number last_person, Number auction, Number time) {
    // On average it lasts until it is no longer among the active ones.
    const Number active_for =
        options_.auctions * round_size / auctions_in_round * 1000 / options_.rate;
    // A round takes 50 / rate seconds, so these sellers register within 50 s of the auction.
    const Number recent = options_.rate;
    const Number seller =
        random_.below(4) > 0
            ? last_person - last_person % std::min(hot_run, recent)
            : last_person + std::min(lead, recent) -
                  random_.below(std::min({options_.people, recent, last_person + 1}) +
                                std::min(lead, recent));
    const Number initial_bid = random_.price();
    add("id", first_id + auction);
    add("item_name", {word(3, 20)});
    add("description", {word(3, 100)});
    add("initial_bid", initial_bid);
    add("reserve", initial_bid + random_.price());
    add("expires",
        time + 1 + random_.below(std::clamp(2 * active_for, Number{1}, longest_auction)));
    add("seller", first_id + seller);
    add("category", 10 + random_.below(5));
    add("extra", {word(310, 470)});
  }

  void add_bid(Number round) {
    static constexpr std::array<std::string_view, 4> channels{"search", "social", "mail", "app"};
    const Number last_auction = (round + 1) * auctions_in_round - 1;
    add("auction", first_id + (random_.below(2) > 0 ? last_auction - last_auction % hot_run
                                                    : active(last_auction, options_.auctions)));
    add("bidder", first_id + (random_.below(4) > 0 ? round - round % hot_run + 1
                                                   : active(round, options_.people)));
    add("price", random_.price());
    if (random_.below(2) > 0) {
      add("channel", {random_.one_of(channels)});
    } else {
      add("channel", {"channel-", std::to_string(random_.below(10'000))});
    }
    add("url", {"https://www.example.com/", word(3, 5), "/", word(3, 5), "/", word(3, 5),
                "/item.htm?query=1"});
    add("extra", {word(54, 82)});
  }

  /// One of the `count` IDs up to `last`, or of the next few. At first, one of the first `count`.
  Number active(Number last, Number count) {
    return std::max(last + 1 - count, Number{0}) + random_.below(count + lead);
  }

  std::string_view word(Number shortest, Number longest) {
    const Number size = shortest + random_.below(longest - shortest + 1);
    return std::string_view{letters_}.substr(random_.below(letter_count - size), size);
  }

  void add(std::string_view name, Number number) {
    std::array<char, 20> digits{};
    out_.append(",\"").append(name).append("\":");
    out_.append(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
  }

  void add(std::string_view name, std::initializer_list<std::string_view> parts) {
    out_.append(",\"").append(name).append("\":\"");
    for (const std::string_view part : parts) out_ += part;
    out_ += '"';
  }

  static constexpr Number letter_count = 1 << 18;

  Options options_;
  Random random_;
  std::string letters_ = std::string(letter_count, ' ');
  std::string out_;
};

bool read_option(std::string_view name, std::string_view text, Options& options) {
  const auto* option = std::ranges::find(known_options, name, &Option::name);
  if (option == known_options.end()) return false;
  Number& value = options.*option->value;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc{} && end == text.end() && value >= option->least &&
         value <= option->most;
}

int refuse(const char* name) {
  std::string text = "cannot use " + std::string{name} + "; each option takes a whole number:\n";
  for (const Option& option : known_options) {
    text += "  " + std::string{option.name} + ": " + option.meaning + " (" +
            std::to_string(option.least) + " to " + std::to_string(option.most) + ", default " +
            std::to_string(Options{}.*option.value) + ")\n";
  }
  std::fputs(text.c_str(), stderr);
  return 2;
}

bool write_events(const Options& options) {
  Writer writer{options};
  Random delays{options.seed, -2};
  using Due = std::pair<Number, Number>;  // When to write an event, and its number.
  std::priority_queue<Due, std::vector<Due>, std::greater<>> waiting;
  for (Number event = 0; event <= options.events; ++event) {
    const Number now = event < options.events ? writer.time_of(event) : INT64_MAX;
    for (; !waiting.empty() && waiting.top().first <= now; waiting.pop()) {
      if (!writer.write(waiting.top().second)) return false;
    }
    if (event == options.events) break;
    waiting.emplace(now + (options.disorder > 0 ? delays.below(options.disorder) : 0), event);
  }
  return writer.flush();
}

}  // namespace

int main(int argc, char** argv) {
  Options options;
  for (int i = 1; i < argc; i += 2) {
    if (i + 1 == argc || !read_option(argv[i], argv[i + 1], options)) return refuse(argv[i]);
  }
  if (write_events(options)) return 0;
  std::perror("cannot write the events");
  return 1;
}
