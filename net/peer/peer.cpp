#include "net/peer/peer.hpp"

#include <sakia/error.hpp>
#include "core/text.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

constexpr std::string_view greeting_magic = "sakia";
constexpr std::size_t greeting_port_at = 5;
constexpr std::size_t greeting_version_at = 6;
constexpr std::size_t greeting_incarnation_at = 8;
constexpr std::size_t greeting_name_at = 17;

bool is_letter_or_digit(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
}

}  // namespace

std::string describe(const Peer& peer) {
  return "node " + quote(peer.id.name) + " at " + printable(to_string(peer.address));
}

void check_node_name(std::string_view name) {
  const auto is_allowed = [](char c) {
    return is_letter_or_digit(c) || c == '-' || c == '_' || c == '.';
  };
  if (name.empty() || name.size() > longest_node_name || !is_letter_or_digit(name.front()) ||
      !std::all_of(name.begin(), name.end(), is_allowed)) {
    throw UsageError{quote(name) + " cannot name a node: use up to " +
                     std::to_string(longest_node_name) +
                     " letters, digits, '-', '_' and '.', and start with a letter or a digit"};
  }
}

std::string encode(const Greeting& greeting) {
  std::string bytes{greeting_magic};
  bytes += static_cast<char>(greeting.port);
  append_number(bytes, greeting.version);
  append_number(bytes, greeting.id.incarnation);
  append_number(bytes, static_cast<std::uint8_t>(greeting.id.name.size()));
  return bytes + greeting.id.name;
}

std::size_t missing_of_greeting(std::string_view bytes, const Greeting& own) {
  if (bytes.starts_with("\x16") || bytes.starts_with("\x15")) {
    throw PeerMismatch{"it uses TLS and this node does not; give all nodes certificates, or none"};
  }
  if (!greeting_magic.starts_with(bytes.substr(0, greeting_magic.size()))) {
    throw PeerMismatch{"it is not a Sakia node; check the address"};
  }
  if (bytes.size() >= greeting_incarnation_at) {
    if (bytes[greeting_port_at] != static_cast<char>(own.port)) {
      throw PeerMismatch{"a control port and a data port were mixed up; check the address"};
    }
    const auto version = number_at<std::uint16_t>(bytes, greeting_version_at);
    if (version != own.version) {
      throw PeerMismatch{"it speaks version " + std::to_string(version) +
                         " of the protocol and this node version " + std::to_string(own.version) +
                         "; run the same release on both"};
    }
  }
  if (bytes.size() < greeting_name_at) return greeting_name_at - bytes.size();
  const std::size_t name_size = number_at<std::uint8_t>(bytes, greeting_name_at - 1);
  if (name_size == 0 || name_size > longest_node_name ||
      bytes.size() > greeting_name_at + name_size) {
    throw PeerMismatch{"its greeting is damaged"};
  }
  return greeting_name_at + name_size - bytes.size();
}

PeerId greeter_of(std::string_view bytes) {
  const std::string_view name = bytes.substr(greeting_name_at);
  check_node_name(name);
  return {std::string{name}, number_at<std::uint64_t>(bytes, greeting_incarnation_at)};
}

}  // namespace sakia::impl
