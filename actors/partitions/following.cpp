#include "actors/partitions/following.hpp"

#include "actors/apps/app_reports.hpp"
#include "actors/requests/request_listing.hpp"

namespace sakia::impl {
namespace {

/// Takes the figures out of the app, so that the home counts each once.
void hand_figures_over(ServedApp& app, FollowerReport& report) {
  report.figures = app_metrics(app);
  app.overloads = 0;
  app.counts = {};
  app.request_time = {};
  app.starts = {};
  for (auto& [name, function] : app.functions) function = {name};
  report.ends = std::exchange(app.follower->ends, {});
  for (const VersionPtr& version : app.versions) {
    report.active_requests[version->stored.number] = version->active_requests;
  }
  app.follower->has_news = false;
}

}  // namespace

void Following::on_terms(FollowerTerms terms, Answer answer) {
  ServedAppPtr app = apps_.find(terms.record.number);
  if (terms.is_deleted) return app ? remove(app, std::move(answer)) : answer({});
  if (!app) {
    app = std::make_shared<ServedApp>(apps_.find_storage(terms.record.name), terms.record,
                                      terms.commons);
    app->follower = {.on_news = std::bind_front(on_news_, terms.record.number)};
    apps_.add(app);
  }
  adopt(app, terms);

  const FollowerQuestion& question = terms.question;
  if (question.release) release(*question.release);
  FollowerReport report;
  if (question.list) report.listed = list_unstored(context_, *app, requests_, *question.list);
  inspect_versions(context_, question.wants_activity ? app->versions : std::vector<VersionPtr>{},
                   {},
                   [app, report = std::move(report),
                    answer = std::move(answer)](VersionsActivity activity) mutable {
                     report.activity = std::move(activity);
                     hand_figures_over(*app, report);
                     answer(std::move(report));
                   });
}

void Following::adopt(const ServedAppPtr& app, FollowerTerms& terms) {
  app->is_spread = terms.takes_calls;
  if (std::exchange(app->follower->revision, terms.revision) == terms.revision) return;
  std::vector<VersionPtr> added = std::move(terms.loaded);
  for (const OfferedVersion& offered : terms.versions) {
    if (apps_.find_version(offered.stored.number)) continue;
    added.push_back(std::make_shared<ServedVersion>(
        ServedVersion{.stored = offered.stored,
                      .handle = context_.node.join(offered.handle),
                      .has_side_effects = offered.handle.plan->has_side_effects(),
                      .service = offered.service,
                      .routes = offered.routes}));
  }
  app->follower->claims = std::move(terms.claims);
  updater_.install(app, std::move(terms.record), added);
}

void Following::remove(const ServedAppPtr& app, Answer answer) {
  apps_.remove(*app);
  requests_.forget_ended(*app);
  context_.node.remove(app->name(), context_.strand.on_loop([this, app, answer] {
    apps_.remove_versions(*app);
    answer({});
  }));
}

void Following::release(RequestId id) {
  const LivePtr request = requests_.find(id);
  if (!request) return;
  const auto forget = [this, id] {
    requests_.erase(id);
    events_.forget(id);
  };
  if (!request->is_running()) return forget();
  // The store has its end, and the journal is about to say so.
  const auto on_end = [this, forget](const RequestResult*) { context_.strand.post(forget); };
  requests_.watch<Done>(request, Duration::max(), on_end, [](const auto&) {});
}

void Following::release_all(AppNumber number) {
  const ServedAppPtr app = apps_.find(number);
  if (!app) return;
  for (const RequestId id : requests_.ids_of(*app)) {
    const LiveRequest& request = *requests_.peek(id);
    if (request.head.summary.is_retryable || request.is_ending) release(id);
  }
}

}  // namespace sakia::impl
