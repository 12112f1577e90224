#include "server/program/loop_server.hpp"

namespace sakia::impl {

void LoopServer::start(Fd listener, std::optional<TlsContext> tls, HttpLimits limits,
                       HttpHandler& handler) {
  on_loop([&] {
    server_.emplace(std::move(listener), std::move(tls), limits, handler, [this] { wake(); });
    loop_.add(*this);
    loop_.watch(server_->fd(), this);
    loop_.spin_on_descriptors();
  });
}

void LoopServer::stop(Duration patience) {
  if (!server_) return;
  const std::future<void> stopped = [this] {
    std::future<void> future;
    on_loop([&] {
      future = stopped_.emplace().get_future();
      server_->stop();
      after_work();
    });
    return future;
  }();
  stopped.wait_for(patience);
  on_loop([this] {
    loop_.unwatch(server_->fd());
    loop_.remove(*this);
    server_.reset();
  });
  on_loop([] {});  // A last wake may be queued before it.
}

void LoopServer::on_loop(std::function<void()> action) {
  struct Errand final : Loop::Job {
    // The task is moved out, since its owner may be gone as soon as it is done.
    void run() override { std::exchange(task, {})(); }
    std::packaged_task<void()> task;
  } errand;
  errand.task = std::packaged_task<void()>{std::move(action)};
  std::future<void> done = errand.task.get_future();
  loop_.post(errand);
  done.get();
}

void LoopServer::wake() {
  if (!is_posted_.exchange(true)) loop_.post(*this);
}

void LoopServer::run() {
  is_posted_ = false;
  if (server_) on_alarm();
}

void LoopServer::on_readable() {
  server_->poll();
  after_work();
}

void LoopServer::on_alarm() {
  server_->work();
  after_work();
}

void LoopServer::after_work() {
  const Duration deadline = server_->deadline();
  alarm = deadline == Duration::max() ? never : loop_.clock().at(deadline);
  if (stopped_ && server_->has_stopped()) std::exchange(stopped_, std::nullopt)->set_value();
}

}  // namespace sakia::impl
