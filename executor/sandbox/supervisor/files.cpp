#include "executor/sandbox/supervisor/files.hpp"

#include "core/fd.hpp"
#include "core/file.hpp"
#include "executor/sandbox/supervisor/network.hpp"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <filesystem>

namespace sakia::impl {
namespace {

namespace fs = std::filesystem;
using View = SandboxSpec::View;

/// One step of building the new root, taken from the old one while that is still there.
struct MountStep {
  fs::path path;
  Fd tree{};        ///< Mounts that are attached nowhere yet.
  fs::path link{};  ///< Without those, a link's target. With neither, it is to be hidden.
  bool is_folder = false;
};

void need(long result, const std::string& what) {
  if (result != 0) throw_errno("cannot " + what);
}

void restrict(int at, const char* path, unsigned flags, std::uint64_t attributes) {
  mount_attr wanted{.attr_set = attributes | MOUNT_ATTR_NOSUID};
  need(::mount_setattr(at, path, flags, &wanted, sizeof wanted), "restrict a mount");
}

void take(fs::path path, std::uint64_t attributes, std::vector<MountStep>& steps) {
  std::error_code absent;
  if (!fs::exists(path, absent)) return;
  path = path.lexically_normal();
  if (fs::is_symlink(path)) {
    steps.push_back({.path = path, .link = fs::canonical(path)});
    path = steps.back().link;
  }
  Fd tree{::open_tree(AT_FDCWD, path.c_str(), OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE)};
  if (!tree) throw_errno("cannot show " + path.string());
  restrict(tree.get(), "", AT_EMPTY_PATH | AT_RECURSIVE, attributes);
  steps.push_back({path, std::move(tree), {}, fs::is_directory(path)});
}

void mount_memory(const fs::path& path, const std::string& options) {
  fs::create_directories(path);
  need(::mount("tmpfs", path.c_str(), "tmpfs", MS_NOSUID | MS_NODEV, options.c_str()),
       "mount " + path.string());
}

void make_file(const fs::path& path, std::string_view text = {}) {
  fs::create_directories(path.parent_path());
  const Fd file{::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0644)};
  if (!file) throw_errno("cannot make " + path.string());
  write_all(file.get(), text, path.native());
}

/// Returns whether it has covered a folder.
bool hide(const fs::path& path) {
  if (fs::is_directory(path)) {
    mount_memory(path, "mode=755");
    return true;
  }
  if (fs::exists(path))
    need(::mount("/dev/null", path.c_str(), nullptr, MS_BIND, nullptr), "hide a file");
  return false;
}

void attach(const MountStep& step) {
  const fs::path& path = step.path;
  if (!fs::exists(fs::symlink_status(path))) {
    fs::create_directories(step.is_folder ? path : path.parent_path());
    if (!step.tree) fs::create_symlink(step.link, path);
    if (step.tree && !step.is_folder) make_file(path);
  }
  if (!step.tree) return;
  need(::move_mount(step.tree.get(), "", AT_FDCWD, path.c_str(), MOVE_MOUNT_F_EMPTY_PATH),
       "show " + path.string());
}

void change_root() {
  mount_memory("/tmp", "mode=755");
  fs::create_directory("/tmp/proc");
  // With only its processes, since the rest tells of the machine, or steers it.
  need(::mount("proc", "/tmp/proc", "proc", MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC,
               "subset=pid"),
       "mount /proc");
  fs::current_path("/tmp");
  need(::syscall(SYS_pivot_root, ".", "."), "change the root");
  need(::umount2(".", MNT_DETACH), "leave the old root");
  fs::current_path("/");
}

void add_usual_files(const SandboxSpec& spec) {
  const std::string id = std::to_string(inner_user);
  make_file("/etc/passwd", "sakia:x:" + id + ":" + id + "::/tmp:/bin/false\n");
  make_file("/etc/group", "sakia:x:" + id + ":\n");
  if (!spec.shares_network && spec.uplink.empty()) make_file("/etc/hosts", "127.0.0.1 localhost\n");
  for (const char* folder : {"/tmp", "/dev/shm"}) {
    mount_memory(folder, "mode=1777,nr_inodes=100000,size=" + std::to_string(spec.memory / 2));
  }
  // It reads the same, and cannot be mapped as memory that nothing would count.
  fs::create_symlink("full", "/dev/zero");
  fs::create_symlink("/proc/self/fd", "/dev/fd");
  int number = 0;
  for (const char* stream : {"/dev/stdin", "/dev/stdout", "/dev/stderr"}) {
    fs::create_symlink("fd/" + std::to_string(number++), stream);
  }
}

}  // namespace

void build_root(const SandboxSpec& spec) {
  need(::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), "make the mounts private");
  std::vector<MountStep> steps;
  for (const char* device : {"/dev/null", "/dev/full", "/dev/random", "/dev/urandom"}) {
    take(device, MOUNT_ATTR_RDONLY, steps);
  }
  for (const auto& [path, kind] : spec.views) {
    if (kind == View::hidden) {
      steps.push_back({path});
    } else {
      take(path, MOUNT_ATTR_NODEV | (kind == View::read ? MOUNT_ATTR_RDONLY : 0), steps);
    }
  }

  const fs::path resolv_conf = "/etc/resolv.conf";
  const bool has_resolver = !spec.uplink.empty() && fs::exists(resolv_conf);
  const std::string resolver = has_resolver ? resolv_conf_inside(read_file(resolv_conf)) : "";

  ::umask(022);
  change_root();
  if (has_resolver) make_file(resolv_conf, resolver);
  add_usual_files(spec);
  std::vector<fs::path> covers{"/"};
  for (const MountStep& step : steps) {
    if (step.tree || !step.link.empty()) {
      attach(step);
    } else if (hide(step.path)) {
      covers.push_back(step.path);
    }
  }
  for (const fs::path& cover : covers) restrict(AT_FDCWD, cover.c_str(), 0, MOUNT_ATTR_RDONLY);
}

}  // namespace sakia::impl
