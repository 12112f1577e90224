// A sink that keeps each object as a file named by its key.
#include <sakia/extensions.hpp>
#include <sakia/sink.hpp>

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <memory>
#include <string>
#include <system_error>
#include <utility>

namespace {

class FolderSink final : public sakia::StreamSink {
 public:
  FolderSink(std::filesystem::path folder, const sakia::ConnectorContext& context)
      : folder_{std::move(folder)}, context_{context} {}

  // Writing a file again does no harm, so it needs no position and ignores `in_doubt`.
  sakia::SinkProgress write(const sakia::SinkBatch& batch) override {
    for (const sakia::SinkObject& object : batch.objects) save(object);
    return {.written = batch.objects.size()};
  }

 private:
  void save(const sakia::SinkObject& object) const {
    const auto path = folder_ / std::filesystem::path{object.key}.filename();
    const int fd = context_.open_file(path, O_WRONLY | O_CREAT | O_TRUNC | O_DSYNC);
    std::string_view rest = object.bytes;
    for (ssize_t count = 0; fd >= 0 && !rest.empty() && count >= 0;) {
      count = ::write(fd, rest.data(), rest.size());
      if (count > 0) rest.remove_prefix(static_cast<std::size_t>(count));
    }
    const int error = errno;
    if (fd >= 0) ::close(fd);
    if (fd < 0 || !rest.empty()) throw std::system_error{error, std::generic_category(), path};
  }

  std::filesystem::path folder_;
  const sakia::ConnectorContext& context_;
};

}  // namespace

SAKIA_PLUGIN(extensions) {
  extensions.add_sink("folder", [](const sakia::Settings& settings) {
    return [folder = settings.text("folder")](const sakia::ConnectorContext& context) {
      return std::make_unique<FolderSink>(folder, context);
    };
  });
}
