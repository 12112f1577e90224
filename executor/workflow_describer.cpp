#include "executor/workflow_describer.hpp"

#include <sakia/abi.h>
#include <sakia/error.hpp>
#include "core/file.hpp"
#include "executor/code.hpp"

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <set>
#include <string>
#include <string_view>

namespace sakia::impl {
namespace {

const sakia_entry& find_workflow(std::span<char*> libraries) {
  std::set<const sakia_entry*> found;
  for (const char* library : libraries) {
    const sakia_module* module = load_library(library);
    if (module == nullptr) continue;
    for (const sakia_entry* entry = module->entries; entry != nullptr; entry = entry->next) {
      if (entry->name != nullptr && std::string_view{entry->name} == SAKIA_WORKFLOW_ENTRY) {
        found.insert(entry);
      }
    }
  }
  if (found.size() == 1) return **found.begin();
  throw Error{found.empty() ? "it has no SAKIA_WORKFLOW(...), from <sakia/export.hpp>; add one"
                            : "it has more than one SAKIA_WORKFLOW(...); keep one"};
}

}  // namespace

void run_describer(const char* file, std::span<char*> libraries) {
  int status = EXIT_SUCCESS;
  try {
    std::string said;
    if (!run_outside_attempt(find_workflow(libraries), said)) throw Error{said};
    replace_file(file, said);
  } catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
    status = EXIT_FAILURE;
  }
  std::fflush(nullptr);
  std::_Exit(status);  // The code's threads and destructors have nothing left to do.
}

}  // namespace sakia::impl
