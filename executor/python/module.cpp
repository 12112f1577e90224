// The module `sakia_native`, through which an interpreter becomes an app's zygote.
#include "executor/python/calls.hpp"

#include <sakia/error.hpp>
#include "executor/executor.hpp"
#include "executor/interpreter.hpp"
#include "executor/launcher.hpp"
#include "executor/processes.hpp"
#include "executor/zygote.hpp"

#include <cerrno>
#include <deque>
#include <string>

namespace sakia::impl::python {
namespace {

/// Clears the exception that is set, and gives its text.
std::string take_exception() {
  PyObject* type = nullptr;
  PyObject* value = nullptr;
  PyObject* traceback = nullptr;
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_NormalizeException(&type, &value, &traceback);
  const Reference owned[] = {Reference{type}, Reference{value}, Reference{traceback}};
  const Reference text{PyObject_Str(value)};
  const Reference bytes{text ? PyUnicode_AsEncodedString(text.get(), "utf-8", "backslashreplace")
                             : nullptr};
  PyErr_Clear();
  if (!bytes || PyBytes_Size(bytes.get()) == 0) return "the Python interpreter failed";
  return {PyBytes_AsString(bytes.get()), static_cast<std::size_t>(PyBytes_Size(bytes.get()))};
}

/// Ends a child that Python code has forked, now that it has left that code, as if that were the
/// end of its program.
[[noreturn]] void exit_as_program() {
  const bool has_raised = PyErr_Occurred() != nullptr;
  if (has_raised) PyErr_Print();  // At `SystemExit` it exits.
  Py_Exit(has_raised ? 1 : 0);
}

/// Its thread keeps the interpreter's lock, except while Python code runs and while it is idle.
class Python final : public Interpreter {
 public:
  /// The arguments are the module sakia_host, its `run`, and `sakia.Fatal`.
  Python(PyObject* host, PyObject* run, PyObject* fatal) : host_{host}, run_{run}, fatal_{fatal} {}

  const sakia_module* load(const std::string& path) override {
    const Reference found{PyObject_CallMethod(host_, "load", "y", path.c_str())};
    if (is_forked_child()) exit_as_program();
    if (!found) throw Error{take_exception()};
    sakia_module& module = modules_.emplace_back(sakia_module{SAKIA_ABI_VERSION});
    PyObject* name = nullptr;
    PyObject* body = nullptr;
    for (Py_ssize_t at = 0; PyDict_Next(found.get(), &at, &name, &body) != 0;) {
      const char* text = PyUnicode_AsUTF8AndSize(name, nullptr);
      if (text == nullptr) throw Error{take_exception()};
      Function& function = functions_.emplace_back(
          Function{{text, nullptr, module.entries}, Py_NewRef(name), Py_NewRef(body)});
      module.entries = &function;
    }
    return &module;
  }

  sakia_status run(const sakia_entry& entry, const sakia_attempt& attempt) override {
    const auto& function = static_cast<const Function&>(entry);
    const Reference calls = open_attempt(attempt);
    const Reference returned{
        calls ? PyObject_CallFunctionObjArgs(run_, function.body, calls.get(), nullptr) : nullptr};
    if (is_forked_child()) exit_as_program();
    close_attempt();
    sakia_status status = SAKIA_OK;
    if (!returned) {
      status = PyErr_ExceptionMatches(fatal_) != 0 ? SAKIA_FATAL : SAKIA_FAILED;
      const std::string cause = take_exception();
      attempt.calls->explain(attempt.host, {cause.data(), cause.size()});
    }
    if (has_kept_views()) PyGC_Collect();
    if (has_kept_views()) {
      Py_DecRef(PyObject_CallMethod(host_, "warn", "O", function.text));
      PyErr_Clear();
    }
    return status;
  }

  std::optional<std::string> finish_loading(bool will_fork) override {
    const Reference obstacle{PyObject_CallMethod(host_, "finish_loading", "i", will_fork ? 1 : 0)};
    const char* text = obstacle ? PyBytes_AsString(obstacle.get()) : nullptr;
    if (text == nullptr) throw Error{take_exception()};
    if (*text == '\0') return std::nullopt;
    return text;
  }

  void while_idle(const std::function<void()>& wait) override {
    PyThreadState* thread = PyEval_SaveThread();
    wait();
    PyEval_RestoreThread(thread);
  }

  pid_t fork() override {
    Py_DecRef(PyObject_CallMethod(host_, "share_warning", nullptr));
    PyErr_Clear();
    PyOS_BeforeFork();
    const pid_t child = fork_bound();
    const int error = errno;
    if (child == 0) {
      PyOS_AfterFork_Child();
      const Reference done{PyObject_CallMethod(host_, "start_fork", nullptr)};
      if (!done) abandon_executor(Error{take_exception()});
    } else {
      PyOS_AfterFork_Parent();
    }
    errno = error;
    return child;
  }

  [[nodiscard]] bool has_kept_views() const override { return live_views() > 0; }

 private:
  /// Owns its references for the life of the process.
  struct Function : sakia_entry {
    PyObject* text;  ///< Holds `name`.
    PyObject* body;
  };

  PyObject* host_;
  PyObject* run_;
  PyObject* fatal_;
  std::deque<sakia_module> modules_;
  std::deque<Function> functions_;
};

/// Returns only with an exception.
PyObject* serve(PyObject* /*module*/, PyObject* arguments) {
  PyObject* host = nullptr;
  PyObject* run = nullptr;
  PyObject* fatal = nullptr;
  unsigned long own_functions = 0;
  if (!PyArg_ParseTuple(arguments, "OOOk", &host, &run, &fatal, &own_functions) ||
      !prepare_calls(fatal)) {
    return nullptr;
  }
  try {
    Python python{host, run, fatal};
    run_code(read_setup(), reinterpret_cast<const sakia_module*>(own_functions), &python);
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_OSError, error.what());
  }
  return nullptr;
}

PyObject* is_child(PyObject* /*module*/, PyObject* /*no arguments*/) {
  return PyBool_FromLong(is_forked_child() ? 1 : 0);
}

}  // namespace
}  // namespace sakia::impl::python

PyMODINIT_FUNC PyInit_sakia_native() {
  static PyMethodDef methods[] = {{"serve", sakia::impl::python::serve, METH_VARARGS},
                                  {"is_forked_child", sakia::impl::python::is_child, METH_NOARGS},
                                  {}};
  static PyModuleDef module{PyModuleDef_HEAD_INIT, "sakia_native", nullptr, -1, methods};
  return PyModule_Create(&module);
}
