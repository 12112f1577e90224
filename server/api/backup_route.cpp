#include "server/api/backup_route.hpp"

#include "core/file.hpp"
#include "server/api/routes.hpp"

#include <utility>

namespace sakia::impl {
namespace {

class BackupSource final : public BodySource {
 public:
  BackupSource(Backup backup, std::shared_ptr<const void> permit)
      : backup_{std::move(backup)}, permit_{std::move(permit)} {}

  [[nodiscard]] std::optional<std::uint64_t> size() const override {
    return backup_.head.size() + backup_.rest_size;
  }

  std::string_view next() override {
    if (!std::exchange(has_begun_, true)) return backup_.head;
    return {part_.data(), read_some(backup_.rest.get(), part_, "the backup")};
  }

 private:
  Backup backup_;
  std::shared_ptr<const void> permit_;
  bool has_begun_ = false;
  std::string part_ = std::string(256 * limits::kib, '\0');
};

}  // namespace

BackupSender::BackupSender(std::filesystem::path data_folder, Drafter drafter)
    : data_folder_{std::move(data_folder)}, drafter_{std::move(drafter)} {
  remove_backup_draft(data_folder_);
}

void BackupSender::answer(const Responder& responder) {
  if (!permit_.expired()) return responder.send(problem(429, "another backup is under way"));
  std::shared_ptr<const void> permit = std::make_shared<char>();
  permit_ = permit;
  thread_.post([this, responder, permit]() mutable {
    try {
      HttpResponse response = typed_response(200, "application/octet-stream");
      Backup backup = make_backup(data_folder_, [this](const std::filesystem::path& draft) {
        return drafter_ ? drafter_(draft, is_stopping_) : draft_server_backup(data_folder_, draft);
      });
      response.source = std::make_unique<BackupSource>(std::move(backup), std::move(permit));
      responder.send(std::move(response));
    } catch (const std::exception& error) {
      responder.send(problem(error));
    }
  });
}

void routes::backup(const Routed& call) { call.backend.backups->answer(call.responder); }

}  // namespace sakia::impl
