#include "cluster/up/local_folder.hpp"

#include "cluster/peer/certificates.hpp"
#include "core/file.hpp"
#include "core/folder_lock.hpp"
#include "core/token_text.hpp"
#include "core/toml_table.hpp"

#include <sstream>

namespace sakia::impl {
namespace {

namespace fs = std::filesystem;

constexpr const char* stores_name = "stores";

/// The user's file, with the options in it, and its paths made absolute.
toml::table common_settings(const SharedConfig& shared) {
  const ServerConfig& config = shared.config;
  const NodeOptions& node = config.service.node;
  toml::table root = toml::parse(shared.text);
  if (node.executors != 0) {
    root.insert_or_assign("executors", static_cast<std::int64_t>(node.executors));
  }
  root.insert_or_assign("store_size", static_cast<std::int64_t>(node.store_size));
  root.insert_or_assign("spill_quota", static_cast<std::int64_t>(node.spill_quota));
  root.insert_or_assign("log_format", config.log_format == LogFormat::json ? "json" : "plain");
  toml::array plugins;
  for (const fs::path& file : config.service.plugins) {
    plugins.push_back(fs::absolute(file).string());
  }
  if (!plugins.empty()) root.insert_or_assign("plugins", plugins);
  root.erase("tls");
  return root;
}

}  // namespace

LocalFolder::LocalFolder(const fs::path& data_folder, std::span<const LocalPlace> places)
    : path_{fs::absolute(data_folder) / "cluster"} {
  std::error_code error;
  fs::create_directories(path_, error);
  if (!error) fs::permissions(path_, fs::perms::owner_all, error);
  if (error) throw Error{"cannot make the folder " + path_.string() + ": " + error.message()};
  lock_ = lock_data_folder(path_.parent_path());

  const fs::path password = path_ / "password";
  for (const fs::path& file : {password, path_.parent_path() / "token"}) ensure_token_file(file);
  std::vector<CertifiedNode> certified{{stores_name, {"127.0.0.1"}}};
  for (const LocalPlace& place : places) certified.push_back({place.node});
  fs::remove_all(path_ / "certs");
  make_certificates(path_ / "certs", certified);
  const NodeTlsFiles tls = tls_files_of(path_ / "certs", stores_name);
  access_ = {"root", parse_token(read_file(password), password),
             TlsFiles{tls.authority, tls.certificate, tls.key}};
}

fs::path LocalFolder::set_up_node(const LocalPlace& place, const SharedConfig& shared,
                                  const std::string& etcd, const std::string& redis) const {
  fs::create_directory(path_ / place.node);
  fs::remove(path_ / place.node / "token");
  fs::create_symlink("../../token", path_ / place.node / "token");

  toml::table root = common_settings(shared);
  root.insert_or_assign("listen", to_string(place.listen));
  root.insert_or_assign("data_dir", place.node);
  if (const auto& tls = shared.config.tls; tls && place.is_first) {
    root.insert(
        "tls", toml::table{{"certificate", tls->certificate.string()}, {"key", tls->key.string()}});
  }
  toml::table& cluster = *root.emplace<toml::table>("cluster").first->second.as_table();
  const auto store = [](const std::string& address, const std::string& user) {
    return toml::table{
        {"address", address}, {"user", user}, {"password_file", "password"}, {"tls", "certs"}};
  };
  cluster.insert("node", place.node);
  cluster.insert("tls", "certs");
  cluster.insert("etcd", store(etcd, access_.user));
  cluster.insert("redis", store(redis, "default"));

  std::ostringstream text;
  text << "# `sakia cluster up` writes this anew at each start.\n" << root << "\n";
  fs::path file = path_ / (place.node + ".toml");
  replace_file(file, text.str());
  return file;
}

}  // namespace sakia::impl
