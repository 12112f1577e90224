#include "core/address_record.hpp"

#include "core/file.hpp"

#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <set>
#include <sstream>
#include <system_error>

namespace sakia::impl {
namespace {

namespace fs = std::filesystem;

constexpr const char* address_format = "1";

std::string address_lines(const std::string& scheme, int socket) {
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  auto* any = reinterpret_cast<sockaddr*>(&address);
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  if (::getsockname(socket, any, &size) != 0 ||
      ::getnameinfo(any, size, host.data(), host.size(), port.data(), port.size(),
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
    throw_errno("cannot find the server's own address");
  }
  const auto line = [&](const std::string& name) {
    return scheme + " " + name + " " + port.data() + "\n";
  };
  if (address.ss_family != AF_INET6) return line(host.data());
  const std::string name = std::string{"["} + host.data() + "]";
  int is_only_ipv6 = 1;
  size = sizeof is_only_ipv6;
  ::getsockopt(socket, IPPROTO_IPV6, IPV6_V6ONLY, &is_only_ipv6, &size);
  return (name == "[::]" && is_only_ipv6 == 0 ? line("0.0.0.0") : "") + line(name);
}

void add_if_running(const fs::path& folder, std::vector<RecordedAddress>& addresses) {
  const Fd file{::open((folder / "address").c_str(), O_RDONLY | O_CLOEXEC)};
  if (!file || ::flock(file.get(), LOCK_SH | LOCK_NB) == 0 || errno != EWOULDBLOCK) return;
  std::array<char, 512> text{};
  if (::read(file.get(), text.data(), text.size() - 1) <= 0) return;
  std::istringstream words{text.data()};
  if (std::string format; !(words >> format) || format != address_format) return;
  for (RecordedAddress one; words >> one.scheme >> one.host >> one.port;) addresses.push_back(one);
}

}  // namespace

Fd record_address(const fs::path& data_folder, const std::string& scheme, int listening_socket) {
  const std::string path = data_folder / "address";
  const std::string draft = path + ".draft";
  const std::string failure = "cannot write " + path;
  ::unlink(draft.c_str());
  Fd file = checked_fd(::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644),
                       failure.c_str());
  write_all(file.get(), address_format + ("\n" + address_lines(scheme, listening_socket)), path);
  if (::flock(file.get(), LOCK_EX) != 0 || ::rename(draft.c_str(), path.c_str()) != 0) {
    throw_errno(failure);
  }
  return file;
}

std::vector<RecordedAddress> recorded_addresses(const fs::path& data_folder) {
  std::vector<RecordedAddress> addresses;
  add_if_running(data_folder, addresses);
  return addresses.empty() ? recorded_nodes(data_folder) : addresses;
}

std::vector<RecordedAddress> recorded_nodes(const fs::path& data_folder) {
  std::vector<RecordedAddress> addresses;
  std::error_code absent;
  const fs::directory_iterator entries{data_folder / "cluster", absent};
  for (const fs::path& node : std::set<fs::path>{begin(entries), end(entries)}) {
    add_if_running(node, addresses);
  }
  return addresses;
}

}  // namespace sakia::impl
