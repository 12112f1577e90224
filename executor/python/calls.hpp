// The calls of <sakia/abi.h> as Python objects, which sakia/_native.py describes. All of it runs
// under the interpreter's lock and never lets go of it, so no call is under way when a function
// ends.
#pragma once

#include <Python.h>

#include <sakia/abi.h>

#include <cstddef>
#include <memory>

namespace sakia::impl::python {

struct Release {
  void operator()(PyObject* object) const { Py_DecRef(object); }
};
/// Null if what made it has raised an exception.
using Reference = std::unique_ptr<PyObject, Release>;

/// Once, before the rest. Misuse will raise `fatal`. Returns false with an exception set.
bool prepare_calls(PyObject* fatal);

/// The Python side of `attempt`. It, and all that comes from it, works until `close_attempt`.
Reference open_attempt(const sakia_attempt& attempt);
void close_attempt(PyObject* opened);

/// How many holds Python has on that attempt's memory, as memoryviews, arrays or anything else.
std::size_t live_views(PyObject* opened);

}  // namespace sakia::impl::python
