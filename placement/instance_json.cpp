#include "placement/instance_json.hpp"

#include <sakia/error.hpp>
#include "core/text.hpp"
#include "placement/limits.hpp"

#include <nlohmann/json.hpp>

#include <set>
#include <unordered_map>
#include <utility>

namespace sakia::impl::placement {
namespace {

using nlohmann::json;
using Keys = std::vector<std::string>;

/// Looks a file over before it is parsed. The parser would keep only the last of two equal keys,
/// and takes about 50 bytes for each bracket.
class ShapeCheck : public nlohmann::detail::json_sax_acceptor<json> {
 public:
  bool start_object(std::size_t /*size*/) {
    open_.emplace_back();
    return enter();
  }
  bool start_array(std::size_t /*size*/) { return enter(); }
  bool end_array() {
    --depth_;
    return true;
  }
  bool key(const std::string& key) {
    if (open_.back().insert(key).second) return true;
    throw UsageError{"the key " + quote(key) + " stands twice in one object"};
  }
  bool end_object() {
    open_.pop_back();
    return end_array();
  }

 private:
  bool enter() {
    if (++depth_ > 32) throw UsageError{"its brackets are nested more than 32 deep"};
    if (++count_ > 2'000'000) throw UsageError{"it has more than 2,000,000 objects and lists"};
    return true;
  }

  int depth_ = 0;
  std::size_t count_ = 0;
  std::vector<std::set<std::string>> open_;
};

json parse_json(std::string_view text) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    throw UsageError{"it is in UTF-16; save it as UTF-8"};
  }
  try {
    ShapeCheck shape;
    json::sax_parse(text, &shape);
    return json::parse(text);
  } catch (const json::exception& error) {
    std::string_view cause = error.what();
    take_until(cause, ' ');  // The library's own number for it.
    throw UsageError{"it is not valid JSON in UTF-8: " + one_line(head(cause, 400))};
  }
}

/// An object of the file. A value of `null` counts as left out.
class Entry {
 public:
  Entry(const json& value, std::string label, const Keys& keys)
      : value_{&value}, label_{std::move(label)} {
    if (!value.is_object()) refuse("it must be an object, in { }");
    for (const auto& [key, ignored] : value.items()) {
      if (std::ranges::count(keys, key) > 0) continue;
      refuse("unknown key " + quote(key) + suggest(key, keys));
    }
  }

  [[noreturn]] void refuse(const std::string& why) const {
    throw UsageError{label_.empty() ? why : label_ + ": " + why};
  }

  [[nodiscard]] bool has(const char* key) const {
    return value_->contains(key) && !value_->at(key).is_null();
  }

  [[nodiscard]] std::string text(const char* key) const { return text_of(required(key), key); }

  [[nodiscard]] std::string text_of(const json& value, const char* key) const {
    if (!value.is_string())
      refuse(quote(key) + " takes a name in quotes, not " + value.type_name());
    if (value.get_ref<const std::string&>().empty()) refuse(quote(key) + " has an empty name");
    return value;
  }

  /// The bounds keep every sum and quotient of the model finite.
  [[nodiscard]] double number(const char* key, bool may_be_zero = true) const {
    const json& value = required(key);
    if (!value.is_number()) refuse(quote(key) + " takes a number, not " + value.type_name());
    const double number = value;
    const auto refuse_as = [&](const char* why) {
      refuse(quote(key) + " is " + value.dump() + "; it must " + why);
    };
    if (number < 0) refuse_as("not be negative");
    if (number == 0 && !may_be_zero) refuse_as("be more than zero");
    if (number != 0 && (number < 1e-18 || number > 1e18)) refuse_as("be between 1e-18 and 1e18");
    return number;
  }

  [[nodiscard]] std::span<const json> list(const char* key, std::size_t most) const {
    if (!has(key)) return {};
    const json& value = value_->at(key);
    if (!value.is_array()) refuse(quote(key) + " takes a list in [ ], not " + value.type_name());
    if (value.size() > most) {
      refuse(quote(key) + " has " + std::to_string(value.size()) + " entries; the limit is " +
             std::to_string(most));
    }
    return value.get_ref<const json::array_t&>();
  }

 private:
  [[nodiscard]] const json& required(const char* key) const {
    if (!has(key)) refuse(quote(key) + " is missing");
    return value_->at(key);
  }

  const json* value_;
  std::string label_;
};

/// The nodes, the collections or the functions, in the order of the file.
class Named {
 public:
  Named(const Entry& file, std::string kind, const Keys& keys) : kind_{std::move(kind)} {
    for (const json& value : file.list((kind_ + "s").c_str(), limits::placed_things)) {
      const bool is_named = value.contains("name") && value["name"].is_string();
      const std::string label =
          is_named ? quote(value["name"].get<std::string>()) : std::to_string(entries.size() + 1);
      const Entry& entry = entries.emplace_back(value, kind_ + " " + label, keys);
      names.push_back(entry.text("name"));
      if (!indices_.emplace(names.back(), indices_.size()).second) {
        entry.refuse("another " + kind_ + " has that name too");
      }
    }
  }

  [[nodiscard]] std::uint32_t find(const std::string& name, const Entry& user) const {
    const auto found = indices_.find(name);
    if (found != indices_.end()) return found->second;
    user.refuse("unknown " + kind_ + " " + quote(name) + suggest(name, names));
  }

  std::vector<Entry> entries;
  Keys names;

 private:
  std::string kind_;
  std::unordered_map<std::string, std::uint32_t> indices_;
};

constexpr NodeIndex unplaced = -1;

/// For a node that the root does not lead to.
[[noreturn]] void refuse_cycle(const Named& nodes, const std::vector<NodeIndex>& parents,
                               NodeIndex start) {
  for (std::size_t i = 0; i < parents.size(); ++i) start = parents[start];
  std::string cycle = quote(nodes.names[start]);
  NodeIndex node = start;
  do {
    node = parents[node];
    cycle += " > " + quote(nodes.names[node]);
  } while (node != start && cycle.size() < 400);
  throw UsageError{"the parents form a cycle: " + cycle + (node == start ? "" : " ...") +
                   "; they must lead to one root, which has no \"parent\""};
}

/// The place in the tree of each node of the file.
std::vector<NodeIndex> depth_first(const Named& nodes) {
  const auto count = static_cast<NodeIndex>(nodes.entries.size());
  if (count == 0) throw UsageError{"there are no \"nodes\"; it needs at least the root"};
  std::vector<NodeIndex> parents(count);
  std::vector<NodeIndex> stack;
  std::vector<std::vector<NodeIndex>> children(count);
  for (NodeIndex node = 0; node < count; ++node) {
    const Entry& entry = nodes.entries[node];
    if (entry.has("parent")) parents[node] = nodes.find(entry.text("parent"), entry);
    (entry.has("parent") ? children[parents[node]] : stack).push_back(node);
  }
  if (stack.size() > 1) {
    throw UsageError{"there are two roots, " + quote(nodes.names[stack[0]]) + " and " +
                     quote(nodes.names[stack[1]]) + "; all nodes but one need a \"parent\""};
  }
  std::vector<NodeIndex> places(count, unplaced);
  for (NodeIndex next = 0; !stack.empty(); ++next) {
    const NodeIndex node = stack.back();
    stack.pop_back();
    places[node] = next;
    stack.insert(stack.end(), children[node].rbegin(), children[node].rend());
  }
  const auto lost = std::ranges::find(places, unplaced);
  if (lost != places.end()) refuse_cycle(nodes, parents, lost - places.begin());
  return places;
}

Tree read_tree(const Named& nodes, const std::vector<NodeIndex>& places) {
  std::vector<Node> ordered(places.size());
  for (std::size_t i = 0; i < places.size(); ++i) {
    const Entry& entry = nodes.entries[i];
    Node& node = ordered[places[i]];
    node.name = nodes.names[i];
    if (entry.has("speed")) node.speed = entry.number("speed", false);
    if (places[i] == root) {
      for (const char* key : {"storage_mb", "latency_ms", "bandwidth_mb_s"}) {
        if (!entry.has(key)) continue;
        entry.refuse("the root has no link and no limit on storage; remove " + quote(key));
      }
      continue;
    }
    node.parent = places[nodes.find(entry.text("parent"), entry)];
    node.storage_mb = entry.number("storage_mb");
    node.link = {entry.number("latency_ms"), entry.number("bandwidth_mb_s", false)};
  }
  return Tree{std::move(ordered)};
}

Collection read_collection(const Entry& entry) {
  const std::string consistency = entry.text("consistency");
  if (consistency != "strong" && consistency != "eventual") {
    entry.refuse(quote(consistency) + R"( is not a consistency; write "strong" or "eventual")");
  }
  return {entry.text("name"), entry.number("size_mb"), consistency == "strong"};
}

Function read_function(const Entry& entry, const Named& named, const Catalog& catalog) {
  Function function{.name = entry.text("name"), .time_ms = entry.number("time_ms")};
  std::set<CollectionIndex> used;
  for (const char* key : {"reads", "writes"}) {
    for (const json& name : entry.list(key, limits::placed_things)) {
      used.insert(named.find(entry.text_of(name, key), entry));
    }
  }
  function.writes = !entry.list("writes", limits::placed_things).empty();
  for (const CollectionIndex collection : used) {
    if (!catalog.collections[collection].is_strong) {
      function.eventual.push_back(collection);
    } else if (const auto other = std::exchange(function.strong, collection)) {
      entry.refuse("it uses two strong collections, " + quote(named.names[*other]) + " and " +
                   quote(named.names[collection]) +
                   ", and cannot run on the leaders of both; merge them, or make one eventual");
    }
  }
  return function;
}

}  // namespace

Instance parse_instance(std::string_view text) {
  const json document = parse_json(text);
  const Entry file{document, "", {"alpha", "nodes", "collections", "functions", "demand"}};
  const Named nodes{
      file, "node", {"name", "parent", "speed", "storage_mb", "latency_ms", "bandwidth_mb_s"}};
  const Named collections{file, "collection", {"name", "size_mb", "consistency"}};
  const Named functions{file, "function", {"name", "time_ms", "reads", "writes"}};

  const std::vector<NodeIndex> places = depth_first(nodes);
  Instance instance{{}, read_tree(nodes, places), {}};
  if (file.has("alpha")) instance.alpha = file.number("alpha");
  for (const Entry& entry : collections.entries) {
    instance.collections.push_back(read_collection(entry));
  }
  for (const Entry& entry : functions.entries) {
    instance.functions.push_back(read_function(entry, collections, instance));
  }
  const Keys keys{"function", "node", "rate"};
  for (const json& value : file.list("demand", limits::demands)) {
    const Entry entry{value, "demand " + std::to_string(instance.demand.size() + 1), keys};
    const std::string function = entry.text("function");
    const std::string node = entry.text("node");
    const Entry named{value, "demand for " + quote(function) + " from " + quote(node), keys};
    instance.demand.push_back(
        {functions.find(function, named), places[nodes.find(node, named)], named.number("rate")});
  }
  return instance;
}

}  // namespace sakia::impl::placement
