#include "cli/cluster/local_node.hpp"

#include <sakia/error.hpp>
#include "core/file.hpp"
#include "core/paths.hpp"
#include "core/text.hpp"

#include <curl/curl.h>
#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <mutex>
#include <thread>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;

std::string with_node(std::string_view line, const std::string& node, LogFormat format) {
  if (format == LogFormat::json && line.starts_with('{')) {
    return R"({"node":)" + json_string(node) + "," + std::string{line.substr(1)} + "\n";
  }
  return node + " " + std::string{line} + "\n";
}

/// Until the pipe ends. A node limits the length of its lines, and drops those that must wait.
void relay_lines(const Fd& pipe, const std::string& node, LogFormat format) {
  static std::mutex output;
  std::array<char, 16384> bytes{};
  std::string held;
  while (const std::size_t size = read_some(pipe.get(), bytes, node)) {
    held.append(bytes.data(), size);
    const std::size_t whole = held.rfind('\n') + 1;
    std::string lines;
    for (std::string_view rest{held.data(), whole}; !rest.empty();) {
      lines += with_node(take_until(rest, '\n'), node, format);
    }
    held.erase(0, whole);
    const std::scoped_lock lock{output};
    write_all(STDERR_FILENO, lines, "standard error");
  }
}

}  // namespace

LocalNode::LocalNode(const LocalPlace& place, std::filesystem::path file,
                     const ServerConfig& config)
    : name_{place.node},
      url_{(place.is_first && config.tls ? "https://" : "http://") + to_string(place.listen)},
      file_{std::move(file)} {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw_errno("cannot make a pipe");
  std::packaged_task<void()> relay{[pipe = Fd{ends[0]}, node = name_, format = config.log_format] {
    relay_lines(pipe, node, format);
  }};
  std::vector<std::string> command{install_prefix() / "lib/sakia/sakia-server", "--config", file_};
  // In the file, they would be the only origins.
  for (const OriginUrl& origin : config.edge.allowed_origins) {
    command.insert(command.end(), {"--allow-origin", origin.server()});
  }
  process_ = std::make_unique<Child>(command, environ, Fd{ends[1]});
  log_ended_ = relay.get_future();
  std::thread{std::move(relay)}.detach();  // Nobody may be reading what it writes.
}

LocalNode::~LocalNode() {
  process_.reset();
  log_ended_.wait_for(500ms);
}

bool LocalNode::is_healthy() const {
  const CurlHandle handle{curl_easy_init(), curl_easy_cleanup};
  CURL* curl = handle.get();
  if (curl == nullptr) throw Error{"cannot start libcurl"};
  const curl_write_callback discard = [](char*, std::size_t, std::size_t size, void*) {
    return size;
  };
  curl_easy_setopt(curl, CURLOPT_URL, (url_ + "/healthz").c_str());
  curl_easy_setopt(curl, CURLOPT_PROXY, "");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, 500L);
  curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, discard);
  // The certificate is for the name that users call. Nothing secret goes either way here.
  curl_easy_setopt(curl, CURLOPT_SSL_VERIFYPEER, 0L);
  curl_easy_setopt(curl, CURLOPT_SSL_VERIFYHOST, 0L);
  return curl_easy_perform(curl) == CURLE_OK;
}

}  // namespace sakia::impl
