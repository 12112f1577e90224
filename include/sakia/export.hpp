// Lets a manifest take its graph from C++. See docs/flows.md.
#pragma once

#include <sakia/abi.h>
#include <sakia/detail/manifest_writer.hpp>
#include <sakia/function.hpp>
#include <sakia/workflow.hpp>

#include <exception>

namespace sakia::detail {

/// Gives the description, or the cause of a failure, to `explain`.
template <Workflow (*Make)()>
SAKIA_DETAIL_LOCAL sakia_status describe_workflow(const sakia_attempt* attempt) noexcept {
  try {
    attempt->calls->explain(attempt->host, to_abi(ManifestWriter::write(Make(), &this_module)));
    return SAKIA_OK;
  } catch (const std::exception& error) {
    attempt->calls->explain(attempt->host, to_abi(error.what()));
  } catch (...) {
    attempt->calls->explain(attempt->host, to_abi("it threw something that is no std::exception"));
  }
  return SAKIA_FATAL;
}

}  // namespace sakia::detail

/// Exports a `Flow` or a `Workflow` as the graph of the app whose manifest has this file as its
/// `workflow`. The expression is evaluated whenever the app is loaded, and must give the same
/// graph each time. An app has one.
#define SAKIA_WORKFLOW(...)                                                             \
  static ::sakia::Workflow sakia_exported_workflow() { return __VA_ARGS__; }            \
  static const ::sakia::detail::Registration sakia_exported_workflow_entry {            \
    SAKIA_WORKFLOW_ENTRY, &::sakia::detail::describe_workflow<&sakia_exported_workflow> \
  }
