#include "executor/sandbox/supervisor/network.hpp"

#include <sakia/error.hpp>
#include "core/file.hpp"
#include "core/subprocess.hpp"
#include "core/text.hpp"
#include "executor/processes.hpp"

#include <arpa/inet.h>
#include <fcntl.h>
#include <net/if.h>
#include <net/route.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <linux/ipv6.h>

#include <algorithm>
#include <array>
#include <bit>
#include <filesystem>
#include <sstream>

namespace sakia::impl {
namespace {

constexpr std::string_view uplink_name = "tap0";
constexpr int uplink_mtu = 65520;
// The uplink hides its own network from the app. slirp4netns's usual 10.0.2.0/24 is common in real
// use, while this one is retired (RFC 7526). slirp4netns fixes the last numbers.
constexpr const char* uplink_network = "--cidr=192.88.99.0/24";
constexpr const char* gateway_v4 = "192.88.99.2";
constexpr const char* resolver_v4 = "192.88.99.3";
constexpr const char* own_v4 = "192.88.99.100";
constexpr const char* gateway_v6 = "fd00::2";
constexpr const char* resolver_v6 = "fd00::3";
constexpr const char* own_v6 = "fd00::100";

sockaddr ipv4(const char* text) {
  sockaddr_in address{.sin_family = AF_INET};
  ::inet_pton(AF_INET, text, &address.sin_addr);
  return std::bit_cast<sockaddr>(address);
}

in6_addr ipv6(const char* text) {
  in6_addr address{};
  ::inet_pton(AF_INET6, text, &address);
  return address;
}

template <class Argument>
void configure(int family, unsigned long request, Argument argument) {
  const Fd socket =
      checked_fd(::socket(family, SOCK_DGRAM | SOCK_CLOEXEC, 0), "cannot make a socket");
  if (::ioctl(socket.get(), request, &argument) != 0) throw_errno("cannot set up the network");
}

void set_interface(std::string_view name, unsigned long request, decltype(ifreq::ifr_ifru) value) {
  ifreq argument{.ifr_ifru = value};
  std::ranges::copy(name, std::begin(argument.ifr_name));
  configure(AF_INET, request, argument);
}

// slirp4netns would deliver a packet for 127.0.0.1 or ::1 to the machine's loopback, and a socket
// that is bound to the uplink skips the routes of `lo`. So no route of the uplink covers those.

void route_ipv4() {
  set_interface(uplink_name, SIOCSIFADDR, {.ifru_addr = ipv4(own_v4)});
  configure(AF_INET, SIOCADDRT,
            rtentry{.rt_dst = ipv4("127.0.0.0"),
                    .rt_genmask = ipv4("255.0.0.0"),
                    .rt_flags = RTF_UP | RTF_REJECT});
  configure(AF_INET, SIOCADDRT,
            rtentry{.rt_dst = ipv4("0.0.0.0"),
                    .rt_gateway = ipv4(gateway_v4),
                    .rt_genmask = ipv4("0.0.0.0"),
                    .rt_flags = RTF_UP | RTF_GATEWAY});
}

void route_ipv6() {
  const auto index = static_cast<int>(::if_nametoindex(std::string{uplink_name}.c_str()));
  configure(AF_INET6, SIOCSIFADDR, in6_ifreq{ipv6(own_v6), 64, index});
  // Global, unique local and NAT64 addresses.
  for (const auto& [network, bits] :
       {std::pair<const char*, std::uint16_t>{"2000::", 3}, {"fc00::", 7}, {"64:ff9b::", 32}}) {
    configure(AF_INET6, SIOCADDRT,
              in6_rtmsg{.rtmsg_dst = ipv6(network),
                        .rtmsg_gateway = ipv6(gateway_v6),
                        .rtmsg_dst_len = bits,
                        .rtmsg_flags = RTF_UP | RTF_GATEWAY,
                        .rtmsg_ifindex = index});
  }
}

std::array<Fd, 2> open_pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw_errno("cannot make a pipe");
  return {Fd{ends[0]}, Fd{ends[1]}};
}

/// The first line that is no warning.
std::string complaint_in(const Fd& output) {
  const std::string text = read_file("/proc/self/fd/" + std::to_string(output.get()));
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view line = take_until(rest, '\n');
    if (!line.starts_with("WARNING")) return std::string{line};
  }
  return "it has ended";
}

}  // namespace

Uplink::Uplink(const std::string& program, pid_t init, bool is_root) {
  auto [its_lifeline, lifeline] = open_pipe();
  auto [ready, its_ready] = open_pipe();
  const Fd output =
      checked_fd(::memfd_create("uplink", MFD_CLOEXEC | MFD_ALLOW_SEALING), "cannot make a file");
  std::vector<std::string> command{program,         "--disable-host-loopback",
                                   "--enable-ipv6", "--enable-seccomp",
                                   uplink_network,  "--mtu=" + std::to_string(uplink_mtu),
                                   "--exit-fd=3",   "--ready-fd=4"};
  if (is_root) command.emplace_back("--enable-sandbox");  // It drops root's privileges.
  command.insert(command.end(), {std::to_string(init), std::string{uplink_name}});

  posix_spawn_file_actions_t files;
  ::posix_spawn_file_actions_init(&files);
  ::posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  ::posix_spawn_file_actions_adddup2(&files, output.get(), STDERR_FILENO);
  ::posix_spawn_file_actions_adddup2(&files, its_lifeline.get(), 3);
  ::posix_spawn_file_actions_adddup2(&files, its_ready.get(), 4);
  ::posix_spawn_file_actions_addclosefrom_np(&files, 5);
  pid_ = spawn(command, {}, files, POSIX_SPAWN_SETSID);
  its_ready = Fd{};

  if (std::array<char, 1> sign{}; read_some(ready.get(), sign, program) == 0) {
    throw Error{"slirp4netns cannot give the app its network: " + complaint_in(output) +
                ". The server's user must be able to open /dev/net/tun"};
  }
  // What it says from now on would only take memory.
  ::fcntl(output.get(), F_ADD_SEALS, F_SEAL_GROW);
  process_ = open_process(pid_);
  lifeline_ = std::move(lifeline);
}

Uplink::~Uplink() {
  kill_process(process_);
  TEMP_FAILURE_RETRY(::waitpid(pid_, nullptr, 0));
}

void raise_loopback() { set_interface("lo", SIOCSIFFLAGS, {.ifru_flags = IFF_UP}); }

void raise_uplink() {
  const auto settings = std::filesystem::path{"/proc/sys/net/ipv6/conf"} / uplink_name;
  const bool has_ipv6 = std::filesystem::exists(settings);
  // An advertisement would add a default route, and a search for duplicates takes a second.
  for (const char* name : {"accept_ra", "accept_dad", "disable_ipv6"}) {
    if (!has_ipv6) break;
    const std::string path = settings / name;
    write_all(checked_fd(::open(path.c_str(), O_WRONLY | O_CLOEXEC), path.c_str()).get(), "0",
              path);
  }
  set_interface(uplink_name, SIOCSIFMTU, {.ifru_mtu = uplink_mtu});
  set_interface(uplink_name, SIOCSIFFLAGS, {.ifru_flags = IFF_UP});
  route_ipv4();
  if (has_ipv6) route_ipv6();
}

std::string resolv_conf_inside(std::string_view outside) {
  std::string inside;
  while (!outside.empty()) {
    std::string line{take_until(outside, '\n')};
    std::string key;
    std::string address;
    std::istringstream{line} >> key >> address;
    if (key == "nameserver" && (address.starts_with("127.") || address == "0.0.0.0")) {
      line = key + " " + resolver_v4;
    } else if (key == "nameserver" && (address == "::1" || address.starts_with("fe80:"))) {
      line = key + " " + resolver_v6;
    }
    inside.append(line) += '\n';
  }
  return inside;
}

}  // namespace sakia::impl
