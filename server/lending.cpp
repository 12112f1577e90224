#include "server/lending.hpp"

#include "buckets/collections/collection_catalog.hpp"
#include "server/traffic.hpp"

namespace sakia::impl {
namespace {

/// Other nodes can neither share traffic between two versions nor wait for a hand-over.
std::uint64_t lendable_version(Books& books, const std::weak_ptr<ServedApp>& served) {
  const std::lock_guard lock{books.mutex};
  const ServedAppPtr app = served.lock();
  const bool is_steady = app && app->current && !app->candidate && !app->is_deleted &&
                         !(app->watch && app->watch->needs_all_edge_requests()) &&
                         !app->stored.controls.is_paused && !app->storage->is_leaving &&
                         !app->storage->is_closed && books.phase == Books::Phase::serving;
  return is_steady ? app->current->stored.number : 0;
}

void count_distant_ends(Books& books, std::uint64_t deployment, FunctionIndex entry,
                        std::uint64_t succeeded, std::uint64_t failed) {
  const std::lock_guard lock{books.mutex};
  const auto found = books.versions_by_number.find(deployment);
  if (found == books.versions_by_number.end() || books.phase == Books::Phase::stopped) return;
  ServedVersion& version = *found->second;
  version.app->counts.succeeded += succeeded;
  version.app->counts.failed += failed;
  const std::string& name = version.handle.plan->functions.at(entry).spec.name;
  const Time now = books.node->now();
  const bool may_be_edge_requests = !version.handle.plan->spec.routes.empty();
  if (may_be_edge_requests && version.app->watch &&
      &version == newest_version(*version.app).get()) {
    version.app->watch->count_distant_failures(failed);
  }
  const FailureAttribution attribution{may_be_edge_requests ? FailureAttribution::Kind::none
                                                            : FailureAttribution::Kind::direct};
  // The failures are spread evenly, since their order is not known.
  for (std::uint64_t all = succeeded + failed, i = 0; i < all; ++i) {
    judge_end(books, version, name, now, (i + 1) * failed / all > i * failed / all, attribution);
  }
}

void start_distant_call(Service& service, const std::string& app, const RemoteAsyncCall& call,
                        const std::function<void(std::string)>& done) {
  const auto reply = [done](const Answer<RequestResult>& answer) {
    const auto* refusal = std::get_if<Refusal>(&answer);
    done(refusal == nullptr ? "" : refusal->detail);
  };
  Answer<AdmittedInput> admitted = answer_of<AdmittedInput>([&] {
    Answer<AdmittedInput> admitted_input =
        service.admit(app,
                      {.entry = call.entry,
                       .is_async = true,
                       .idempotency_key = call.idempotency_key,
                       .params = call.params,
                       .is_later_step = true,
                       .attribution = {FailureAttribution::Kind::none}},
                      call.input.size());
    if (auto* inputs = std::get_if<AdmittedInput>(&admitted_input)) inputs->add({}, call.input);
    return admitted_input;
  });
  if (const auto* refusal = std::get_if<Refusal>(&admitted)) return reply(*refusal);
  service.call(std::get<AdmittedInput>(std::move(admitted)), reply);
}

}  // namespace

void lend_calls(Books& books, const ServedAppPtr& app, CollectionCatalog& catalog) {
  catalog.lendable = std::bind_front(lendable_version, std::ref(books), std::weak_ptr{app});
  catalog.on_ends = std::bind_front(count_distant_ends, std::ref(books));
  catalog.start = std::bind_front(start_distant_call, std::ref(*books.service), app->name());
}

}  // namespace sakia::impl
