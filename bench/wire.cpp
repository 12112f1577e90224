// The cluster's control and data ports between two processes on loopback, each against plain TCP
// with blocking sockets. They take turns, so that each ratio is of neighbouring moments.
// `wire --raw SIZE [CORE CORE]` only prints the microseconds in which plain TCP asks for and gets
// those bytes, with each end on the given core.
#include "net/peer/certificates.hpp"
#include "net/run_on.hpp"
#include "support.hpp"
#include "tests/actors/remote/nodes.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>

#include <thread>

namespace {

using namespace sakia::impl;
using namespace sakia::impl::wire;

constexpr std::uint64_t largest = 100'000'000;
constexpr int rounds = 15;
const PeerId near_id{"a", 1};
const PeerId far_id{"b", 1};

bool move_all(auto move, const Fd& socket, auto* bytes, std::size_t size, int flags) {
  for (std::size_t done = 0; done < size;) {
    const ssize_t moved = move(socket.get(), bytes + done, size - done, flags);
    if (moved <= 0) return false;
    done += moved;
  }
  return true;
}

/// Ten bytes ask for so many bytes from shared memory.
using RawRequest = std::array<std::uint16_t, 5>;

void serve_raw(const OtherProcess::Serve& serve, std::size_t size) {
  const Listener listener = Listener::open({"127.0.0.1", 0});
  const Payload bytes = make_store(2 * largest)->copy(patterned(size));
  const std::jthread thread{[&] {
    const Fd socket = accept_from(listener);
    RawRequest request{};
    while (move_all(::recv, socket, reinterpret_cast<char*>(request.data()), sizeof request, 0)) {
      move_all(::send, socket, bytes.bytes().data(), request[0] << 16 | request[1], MSG_NOSIGNAL);
    }
  }};
  serve(listener.address);
}

double raw_seconds(const Fd& socket, char* into, std::size_t size) {
  const RawRequest request{static_cast<std::uint16_t>(size >> 16),
                           static_cast<std::uint16_t>(size)};
  return bench::seconds([&] {
    if (!move_all(::send, socket, reinterpret_cast<const char*>(request.data()), sizeof request,
                  MSG_NOSIGNAL) ||
        !move_all(::recv, socket, into, size, 0)) {
      throw sakia::Error{"the plain connection broke"};
    }
  });
}

/// Sends each message when the one before has come back.
class Pinger final : PeerHandler {
 public:
  Pinger(const PeerSecurity& security, const Address& echo) {
    run_on(loop_, [&] {
      link_.emplace(loop_, LinkOptions{.self = near_id, .security = security},
                    static_cast<LinkHandler&>(*this));
      link_->want(std::array{Peer{far_id, echo}});
    });
    up_.get_future().get();
  }
  ~Pinger() {
    run_on(loop_, [this] {
      echo_ = nullptr;
      link_.reset();
    });
  }

  double median_seconds(std::size_t size, std::size_t count) {
    std::future<void> done;
    run_on(loop_, [&] {
      done = done_.emplace().get_future();
      times_.clear();
      count_ = count;
      ping(message_with(std::string(size, 'x')));
    });
    done.get();
    return bench::percentile(times_, 0.5);
  }

 private:
  void ping(PeerMessage message) {
    sent_ = uptime();
    send_message(echo_, std::move(message));
  }
  void on_up(const PeerId&, PeerActor remote) override {
    echo_ = std::move(remote);
    up_.set_value();
  }
  void on_message(const PeerId&, PeerMessage message) override {
    times_.push_back(std::chrono::duration<double>{uptime() - sent_}.count());
    if (times_.size() == count_) return done_->set_value();
    ping(std::move(message));
  }
  void on_down(const PeerId&, const std::string& reason) override {
    std::fprintf(stderr, "the link went down: %s\n", reason.c_str());
    std::abort();
  }

  Loop loop_{std::nullopt};
  std::optional<Link> link_;
  std::promise<void> up_;
  PeerActor echo_;
  std::optional<std::promise<void>> done_;
  std::vector<double> times_;
  std::size_t count_ = 0;
  sakia::Duration sent_{};
};

struct Compared {
  double raw;
  double ours;
  double ratio;  ///< The median of the rounds' ours / raw.
};

Compared compare(const std::function<double()>& raw, const std::function<double()>& ours) {
  raw();
  ours();
  std::vector<double> raws, ourses, ratios;
  for (int round = 0; round < rounds; ++round) {
    raws.push_back(raw());
    ourses.push_back(ours());
    ratios.push_back(ourses.back() / raws.back());
  }
  return {bench::percentile(raws, 0.5), bench::percentile(ourses, 0.5),
          bench::percentile(ratios, 0.5)};
}

void measure_link(const Fd& raw, const PeerSecurity& security, const std::string& mode) {
  const OtherProcess echo{[&](const auto& serve) {
    Echo::serve({.self = far_id, .security = security}, near_id, serve);
  }};
  Pinger pinger{security, echo.address};
  std::array<char, 10> reply{};
  const Compared trip = compare(
      [&] { return bench::median_of(500, [&] { return raw_seconds(raw, reply.data(), 10); }); },
      [&] { return pinger.median_seconds(10, 500); });
  bench::report("round trip, 10 B, raw TCP", trip.raw * 1e6, "us");
  bench::report("round trip, 10 B, link" + mode, trip.ours * 1e6, "us");
  bench::report("round trip, 10 B, link" + mode + " / raw TCP", trip.ratio, "x", {.at_most = 2});
  bench::report("round trip, 10 kB, link" + mode, pinger.median_seconds(10'000, 1000) * 1e6, "us");
}

void measure_data(const Fd& raw, const PeerSecurity& security, const std::string& mode) {
  const OtherProcess holder{[&](const auto& serve) {
    DataServer server{{far_id, security}, {"127.0.0.1", 0}};
    const Payload held = make_store(2 * largest)->copy(patterned(largest));
    server.offer(OfferId{1}, held.block());
    serve(server.address());
  }};
  const std::string expected = patterned(largest);
  // Both receive into the same pages, which are in use already, as a running node's are.
  const auto store = make_store(2 * largest);
  DataFetcher fetcher{{near_id, security}};
  const auto fetch_seconds = [&](std::uint64_t size) {
    std::promise<Fetched> promise;
    Fetched fetched;
    const double time = bench::seconds([&] {
      fetcher.fetch({{far_id, holder.address}, OfferId{1}, 0, size}, store,
                    [&](Fetched result) { promise.set_value(std::move(result)); });
      fetched = promise.get_future().get();
    });
    if (const auto* error = std::get_if<FetchError>(&fetched)) throw sakia::Error{error->reason};
    if (std::get<Payload>(fetched).bytes() != std::string_view{expected}.substr(0, size)) {
      throw sakia::Error{"wrong bytes came"};
    }
    return time;
  };
  const std::pair<std::uint64_t, const char*> sizes[] = {
      {10, "10 B"},        {1'000, "1 kB"},       {100'000, "100 kB"},
      {1'000'000, "1 MB"}, {10'000'000, "10 MB"}, {largest, "100 MB"}};
  for (const auto& entry : sizes) {
    const std::uint64_t size = entry.first;
    const std::size_t runs = std::clamp<std::size_t>(5'000'000 / size, 1, 50);
    const auto raw_once = [&] { return raw_seconds(raw, store->lease(size).data(), size); };
    const Compared fetch =
        compare([&] { return bench::median_of(runs, raw_once); },
                [&] { return bench::median_of(runs, [&] { return fetch_seconds(size); }); });
    const std::string name = std::string{"fetch "} + entry.second;
    bench::report(name + ", raw TCP", fetch.raw * 1e6, "us");
    bench::report(name + ", data port" + mode, fetch.ours * 1e6, "us");
    if (size != largest) continue;
    bench::report(name + ", data port" + mode + " / raw TCP's throughput", 100 / fetch.ratio, "%",
                  mode.empty() ? bench::Target{.at_least = 80} : bench::Target{});
  }
}

void stay_on(const char* core) {
  cpu_set_t cores{};
  CPU_SET(std::stoi(core), &cores);
  if (::sched_setaffinity(0, sizeof cores, &cores) != 0) throw_errno("cannot choose a core");
}

}  // namespace

int main(int argc, char** argv) {
  const bool is_raw_only = argc >= 3 && std::string_view{argv[1]} == "--raw";
  const std::size_t size = is_raw_only ? std::stoul(argv[2]) : largest;
  if (argc == 5) stay_on(argv[3]);
  const OtherProcess raw_server{[=](const auto& serve) { serve_raw(serve, size); }};
  if (argc == 5) stay_on(argv[4]);
  const Fd raw = connect_to(raw_server.address);
  const int on = 1;
  ::setsockopt(raw.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  if (is_raw_only) {
    const Lease room = make_store(2 * largest)->lease(size);
    const auto once = [&] { return raw_seconds(raw, room.data(), size); };
    once();
    std::printf("%f\n", 1e6 * bench::median_of(size > 100'000 ? 3 : 2000, once));
    return 0;
  }

  const ScratchFolder folder;
  make_certificates(folder.path, std::array{CertifiedNode{"a"}});
  const PeerSecurity tls{tls_files_of(folder.path, "a")};
  for (const auto measure : {measure_link, measure_data}) {
    measure(raw, {}, "");
    measure(raw, tls, " with TLS");
  }
}
