// adstream APP FAST_APP EVENTS RESULTS: the ad stream on an embedded runtime. adstream.py runs it,
// and checks the RESULTS of the replay. FAST_APP has windows of 50 ms, for enough samples of delay.
#include <sakia/runtime.hpp>

#include "support.hpp"

#include <charconv>
#include <fstream>
#include <map>
#include <semaphore>
#include <stdexcept>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::system_clock;
using Milliseconds = std::chrono::duration<double, std::milli>;

constexpr std::size_t batch_size = 1000;
constexpr std::int64_t fast_window_ms = 50;

/// Pieces of `lines` lines each.
std::vector<std::string_view> cut(std::string_view text, std::size_t lines) {
  std::vector<std::string_view> pieces;
  for (std::size_t end = 0, seen = 0; end < text.size();) {
    end = text.find('\n', end) + 1;
    if (++seen % lines != 0) continue;
    pieces.push_back(text.substr(0, end));
    text.remove_prefix(std::exchange(end, 0));
  }
  return pieces;
}

/// Where the text after each `label` begins.
std::vector<std::size_t> places_after(std::string_view text, std::string_view label) {
  std::vector<std::size_t> places;
  for (std::size_t at = 0; (at = text.find(label, at)) != std::string_view::npos;) {
    places.push_back(at += label.size());
  }
  return places;
}

std::int64_t number_at(std::string_view text, std::size_t place) {
  std::int64_t number = 0;
  std::from_chars(text.begin() + place, text.end(), number);
  return number;
}

/// Keeps at most `Limit` requests under way, as a client with back-pressure does.
template <std::ptrdiff_t Limit>
class Client {
 public:
  Client(const char* folder, const sakia::ResultHandler& on_firing)
      : app_{runtime_.load(folder, {.on_firing = on_firing})} {}

  void call(std::string_view events) {
    room_.acquire();
    app_.call(sakia::Input::view(events), options_);
  }

  void drain() {
    app_.drain();
    if (!error_.empty()) throw std::runtime_error{error_};
  }

 private:
  std::counting_semaphore<Limit> room_{Limit};
  std::string error_;
  sakia::CallOptions options_{.on_result = [this](const sakia::Result& result) {
    if (!result.ok()) error_ = result.error();
    room_.release();
  }};
  sakia::Runtime runtime_;
  sakia::App app_;
};

/// Millions of events a second.
double replay(const char* app, std::string_view events, const char* results) {
  const std::vector<std::string_view> batches = cut(events, batch_size);
  std::ofstream out{results};
  Client<32> client{app, [&](const sakia::Result& result) { out << result.text(); }};
  const double seconds = bench::seconds([&] {
    for (const std::string_view batch : batches) client.call(batch);
    client.drain();
  });
  return static_cast<double>(batches.size() * batch_size) / seconds / 1e6;
}

/// Sends batches at `rate` events a second, each stamped with the time at which it is due. So the
/// delay includes that of a sender that falls behind.
void live(const char* app, std::string_view events, std::int64_t rate, const std::string& name) {
  std::string batch{
      cut(events.substr(0, events.find('\n', 1000 * batch_size) + 1), batch_size).at(0)};
  const std::vector<std::size_t> stamps = places_after(batch, R"("event_time":)");
  const auto views = std::ssize(places_after(batch, R"("event_type":"view")"));

  std::map<std::int64_t, std::int64_t> sent;  // Views, by the end of their window.
  std::map<std::int64_t, std::int64_t> counted;
  std::map<std::int64_t, double> delays;
  Client<256> client{app, [&](const sakia::Result& result) {
                       const Milliseconds now = Clock::now().time_since_epoch();
                       const std::string lines = result.text();
                       const auto end = number_at(lines, places_after(lines, "_end\":").at(0));
                       delays[end] = now.count() - static_cast<double>(end);
                       for (const std::size_t place : places_after(lines, R"("views":)")) {
                         counted[end] += number_at(lines, place);
                       }
                     }};
  const auto start = Clock::now();
  for (auto due = start; due < start + 10s; due += std::chrono::nanoseconds{1s} * 1000 / rate) {
    const std::int64_t time = due.time_since_epoch() / 1ms;
    const std::string digits = std::to_string(time);
    for (const std::size_t place : stamps) batch.replace(place, digits.size(), digits);
    sent[time - time % fast_window_ms + fast_window_ms] += views;
    std::this_thread::sleep_until(due);
    client.call(batch);
  }
  client.drain();
  if (counted != sent) throw std::runtime_error{"the counts of the live stream are wrong"};

  delays.erase(delays.rbegin()->first);  // The drain fired the last one before its end.
  std::vector<double> samples;
  for (const auto& [end, delay] : delays) samples.push_back(delay);
  bench::report("window's end to result, p50, live at " + name, bench::percentile(samples, 0.5),
                "ms");
  bench::report("window's end to result, p99, live at " + name, bench::percentile(samples, 0.99),
                "ms", {.at_most = 10});
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  std::string events(std::filesystem::file_size(argv[3]), '\0');
  std::ifstream{argv[3]}.read(events.data(), std::ssize(events));
  bench::report("ad stream, batches of 1,000", replay(argv[1], events, argv[4]), "M events/s",
                {.at_least = 2});
  live(argv[2], events, 500'000, "0.5 M/s");
  live(argv[2], events, 2'000'000, "2 M/s");
}
