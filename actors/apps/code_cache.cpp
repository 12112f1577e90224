#include "actors/apps/code_cache.hpp"

#include "buckets/journal/reader.hpp"
#include "core/file.hpp"
#include "core/text.hpp"

#include <algorithm>
#include <cctype>

namespace sakia::impl {
namespace {

namespace fs = std::filesystem;

/// Is made last, so a folder without it has only some of its files.
constexpr const char* complete_mark = "complete";

/// Other nodes give the hash, so this keeps it from being a path.
std::string folder_name(const CodeName& name) {
  std::string hash = name.hash;
  std::erase_if(hash, [](unsigned char letter) { return std::isalnum(letter) == 0; });
  return std::to_string(name.deployment) + "-" + hash;
}

}  // namespace

CodeCache::CodeCache(const fs::path& data_folder, const TriggerResolver& triggers,
                     const Sandbox* sandbox, AppStore& scratch, Ownership& cluster)
    : root_{data_folder / "fetched-1"},
      triggers_{triggers},
      sandbox_{sandbox},
      scratch_{scratch},
      cluster_{cluster} {}

std::shared_ptr<void> CodeCache::add(const CodeName& name, std::span<const ObjectPtr> files) {
  std::shared_ptr<Code> code = entry_of(name);
  const std::lock_guard lock{code->mutex};
  if (!code->plan) write(name, files);
  return code;
}

std::shared_ptr<const Plan> CodeCache::plan_of(const CodeName& name) {
  const std::shared_ptr<Code> code = entry_of(name);
  const std::lock_guard lock{code->mutex};
  if (!code->plan) {
    if (!fs::exists(root_ / folder_name(name) / complete_mark)) fetch(name);
    code->plan = folder_of(name).build(name.app, triggers_, sandbox_);
  }
  return {code, code->plan.get()};
}

VersionFolder CodeCache::folder_of(const CodeName& name) const {
  return VersionFolder{root_ / folder_name(name)};
}

void CodeCache::keep_only(const std::vector<CodeName>& names) {
  const std::lock_guard lock{mutex_};
  kept_.clear();
  for (const CodeName& name : names) kept_.insert(folder_name(name));
  std::erase_if(entries_, [&](const auto& entry) {
    return entry.second.use_count() == 1 && !kept_.contains(entry.first);
  });
  has_others_ = std::ranges::any_of(
      entries_, [&](const auto& entry) { return !kept_.contains(entry.first); });
  std::error_code error;
  for (fs::directory_iterator folder{root_, error}; folder != fs::directory_iterator{};
       folder.increment(error)) {
    const std::string name = folder->path().filename();
    if (kept_.contains(name) || entries_.contains(name)) continue;
    std::error_code ignored;
    fs::remove(folder->path() / complete_mark, ignored);
    VersionFolder{folder->path()}.remove();
  }
}

std::shared_ptr<CodeCache::Code> CodeCache::entry_of(const CodeName& name) {
  const std::lock_guard lock{mutex_};
  std::shared_ptr<Code>& code = entries_[folder_name(name)];
  if (!code) code = std::make_shared<Code>();
  if (!kept_.contains(folder_name(name))) has_others_ = true;
  return code;
}

void CodeCache::fetch(const CodeName& name) {
  JournalReader reader{[&] { return cluster_.open_reader(name.app); }};
  std::vector<ObjectPtr> files = reader.files(name.deployment, scratch_);
  const std::string version = "the version " + printable(name.hash) + " of " + quote(name.app);
  if (files.empty()) throw Error{version + " is no longer stored"};
  if (check_upload(files) != name.hash) throw Error{version + " is damaged; deploy it again"};
  write(name, files);
}

void CodeCache::write(const CodeName& name, std::span<const ObjectPtr> files) const {
  folder_of(name).write(files);
  replace_file(root_ / folder_name(name) / complete_mark, {});
}

}  // namespace sakia::impl
