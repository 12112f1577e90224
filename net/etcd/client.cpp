#include "net/etcd/client.hpp"

#include "core/text.hpp"
#include "net/etcd/gateway.hpp"

#include <openssl/evp.h>

#include <cstdlib>
#include <utility>

namespace sakia::impl::etcd {
namespace {

constexpr int page_entries = 1000;

/// Runs OpenSSL's encoder or decoder of base64.
std::string recode(const std::string& from, decltype(EVP_EncodeBlock)* convert) {
  std::string to(2 * from.size() + 4, '\0');
  const int size =
      convert(reinterpret_cast<unsigned char*>(to.data()),
              reinterpret_cast<const unsigned char*>(from.data()), static_cast<int>(from.size()));
  if (size < 0) throw Error{"etcd has sent " + quote(from) + " in place of base64"};
  to.resize(static_cast<std::size_t>(size));
  return to;
}

std::string to_base64(const std::string& bytes) { return recode(bytes, EVP_EncodeBlock); }

// The gateway leaves out what is zero or empty, and sends 64 bits as a string.

const Json& part_at(const Json& message, const char* name) {
  static const Json nothing;
  const auto found = message.find(name);
  return found == message.end() ? nothing : *found;
}

std::string text_at(const Json& message, const char* name) {
  const Json& part = part_at(message, name);
  return part.is_string() ? part.get<std::string>() : "";
}

std::uint64_t number_at(const Json& message, const char* name) {
  return std::strtoull(text_at(message, name).c_str(), nullptr, 10);
}

std::string bytes_at(const Json& message, const char* name) {
  const std::string text = text_at(message, name);
  std::string bytes = recode(text, EVP_DecodeBlock);
  bytes.resize(bytes.size() - (text.ends_with("==") ? 2 : text.ends_with('=') ? 1 : 0));
  return bytes;
}

std::uint64_t in_header(const Json& message, const char* name) {
  return number_at(part_at(message, "header"), name);
}

std::string digits_of(LeaseId lease) { return std::to_string(static_cast<std::int64_t>(lease)); }

Entry entry_of(const Json& pair) {
  return {bytes_at(pair, "key"), bytes_at(pair, "value"), number_at(pair, "create_revision"),
          number_at(pair, "mod_revision"), LeaseId{number_at(pair, "lease")}};
}

std::optional<Entry> only_entry(const Json& range) {
  const Json& pairs = part_at(range, "kvs");
  return pairs.empty() ? std::nullopt : std::optional{entry_of(pairs.front())};
}

Json one_key(const std::string& key) { return {{"key", to_base64(key)}}; }

Json keys_under(const std::string& prefix) {
  std::string end = prefix.substr(0, prefix.find_last_not_of('\xff') + 1);
  if (end.empty()) throw UsageError{"a prefix in etcd cannot be " + quote(prefix)};
  ++end.back();
  return {{"key", to_base64(prefix)}, {"range_end", to_base64(end)}};
}

enum class Since { created, changed };

/// Does `change` if the key has that revision, and reads the key in either case.
std::optional<Entry> change_if(Gateway& gateway, const std::string& key, Since since,
                               Revision revision, const Json& change) {
  Json condition = one_key(key);
  condition["target"] = since == Since::created ? "CREATE" : "MOD";
  condition[since == Since::created ? "create_revision" : "mod_revision"] =
      std::to_string(revision);
  const Json read{{"request_range", one_key(key)}};
  const Json answer = gateway.call("kv/txn", {{"compare", Json::array({condition})},
                                              {"success", Json::array({change, read})},
                                              {"failure", Json::array({read})}});
  const Json& results = part_at(answer, "responses");
  if (results.empty()) throw Error{"etcd has answered a transaction with no result"};
  return only_entry(part_at(results.back(), "response_range"));
}

Json put_of(const std::string& key, const std::string& value, LeaseId lease) {
  return {{"request_put",
           {{"key", to_base64(key)}, {"value", to_base64(value)}, {"lease", digits_of(lease)}}}};
}

/// Ends a watch from within.
struct MissingRevision {};

}  // namespace

Client::Client(EtcdSettings settings) : gateway_{std::make_unique<Gateway>(std::move(settings))} {}
Client::~Client() = default;

void Client::stop() { gateway_->stop(); }

std::optional<Entry> Client::get(const std::string& key) {
  return only_entry(gateway_->call("kv/range", one_key(key)));
}

Listing Client::list(const std::string& prefix) {
  Json request = keys_under(prefix);
  request["limit"] = page_entries;
  for (Listing listing;;) {
    const Json page = gateway_->call("kv/range", request);
    if (listing.revision == 0) listing.revision = in_header(page, "revision");
    for (const Json& pair : part_at(page, "kvs")) listing.entries.push_back(entry_of(pair));
    if (part_at(page, "more") != true || listing.entries.empty()) return listing;
    request["key"] = to_base64(listing.entries.back().key + '\0');
    request["revision"] = std::to_string(listing.revision);
  }
}

std::optional<Entry> Client::create(const std::string& key, const std::string& value,
                                    LeaseId lease) {
  try {
    return change_if(*gateway_, key, Since::created, 0, put_of(key, value, lease));
  } catch (const Refusal& refusal) {
    if (refusal.code != Refusal::not_found) throw;
    return std::nullopt;
  }
}

std::optional<Entry> Client::replace(const Entry& old, const std::string& value) {
  return change_if(*gateway_, old.key, Since::changed, old.changed,
                   put_of(old.key, value, old.lease));
}

void Client::erase(const std::string& key, Revision created) {
  change_if(*gateway_, key, Since::created, created, {{"request_delete_range", one_key(key)}});
}

void Client::set(const std::string& key, const std::optional<std::string>& value) {
  value ? gateway_->call("kv/put", put_of(key, *value, {})["request_put"])
        : gateway_->call("kv/deleterange", one_key(key));
}

void Client::set_if(const std::string& key, const std::optional<std::string>& value,
                    const std::string& guard, Revision created) {
  change_if(*gateway_, guard, Since::created, created,
            value ? put_of(key, *value, {}) : Json{{"request_delete_range", one_key(key)}});
}

Grant Client::grant(std::chrono::seconds time_to_live) {
  const Json answer = gateway_->call("lease/grant", {{"TTL", time_to_live.count()}});
  return {LeaseId{number_at(answer, "ID")}, std::chrono::seconds{number_at(answer, "TTL")}};
}

std::optional<Duration> Client::renew(LeaseId lease, const std::string& key) {
  const Json renewal = gateway_->call("lease/keepalive", {{"ID", digits_of(lease)}});
  const Json range = gateway_->call("kv/range", one_key(key));
  const std::optional<Entry> entry = only_entry(range);
  if (!entry || entry->lease != lease) return std::nullopt;
  const std::chrono::seconds time_to_live{number_at(renewal, "TTL")};
  if (time_to_live.count() == 0 ||
      in_header(renewal, "raft_term") != in_header(range, "raft_term")) {
    throw EtcdUnavailable{"etcd's leader has not confirmed the renewal of a lease"};
  }
  return time_to_live;
}

void Client::revoke(LeaseId lease) {
  try {
    gateway_->call("lease/revoke", {{"ID", digits_of(lease)}});
  } catch (const Refusal& refusal) {
    if (refusal.code != Refusal::not_found) throw;
  }
}

bool Client::watch(const std::string& prefix, Revision from, Duration time,
                   const std::function<void(const std::vector<Entry>&)>& take) {
  Json request = keys_under(prefix);
  request["start_revision"] = std::to_string(from);
  const auto on_message = [&](const Json& message) {
    if (number_at(message, "compact_revision") != 0) throw MissingRevision{};
    if (part_at(message, "canceled") == true) {
      throw Error{"etcd has ended a watch: " + one_line(text_at(message, "cancel_reason"))};
    }
    if (in_header(message, "revision") < from) throw MissingRevision{};
    std::vector<Entry> entries;
    for (const Json& event : part_at(message, "events")) {
      entries.push_back(entry_of(part_at(event, "kv")));
      if (text_at(event, "type") == "DELETE") entries.back().value.reset();
    }
    if (!entries.empty()) take(entries);
  };
  try {
    gateway_->stream("watch", {{"create_request", request}}, time, on_message);
    return true;
  } catch (const MissingRevision&) {
    return false;
  }
}

}  // namespace sakia::impl::etcd
