#pragma once

#include "core/input_files.hpp"
#include "sdk/runtime/app_link.hpp"

#include <filesystem>
#include <span>
#include <variant>
#include <vector>

namespace sakia::impl {

/// Goes through a call's inputs. For a path it calls `take_files(files, labels)`, with that file or
/// those of that folder, each under its key. For any other it calls `take(source, labels)`. Throws
/// `UsageError`.
template <class Take, class TakeFiles>
void for_each_input(std::span<const Input> inputs, Take take, TakeFiles take_files) {
  const auto path_of = [](const Input& input) {
    return std::get_if<std::filesystem::path>(&AppLink::source_of(input));
  };
  std::vector<std::filesystem::path> unkeyed;
  for (const Input& input : inputs) {
    if (path_of(input) != nullptr && AppLink::labels_of(input).key.empty()) {
      unkeyed.push_back(*path_of(input));
    }
  }
  std::vector<std::vector<InputFile>> found;
  if (!unkeyed.empty()) found = find_input_files(unkeyed);

  auto next = found.begin();
  for (const Input& input : inputs) {
    const InputOptions& given = AppLink::labels_of(input);
    if (path_of(input) == nullptr) {
      take(AppLink::source_of(input), given);
      continue;
    }
    std::vector<InputFile> files =
        given.key.empty() ? std::move(*next++) : find_input_files({path_of(input), 1}).front();
    if (!given.key.empty()) {
      for (InputFile& file : files) file.key = given.key;
    }
    take_files(std::span<const InputFile>{files}, given);
  }
}

}  // namespace sakia::impl
