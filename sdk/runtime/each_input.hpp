#pragma once

#include "core/input_files.hpp"
#include "sdk/runtime/app_link.hpp"

#include <filesystem>
#include <span>
#include <variant>
#include <vector>

namespace sakia::impl {

/// Calls `take(source, labels)` for each object that a call's inputs stand for: a folder gives its
/// files, and a file with no key gets one. Throws `UsageError`.
template <class Take>
void for_each_input(std::span<const Input> inputs, Take take) {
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
    const std::vector<InputFile> files =
        given.key.empty() ? std::move(*next++) : find_input_files({path_of(input), 1}).front();
    InputOptions labels = given;
    for (const InputFile& file : files) {
      if (given.key.empty()) labels.key = file.key;
      take(AppLink::Source{file.path}, labels);
    }
  }
}

}  // namespace sakia::impl
