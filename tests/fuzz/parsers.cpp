#include "tests/fuzz/parsers.hpp"

#include "actors/executor/executor_link.hpp"
#include "actors/remote/mesh/inspect.hpp"
#include "actors/remote/message_objects.hpp"
#include "buckets/transfer/frames.hpp"
#include "core/route_tree.hpp"
#include "core/text.hpp"
#include "core/units.hpp"
#include "triggers/registry.hpp"

#include <strings.h>
#include <caf/binary_deserializer.hpp>
#include <caf/binary_serializer.hpp>

#include <stdexcept>

namespace sakia::impl::fuzz {
namespace {

void expect(bool holds, const char* rule) {
  if (!holds) throw std::logic_error{rule};
}

/// None if it throws that.
template <class Refusal, class Parse>
auto unless_refused(Parse parse) -> std::optional<decltype(parse())> {
  try {
    return parse();
  } catch (const Refusal&) {
    return std::nullopt;
  }
}

Setup fuzzed_setup() {
  AppSpec spec{.name = "app", .entry = "hop"};
  spec.functions = {
      {.name = "hop", .sends = {"again", "kept"}},
      {.name = "write", .sends = {"kept"}, .reads = {"eventual"}, .writes = {"strong"}}};
  spec.triggers = {{"again", "immediate", "hop"}};
  spec.collections = {{"strong", true}, {"eventual", false}};
  Setup setup = make_setup(make_plan(std::move(spec), TriggerRegistry{}));
  setup.slab_size = 4 * limits::kib;
  return setup;
}

/// The input is what an executor writes to its ring, while it has one attempt of each function.
void records(std::string_view input) {
  static const Setup setup = fuzzed_setup();
  static AppStore store{StoreBudget{limits::mib, 0, {}}};
  {
    const ObjectPtr object = store.make_object({}, store.copy(std::string(1000, 'x')));
    ExecutorLink link{store, setup, {}};
    const ChannelFds fds = link.take_executor_fds();
    const Mapping memory{fds.memory.get(), sizeof(Channel), Mapping::Access::write};
    RingWriter ring{reinterpret_cast<Channel*>(memory.data())->records};
    for (const FunctionIndex function : {0U, 1U}) {
      const Invocation invocation{std::make_shared<RequestInfo>(), 1, 0, function, 10, {object}};
      link.assign({{function + 1, std::make_shared<const Invocation>(invocation)}});
    }
    for (constexpr std::size_t piece = 61; !input.empty() && !link.fault();) {
      input.remove_prefix(ring.write(input.substr(0, piece)));
      link.poll();
      if (std::exchange(link.question, {})) link.answer(object, {});
    }
    for (const Report& report : link.reports) {
      const auto* returned = std::get_if<report::Returned>(&report);
      if (returned == nullptr) continue;
      for (const auto& call : returned->commit.calls) {
        const auto* sent = std::get_if<Commit::Send>(&call);
        if (sent == nullptr || !sent->object->payload().block()) continue;
        const Payload& payload = sent->object->payload();
        const Extent block = payload.block()->extent();
        expect(payload.offset() >= block.offset && payload.size() <= block.size &&
                   payload.offset() + payload.size() <= block.offset + block.size,
               "an object lies outside its block");
      }
    }
  }
  expect(store.budget().memory->taken == 0, "the store leaks");
}

/// A read, and then its reply.
void frames(std::string_view input) {
  const std::string_view asked = input.substr(0, ReadFrame::encoded_size);
  const auto read = unless_refused<Error>([&] { return parse_read(asked); });
  if (!read) return;
  expect(encode(*read) == asked && read->size <= data_limits::read_size, "a read is wrong");
  expect(read->offset + read->size >= read->offset, "a read wraps around");
  const std::string_view given = input.substr(asked.size());
  const auto reply = unless_refused<Error>([&] { return parse_reply(given, *read); });
  if (!reply) return;
  expect(encode(*reply) == given && reply->status <= ReplyStatus::out_of_range, "a reply is wrong");
  expect(reply->size == (reply->status == ReplyStatus::bytes ? read->size : 0),
         "a reply has bytes that were not asked for");
}

std::vector<char> serialized(PeerMessage& message) {
  std::vector<char> bytes;
  caf::binary_serializer out{nullptr, bytes};
  expect(!out(message.body, message.envelope), "a message that was read cannot be written");
  return bytes;
}

/// What a peer sends to the control port: an index in `Message`, that message, and its envelope.
void messages(std::string_view input) {
  PeerMessage message;
  if (caf::binary_deserializer{nullptr, input.data(), input.size()}(message.body, message.envelope))
    return;
  const std::vector<char> bytes = serialized(message);
  expect(bytes.size() <= input.size(), "a message has more than was sent");
  PeerMessage again;
  expect(!caf::binary_deserializer{nullptr, bytes}(again.body, again.envelope) &&
             serialized(again) == bytes,
         "a message changes");
  std::vector<ObjectPtr> objects;
  for (const WireObject& wire : message.envelope.objects) {
    objects.push_back(std::make_shared<StoredObject>(wire.ref, Payload{wire.bytes}, nullptr));
  }
  unless_refused<Error>([&] {
    attach_objects(message.body, objects, message.envelope.positions);
    expect(detach_objects(message.body).positions.size() == message.envelope.positions.size(),
           "a message takes positions that do not fit it");
    return true;
  });
}

void units(std::string_view input) {
  if (const auto time = unless_refused<UsageError>([&] { return parse_duration(input); })) {
    expect(*time >= Duration{} && *time <= limits::duration, "a duration is out of range");
    expect(!format_duration(*time).empty(), "a duration has no text");
  }
  if (const auto size = unless_refused<UsageError>([&] { return parse_size(input); })) {
    expect(parse_size(std::to_string(*size)) == *size, "a size changes");
    expect(!format_size(*size).empty(), "a size has no text");
  }
  const auto count = unless_refused<UsageError>([&] { return parse_count(input, 1, 1000); });
  expect(count.value_or(1) >= 1 && count.value_or(1) <= 1000, "a count is out of range");
}

/// A pattern, a line break, and a request's path. Both are also tried as hosts.
void routes(std::string_view input) {
  const std::string_view text = take_until(input, '\n');
  unless_refused<UsageError>([&] { return parse_host_pattern(text); });
  unless_refused<UsageError>([&] { return OriginUrl::parse(text); });
  if (const auto host = host_in(input)) expect(host_in(*host) == host, "a host has two spellings");
  const auto path = RequestPath::parse(input);
  if (!path) return;
  const auto again = RequestPath::parse(path->text);
  expect(again && again->text == path->text && again->segments == path->segments,
         "a path has two spellings");
  for (const std::string& segment : path->lax_segments().value_or(path->segments)) {
    expect(!segment.empty() && segment != "." && segment != "..", "a path has a dot segment");
  }
  const auto pattern = unless_refused<UsageError>([&] { return PathPattern::parse(text); });
  if (!pattern) return;
  const std::size_t count = pattern->segments.size();
  bool is_match =
      pattern->takes_rest ? path->segments.size() >= count : path->segments.size() == count;
  for (std::size_t i = 0; is_match && i < count; ++i) {
    is_match = pattern->segments[i].is_parameter ||
               ::strcasecmp(pattern->segments[i].text.c_str(), path->segments[i].c_str()) == 0;
  }
  RouteTree<int> tree;
  tree.add(*pattern, {});
  bool is_found = false;
  tree.for_matches(path->segments,
                   [&](const auto& entries) { return is_found = !entries.empty(); });
  expect(is_found == is_match, "the tree and the pattern disagree");
}

}  // namespace

const std::map<std::string, void (*)(std::string_view)>& parsers() {
  static const std::map<std::string, void (*)(std::string_view)> all{{"records", records},
                                                                     {"frames", frames},
                                                                     {"messages", messages},
                                                                     {"units", units},
                                                                     {"routes", routes}};
  return all;
}

}  // namespace sakia::impl::fuzz
