// The module `sakia_native`, through which an interpreter becomes an app's zygote.
#include "executor/python/calls.hpp"

#include <sakia/error.hpp>
#include "executor/executor.hpp"
#include "executor/interpreter.hpp"
#include "executor/launcher.hpp"
#include "executor/processes.hpp"
#include "executor/zygote.hpp"

#include <array>
#include <cerrno>
#include <deque>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>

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

/// The main thread keeps the interpreter's lock, except while Python code runs and while it is
/// idle.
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
      const Reference is_async{PyObject_CallMethod(host_, "is_async", "(O)", body)};
      if (!is_async) throw Error{take_exception()};
      Function& function = functions_.emplace_back(Function{{text, nullptr, module.entries},
                                                            Py_NewRef(name),
                                                            Py_NewRef(body),
                                                            is_async.get() == Py_True});
      module.entries = &function;
    }
    return &module;
  }

  void attach(Executor& executor) override { executor_ = &executor; }
  [[nodiscard]] Executor& executor() const { return *executor_; }

  Outcome run(const sakia_entry& entry, const sakia_attempt& attempt, Ticket ticket) override {
    const auto& function = static_cast<const Function&>(entry);
    if (ticket == 0) {
      const Reference calls = open_attempt(attempt);
      const Reference returned{
          calls ? PyObject_CallFunctionObjArgs(run_, function.body, calls.get(), nullptr)
                : nullptr};
      return conclude(function, attempt, calls.get(), !returned);
    }
    // The thread keeps its state for good, so that a `threading.local` lasts between its attempts.
    if (PyGILState_GetThisThreadState() == nullptr) {
      PyGILState_Ensure();
    } else {
      PyEval_RestoreThread(PyGILState_GetThisThreadState());
    }
    Reference calls = open_attempt(attempt);
    Reference returned{calls ? PyObject_CallMethod(host_, "run_on_thread", "OOK", function.body,
                                                   calls.get(),
                                                   static_cast<unsigned long long>(ticket))
                             : nullptr};
    const Outcome outcome = conclude(function, attempt, calls.get(), !returned);
    returned.reset();
    calls.reset();
    PyEval_SaveThread();
    return outcome;
  }

  [[nodiscard]] bool is_async(const sakia_entry& entry) const override {
    return static_cast<const Function&>(entry).is_async;
  }

  void start(const sakia_entry& entry, const sakia_attempt& attempt, std::size_t slot,
             Ticket ticket, std::function<void(Outcome)> on_end) override {
    const auto& function = static_cast<const Function&>(entry);
    const Reference calls = open_attempt(attempt);
    if (!calls) throw Error{take_exception()};
    started_[slot] = {&function, &attempt, Reference{Py_NewRef(calls.get())}, std::move(on_end)};
    require(PyObject_CallMethod(host_, "start", "OOnK", function.body, calls.get(),
                                static_cast<Py_ssize_t>(slot),
                                static_cast<unsigned long long>(ticket)));
  }

  /// As `conclude`, for what `start` has started.
  void end(std::size_t slot, bool has_raised) {
    const auto ended = started_.extract(slot);
    const Started& started = ended.mapped();
    started.on_end(conclude(*started.function, *started.attempt, started.calls.get(), has_raised));
  }

  void cancel(std::size_t slot) override {
    require(PyObject_CallMethod(host_, "cancel", "n", static_cast<Py_ssize_t>(slot)));
  }

  /// Gives the descriptors that the new loop must watch.
  std::array<int, 2> open_loop() {
    has_loop_ = true;
    return executor_->wake_fds();
  }
  void run_loop() override { require(PyObject_CallMethod(host_, "await_work", nullptr)); }
  [[nodiscard]] bool has_loop() const override { return has_loop_; }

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

 private:
  /// Owns its references for the life of the process.
  struct Function : sakia_entry {
    PyObject* text;  ///< Holds `name`.
    PyObject* body;
    bool is_async;
  };
  /// An attempt on the event loop.
  struct Started {
    const Function* function;
    const sakia_attempt* attempt;
    Reference calls;
    std::function<void(Outcome)> on_end;
  };

  /// `has_raised` if the function's error is the exception that is set.
  Outcome conclude(const Function& function, const sakia_attempt& attempt, PyObject* calls,
                   bool has_raised) {
    if (is_forked_child()) exit_as_program();
    if (calls != nullptr) close_attempt(calls);
    Outcome outcome;
    if (has_raised) {
      outcome.status = PyErr_ExceptionMatches(fatal_) != 0 ? SAKIA_FATAL : SAKIA_FAILED;
      const std::string cause = take_exception();
      attempt.calls->explain(attempt.host, {cause.data(), cause.size()});
    }
    if (calls == nullptr || live_views(calls) == 0) return outcome;
    PyGC_Collect();
    outcome.has_kept_views = live_views(calls) > 0;
    if (outcome.has_kept_views) {
      Py_DecRef(PyObject_CallMethod(host_, "warn", "O", function.text));
      PyErr_Clear();
    }
    return outcome;
  }

  /// For a call that runs the event loop. Throws `Error` if it has raised an exception.
  static void require(PyObject* result) {
    if (is_forked_child()) exit_as_program();
    if (!Reference{result}) throw Error{take_exception()};
  }

  PyObject* host_;
  PyObject* run_;
  PyObject* fatal_;
  std::deque<sakia_module> modules_;
  std::deque<Function> functions_;
  Executor* executor_ = nullptr;
  std::map<std::size_t, Started> started_;  ///< By slot.
  bool has_loop_ = false;
};

/// For the module's functions. It lasts as long as the process.
Python* serving = nullptr;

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
    const Setup setup = read_setup();
    PyObject_SetAttrString(host, "logs_output", setup.logs_output ? Py_True : Py_False);
    Python python{host, run, fatal};
    serving = &python;
    run_code(setup, reinterpret_cast<const sakia_module*>(own_functions), &python);
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_OSError, error.what());
  }
  serving = nullptr;
  return nullptr;
}

PyObject* end_attempt(PyObject* /*module*/, PyObject* arguments) {
  Py_ssize_t slot = 0;
  PyObject* error = nullptr;
  if (!PyArg_ParseTuple(arguments, "nO", &slot, &error)) return nullptr;
  if (error != Py_None) PyErr_SetObject(reinterpret_cast<PyObject*>(Py_TYPE(error)), error);
  serving->end(static_cast<std::size_t>(slot), error != Py_None);
  return Py_NewRef(Py_None);
}

PyObject* wake_fds(PyObject* /*module*/, PyObject* /*no arguments*/) {
  const auto [socket, echo] = serving->open_loop();
  return Py_BuildValue("ii", socket, echo);
}

PyObject* clear_wakes(PyObject* /*module*/, PyObject* /*no arguments*/) {
  if (!is_forked_child()) serving->executor().clear_wakes();
  return Py_NewRef(Py_None);
}

PyObject* print(PyObject* /*module*/, PyObject* arguments) {
  unsigned long long ticket = 0;
  const char* text = nullptr;
  Py_ssize_t size = 0;
  if (!PyArg_ParseTuple(arguments, "Ky#", &ticket, &text, &size)) return nullptr;
  serving->while_idle([&] {
    serving->executor().output().print(ticket, {text, static_cast<std::size_t>(size)});
  });
  return Py_NewRef(Py_None);
}

PyObject* is_child(PyObject* /*module*/, PyObject* /*no arguments*/) {
  return PyBool_FromLong(is_forked_child() ? 1 : 0);
}

}  // namespace
}  // namespace sakia::impl::python

PyMODINIT_FUNC PyInit_sakia_native() {
  static PyMethodDef methods[] = {{"serve", sakia::impl::python::serve, METH_VARARGS},
                                  {"is_forked_child", sakia::impl::python::is_child, METH_NOARGS},
                                  {"end", sakia::impl::python::end_attempt, METH_VARARGS},
                                  {"wake_fds", sakia::impl::python::wake_fds, METH_NOARGS},
                                  {"clear_wakes", sakia::impl::python::clear_wakes, METH_NOARGS},
                                  {"print", sakia::impl::python::print, METH_VARARGS},
                                  {}};
  static PyModuleDef module{PyModuleDef_HEAD_INIT, "sakia_native", nullptr, -1, methods};
  return PyModule_Create(&module);
}
