#include "cli/remote/row_source.hpp"

#include "buckets/collections/lines/row_lines.hpp"
#include "core/file.hpp"
#include "core/ids.hpp"
#include "core/limits.hpp"
#include "core/paths.hpp"
#include "core/plan_collections.hpp"
#include "core/text.hpp"
#include "executor/build/workflow_import.hpp"
#include "sdk/client/spool.hpp"

#include <fmt/format.h>
#include <unistd.h>

namespace sakia::impl::remote {
namespace {

class ServerRows final : public RowSource {
 public:
  ServerRows(Connection& connection, std::string app)
      : connection_{connection}, app_{std::move(app)} {}

  Json describe() override { return connection_.ask({.method = "GET", .target = {"apps", app_}}); }

  std::vector<Row> page(const std::string& collection, const RowQuery& query) override {
    Target target{"apps", app_, "collections", collection};
    target.with("prefix", query.prefix).with("limit", std::to_string(query.limit));
    if (query.after) target.with_any("after", *query.after);
    return parse_lines(body_of(target));
  }

  void snapshot(const std::string& collection, const std::string& prefix,
                const std::function<void(std::string_view)>& take) override {
    // It is fetched whole first, so that a slow reader does not hold the server up, and a second
    // try does not follow a part of the first.
    struct Spooled final : BodySink {
      void restart() override { spool = {}; }
      void take(std::string_view bytes) override { spool.append(bytes); }
      Spool spool;
    } sink;
    Target target{"apps", app_, "collections", collection};
    connection_.ask({.method = "GET", .target = target.with("prefix", prefix), .sink = &sink});
    if (sink.spool.size() == 0) return;
    ::lseek(sink.spool.fd(), 0, SEEK_SET);
    std::vector<char> piece(limits::mib);
    while (const std::size_t size = read_some(sink.spool.fd(), piece, "the export")) {
      take({piece.data(), size});
    }
  }

  std::string value(const std::string& collection, const std::string& key) override {
    return body_of(Target{"apps", app_, "collections", collection, "value"}.with_any("key", key));
  }

  void write(const std::string& collection, std::span<const Row> rows) override {
    connection_.ask({.method = "POST",
                     .target = {"apps", app_, "collections", collection},
                     .body = to_lines(rows) + "\n",
                     .is_repeatable = false});
  }

 private:
  std::string body_of(const Target& target) {
    struct Gathered final : BodySink {
      void restart() override { body.clear(); }
      void take(std::string_view bytes) override { body += bytes; }
      std::string body;
    } sink;
    connection_.ask({.method = "GET", .target = target, .sink = &sink});
    return std::move(sink.body);
  }

  Connection& connection_;
  const std::string app_;
};

class FolderRows final : public RowSource {
 public:
  FolderRows(AppSpec app, std::filesystem::path folder)
      : app_{std::move(app)}, folder_{std::move(folder)}, store_{open_sqlite_store(folder_)} {}

  Json describe() override {
    std::map<std::string, std::pair<std::uint64_t, std::uint64_t>> sizes;
    read_rows(*store_, app_.name, [&](const std::string& collection, const Row& row) {
      if (!row.is_there_at(now_)) return;
      ++sizes[collection].first;
      sizes[collection].second += row.size();
    });
    std::vector<std::string> listed;
    for (const CollectionSpec& each : app_.collections) {
      listed.push_back(fmt::format(R"({{"name":{},"consistency":"{}","keys":{},"bytes":{}}})",
                                   json_string(each.name), each.is_strong ? "strong" : "eventual",
                                   sizes[each.name].first, sizes[each.name].second));
    }
    return Json::parse(fmt::format(R"({{"name":{},"collections":[{}]}})", json_string(app_.name),
                                   fmt::join(listed, ",")));
  }

  std::vector<Row> page(const std::string& collection, const RowQuery& query) override {
    return read_page(*store_, app_.name, spec_of(collection).name, query, now_);
  }

  void snapshot(const std::string& collection, const std::string& prefix,
                const std::function<void(std::string_view)>& take) override {
    std::string lines;
    scan_rows(*store_, app_.name, spec_of(collection).name, {prefix}, now_, [&](const Row& row) {
      lines += to_lines({&row, 1});
      if (lines.size() >= limits::mib) take(std::exchange(lines, {}));
      return true;
    });
    take(lines);
  }

  std::string value(const std::string& collection, const std::string& key) override {
    const auto row = read_row(*store_, app_.name, spec_of(collection).name, key, now_);
    if (!row) throw UsageError{no_such_key(collection, key)};
    return *row->value;
  }

  void write(const std::string& collection, std::span<const Row> rows) override {
    Edits edits{
        collection, {rows.begin(), rows.end()}, Term{spec_of(collection).is_strong ? 1U : 0U}};
    if (!lock_) lock_ = lock_collections(folder_, app_.name);
    const std::optional<Duration> ttl = spec_of(collection).ttl;
    const Time expires = expiry_after(std::chrono::system_clock::now(), ttl);
    for (Row& row : edits.rows) {
      row.stamp = {++time_, origin_};
      if (row.value && row.expires == never) row.expires = expires;
    }
    store_->write([&](DurableStore::Batch& batch) { write_rows(batch, app_.name, {&edits, 1}); });
  }

 private:
  [[nodiscard]] const CollectionSpec& spec_of(const std::string& collection) const {
    return app_.collections[collection_named(app_, collection)];
  }

  const AppSpec app_;
  const std::filesystem::path folder_;
  const std::unique_ptr<DurableStore> store_;
  Fd lock_;
  const std::uint64_t origin_ = random_origin();
  const Time now_ = std::chrono::system_clock::now();
  std::uint64_t time_ = now_.time_since_epoch().count();
};

}  // namespace

std::unique_ptr<RowSource> open_rows(CommandContext& command) {
  const Arguments& given = command.given;
  const std::string name = given.required("NAME");
  if (!given.flag("--local")) return std::make_unique<ServerRows>(command.connection, name);
  if (given.has("--server")) throw UsageError{"--local and --server cannot be used together"};
  const std::filesystem::path folder = given.text("--data-dir");
  return std::make_unique<FolderRows>(read_whole_app(name),
                                      folder.empty() ? default_data_folder() : folder);
}

}  // namespace sakia::impl::remote
