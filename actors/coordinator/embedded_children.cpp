#include "actors/coordinator/embedded_children.hpp"

#include <sakia/error.hpp>
#include "core/limits.hpp"
#include "core/log.hpp"
#include "core/text.hpp"

#include <string>

namespace sakia::impl {

void EmbeddedChildren::load(AppId app, std::shared_ptr<const Plan> plan,
                            std::shared_ptr<AppStore> store) {
  apps_[app] = {std::move(plan), std::move(store)};
}

AppId EmbeddedChildren::app_named(const std::string& name) const {
  for (auto app = apps_.rbegin(); app != apps_.rend(); ++app) {
    if (app->second.plan->spec.name == name) return app->first;
  }
  throw Error{"there is no app " + quote(name) +
              " here; deploy both apps to a server, or load both into one Runtime"};
}

RequestId EmbeddedChildren::start(AppId from, const news::Call& call) {
  if (links_.size() >= limits::active_requests) {
    throw Error{"overloaded: " + std::to_string(limits::active_requests) +
                " child requests are active, which is the limit"};
  }
  const ChildCall& child = *call.child;
  const AppId to = child.app.empty() ? from : app_named(child.app);
  ObjectPtr input = child.input;
  if (to != from) {
    const App& app = apps_.at(to);
    static_cast<void>(app.plan->function_named(child.entry));
    input = app.store->make_object(input->ref(), app.store->join({&input, 1})->payload());
  }
  ++last_.serial;
  auto first = make_recycled<Checkpoint>();
  first->request = last_;
  first->timeout = call.timeout;
  first->parent = call.parent;
  first->calls.push_back({child.entry, {std::move(input)}});
  links_[last_] = {to, from, call.parent, child.number};
  if (call.parent.waits) awaited_[{call.parent.request, child.number}] = last_;
  out.emplace_back(to, event::StartRequest{std::move(first)});
  return last_;
}

void EmbeddedChildren::on_call(AppId from, const news::Call& call) {
  event::ChildResult result{call.parent.request, call.child->number};
  try {
    result.child = start(from, call);
    if (call.parent.waits) return;
  } catch (const Error& error) {
    result.error = error.what();
  }
  out.emplace_back(from, std::move(result));
}

void EmbeddedChildren::answer(const Link& link, const Outcome& outcome) {
  event::ChildResult result{link.parent.request, link.number, outcome.request, outcome.error};
  try {
    if (outcome.state == Outcome::State::succeeded) {
      result.result = apps_.at(link.parent_app).store->join(outcome.replies);
    }
  } catch (const Error& error) {
    result.error = std::string{"its result does not fit: "} + error.what();
  }
  out.emplace_back(link.parent_app, std::move(result));
}

bool EmbeddedChildren::on_end(const Outcome& outcome) {
  const RequestId id = outcome.request;
  for (auto child = awaited_.lower_bound({id, 0});
       child != awaited_.end() && child->first.first == id; child = awaited_.erase(child)) {
    out.emplace_back(links_.at(child->second).app, event::Cancel{child->second});
  }
  const auto ended = links_.extract(id);
  if (!ended) return false;
  const Link& link = ended.mapped();
  if (link.parent.waits) {
    if (awaited_.erase({link.parent.request, link.number}) > 0) answer(link, outcome);
  } else if (!outcome.error.empty() && outcome.state != Outcome::State::cancelled) {
    log(LogLevel::error, "a child request that nobody waits for failed: " + outcome.error,
        {apps_.at(link.app).plan->spec.name, id});
  }
  return true;
}

}  // namespace sakia::impl
