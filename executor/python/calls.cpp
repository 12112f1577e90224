#include "executor/python/calls.hpp"

#include <sakia/detail/scan.hpp>

#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

namespace sakia::impl::python {
namespace {

struct Scope;

/// Starts an attempt's objects, which can outlive it.
struct Owned {
  PyObject head;
  Scope* scope;  ///< A region owns it.
};

/// The attempt itself.
struct Scope {
  Owned owned;
  const sakia_attempt* attempt;  ///< Null once the function has returned.
  std::size_t views;
};

/// The bytes of an object or a buffer.
struct Region {
  enum class Kind { object, buffer, sent };

  Owned owned;
  Kind kind;
  sakia_bytes bytes;
  std::uint64_t handle;  ///< A buffer's goes back with the region, unless it is 0 by then.
  std::size_t views;
};

/// What one memoryview is of. Its life counts, and not its exports: NumPy and others release an
/// export at once, and keep the address with a reference to the exporter.
struct View {
  PyObject head;
  Region* region;  ///< Owned.
  sakia_bytes bytes;
  bool is_writable;
};

struct {
  PyObject* fatal = nullptr;
  PyTypeObject* attempt_type = nullptr;
  PyTypeObject* region_type = nullptr;
  PyTypeObject* view_type = nullptr;
} state;

template <class T>
T& as(PyObject* object) {
  return *reinterpret_cast<T*>(object);
}

const sakia_attempt* attempt_of(PyObject* self) { return as<Owned>(self).scope->attempt; }

PyObject* none() { return Py_NewRef(Py_None); }

void free_object(PyObject* self) {
  auto* type = reinterpret_cast<PyObject*>(Py_TYPE(self));
  PyObject_Free(self);
  Py_DecRef(type);
}

/// Each `check` returns false with an exception set.
bool check(bool condition, const char* otherwise) {
  if (!condition) PyErr_SetString(state.fatal, otherwise);
  return condition;
}

bool check_current(PyObject* self) {
  return check(attempt_of(self) != nullptr,
               "it used a context, an object or a buffer whose function has returned; to keep an "
               "object's bytes, copy them");
}

bool check_region(PyObject* self) {
  return check_current(self) &&
         check(as<Region>(self).kind != Region::Kind::sent, "it used a buffer that it has sent");
}

template <class Call, class... Args>
auto call(PyObject* self, Call sakia_calls::*which, Args... args) {
  const sakia_attempt& attempt = *attempt_of(self);
  return (attempt.calls->*which)(attempt.host, args...);
}

PyObject* to_text(sakia_bytes bytes) {
  return PyUnicode_DecodeUTF8(bytes.data, static_cast<Py_ssize_t>(bytes.size), "surrogateescape");
}

bool succeed(PyObject* self, sakia_status status) {
  if (status != SAKIA_FATAL) return true;
  const Reference cause{to_text(call(self, &sakia_calls::text, SAKIA_LAST_ERROR))};
  if (cause) PyErr_SetObject(state.fatal, cause.get());
  return false;
}

// Converters for "O&".
int read_bytes(PyObject* object, sakia_bytes* bytes) {
  char* data = nullptr;
  Py_ssize_t size = 0;
  if (PyBytes_AsStringAndSize(object, &data, &size) != 0) return 0;
  *bytes = {data, static_cast<std::size_t>(size)};
  return 1;
}

int read_size(PyObject* object, std::size_t* size) {
  const Py_ssize_t number = PyNumber_AsSsize_t(object, PyExc_OverflowError);
  if (number == -1 && PyErr_Occurred() != nullptr) return 0;
  *size = static_cast<std::size_t>(number);
  return check(number >= 0, "it gave a negative size, offset or count") ? 1 : 0;
}

/// It belongs to the same attempt as `self`.
PyObject* make_region(PyObject* self, Region::Kind kind, sakia_bytes bytes, std::uint64_t handle) {
  PyObject* made = PyType_GenericAlloc(state.region_type, 0);
  if (made == nullptr) return nullptr;
  auto& region = as<Region>(made);
  region.owned.scope = as<Owned>(self).scope;
  Py_IncRef(&region.owned.scope->owned.head);
  region.kind = kind;
  region.bytes = {bytes.data != nullptr ? bytes.data : "", bytes.size};
  region.handle = handle;
  return made;
}

PyObject* describe(PyObject* self, const sakia_object& object) {
  const bool has_time = object.event_time != SAKIA_NO_EVENT_TIME;
  return Py_BuildValue("NNNN", make_region(self, Region::Kind::object, object.bytes, object.handle),
                       to_text(object.key), to_text(object.group),
                       has_time ? PyLong_FromLongLong(object.event_time) : none());
}

PyObject* describe_all(PyObject* self, std::span<const sakia_object> objects) {
  Reference list{PyList_New(0)};
  for (std::size_t i = 0; list && i < objects.size(); ++i) {
    const Reference one{describe(self, objects[i])};
    if (!one || PyList_Append(list.get(), one.get()) != 0) list.reset();
  }
  return list.release();
}

namespace view {

int get_buffer(PyObject* self, Py_buffer* buffer, int flags) {
  const auto& view = as<View>(self);
  return PyBuffer_FillInfo(buffer, self, const_cast<char*>(view.bytes.data),
                           static_cast<Py_ssize_t>(view.bytes.size), view.is_writable ? 0 : 1,
                           flags);
}

void destroy(PyObject* self) {
  Region* region = as<View>(self).region;
  --region->views;
  --region->owned.scope->views;
  Py_DecRef(&region->owned.head);
  free_object(self);
}

}  // namespace view

namespace region {

PyObject* view(PyObject* self, PyObject* /*no arguments*/) {
  if (!check_region(self)) return nullptr;
  const Reference made{PyType_GenericAlloc(state.view_type, 0)};
  if (!made) return nullptr;
  auto& region = as<Region>(Py_NewRef(self));
  auto& view = as<View>(made.get());
  view.region = &region;
  view.bytes = region.bytes;
  view.is_writable = region.kind == Region::Kind::buffer;
  ++region.views;
  ++region.owned.scope->views;
  return PyMemoryView_FromObject(made.get());
}

PyObject* size(PyObject* self, PyObject* /*no arguments*/) {
  return PyLong_FromSize_t(as<Region>(self).bytes.size);
}

PyObject* slice(PyObject* self, PyObject* arguments) {
  std::size_t offset = 0;
  std::size_t size = 0;
  if (!PyArg_ParseTuple(arguments, "O&O&", read_size, &offset, read_size, &size)) return nullptr;
  if (!check_region(self)) return nullptr;
  const auto& whole = as<Region>(self);
  if (offset > whole.bytes.size || size > whole.bytes.size - offset) {
    return PyErr_Format(state.fatal,
                        "slice(%zu, %zu) reaches past the end of an object of %zu bytes", offset,
                        size, whole.bytes.size);
  }
  return make_region(self, Region::Kind::object, {whole.bytes.data + offset, size}, whole.handle);
}

PyObject* shrink(PyObject* self, PyObject* argument) {
  std::size_t size = 0;
  if (read_size(argument, &size) == 0 || !check_region(self)) return nullptr;
  sakia_bytes& bytes = as<Region>(self).bytes;
  if (size > bytes.size) {
    return PyErr_Format(state.fatal, "shrink(%zu) would grow a buffer of %zu bytes", size,
                        bytes.size);
  }
  bytes.size = size;
  return none();
}

void destroy(PyObject* self) {
  const auto& region = as<Region>(self);
  if (region.kind != Region::Kind::object && region.handle != 0 && attempt_of(self) != nullptr) {
    call(self, &sakia_calls::discard, region.handle);
  }
  Py_DecRef(&region.owned.scope->owned.head);
  free_object(self);
}

/// Gives the handle to send it with. A buffer that a view could still write to goes as a copy.
std::uint64_t hand_over(Region& region) {
  if (region.kind == Region::Kind::object) return region.handle;
  region.kind = Region::Kind::sent;
  return region.views > 0 ? 0 : std::exchange(region.handle, 0);
}

}  // namespace region

namespace attempt {

PyObject* input_count(PyObject* self, PyObject* /*no arguments*/) {
  return check_current(self) ? PyLong_FromSize_t(attempt_of(self)->input_count) : nullptr;
}

PyObject* input(PyObject* self, PyObject* argument) {
  std::size_t index = 0;
  if (read_size(argument, &index) == 0 || !check_current(self) ||
      !check(index < attempt_of(self)->input_count, "it called input(), but was given no inputs")) {
    return nullptr;
  }
  return describe(self, attempt_of(self)->inputs[index]);
}

PyObject* create(PyObject* self, PyObject* argument) {
  std::size_t size = 0;
  sakia_object buffer{};
  if (read_size(argument, &size) == 0 || !check_current(self) ||
      !succeed(self, call(self, &sakia_calls::create, size, &buffer))) {
    return nullptr;
  }
  return make_region(self, Region::Kind::buffer, buffer.bytes, buffer.handle);
}

/// Fills in the payload's bytes, and gives `use` a turn while they are valid.
template <class Use>
PyObject* with_payload(PyObject* self, PyObject* payload, sakia_object& object, Use use) {
  Py_buffer buffer{};
  const std::unique_ptr<Py_buffer, decltype(&PyBuffer_Release)> hold{&buffer, PyBuffer_Release};
  if (Py_TYPE(payload) == state.region_type) {
    if (!check_current(self) || !check_region(payload)) return nullptr;
    object.bytes = as<Region>(payload).bytes;
    object.handle = region::hand_over(as<Region>(payload));
  } else {
    if (PyObject_GetBuffer(payload, &buffer, PyBUF_SIMPLE) != 0 || !check_current(self)) {
      return nullptr;
    }
    object.bytes = {static_cast<const char*>(buffer.buf), static_cast<std::size_t>(buffer.len)};
  }
  return succeed(self, use()) ? none() : nullptr;
}

PyObject* send(PyObject* self, PyObject* arguments) {
  PyObject* bucket = nullptr;
  PyObject* payload = nullptr;
  PyObject* time = nullptr;
  int persist = 0;
  long long delay = 0;
  sakia_object object{};
  sakia_bytes name{};
  if (!PyArg_ParseTuple(arguments, "OOO&O&OpL", &bucket, &payload, read_bytes, &object.key,
                        read_bytes, &object.group, &time, &persist, &delay) ||
      (bucket != Py_None && read_bytes(bucket, &name) == 0)) {
    return nullptr;
  }
  object.event_time = time == Py_None ? SAKIA_NO_EVENT_TIME : PyLong_AsLongLong(time);
  if (PyErr_Occurred() != nullptr) return nullptr;
  return with_payload(self, payload, object, [&] {
    return bucket == Py_None ? call(self, &sakia_calls::reply, &object)
                             : call(self, &sakia_calls::send_later, name, &object, persist, delay);
  });
}

PyObject* call_child(PyObject* self, PyObject* arguments) {
  sakia_child child{};
  PyObject* payload = nullptr;
  sakia_object input{.event_time = SAKIA_NO_EVENT_TIME};
  if (!PyArg_ParseTuple(arguments, "O&OO&O&O&O&O&", read_bytes, &child.entry, &payload, read_bytes,
                        &child.app, read_bytes, &child.reply_to, read_bytes, &input.key, read_bytes,
                        &input.group, read_bytes, &child.on_failure)) {
    return nullptr;
  }
  return with_payload(self, payload, input,
                      [&] { return call(self, &sakia_calls::call, &child, &input); });
}

PyObject* publish(PyObject* self, PyObject* payload) {
  sakia_object object{};
  return with_payload(self, payload, object,
                      [&] { return call(self, &sakia_calls::publish, &object); });
}

PyObject* collection_put(PyObject* self, PyObject* arguments) {
  sakia_bytes name{};
  sakia_bytes key{};
  PyObject* payload = nullptr;
  PyObject* given_ttl = nullptr;
  if (!PyArg_ParseTuple(arguments, "O&O&OO", read_bytes, &name, read_bytes, &key, &payload,
                        &given_ttl) ||
      !check_current(self)) {
    return nullptr;
  }
  const std::int64_t ttl = given_ttl == Py_None ? 0 : PyLong_AsLongLong(given_ttl);
  if (PyErr_Occurred() != nullptr) return nullptr;
  const auto put = [&](const sakia_object* value) {
    return given_ttl == Py_None
               ? call(self, &sakia_calls::collection_put, name, key, value)
               : call(self, &sakia_calls::collection_put_for, name, key, value, ttl);
  };
  if (payload == Py_None) return succeed(self, put(nullptr)) ? none() : nullptr;
  sakia_object object{};
  return with_payload(self, payload, object, [&] { return put(&object); });
}

PyObject* collection_scan(PyObject* self, PyObject* arguments) {
  sakia_bytes name{};
  sakia_bytes prefix{};
  PyObject* given_after = nullptr;
  std::optional<sakia_bytes> after;
  std::size_t limit = 0;
  std::vector<sakia_object> rows;
  if (!PyArg_ParseTuple(arguments, "O&O&OO&", read_bytes, &name, read_bytes, &prefix, &given_after,
                        read_size, &limit) ||
      (given_after != Py_None && read_bytes(given_after, &after.emplace()) == 0) ||
      !check_current(self) ||
      !succeed(self, detail::scan(*attempt_of(self), name, prefix, after, limit, rows))) {
    return nullptr;
  }
  return describe_all(self, rows);
}

PyObject* expect(PyObject* self, PyObject* arguments) {
  sakia_bytes bucket{};
  sakia_bytes group{};
  PyObject* what = nullptr;
  PyObject* only = nullptr;
  if (!PyArg_ParseTuple(arguments, "O&OO", read_bytes, &bucket, &what, &only) ||
      (only != Py_None && read_bytes(only, &group) == 0)) {
    return nullptr;
  }
  std::vector<sakia_bytes> keys(PyList_Check(what) ? PyList_Size(what) : 0);
  std::size_t count = keys.size();
  for (std::size_t i = 0; i < count; ++i) {
    if (read_bytes(PyList_GetItem(what, static_cast<Py_ssize_t>(i)), &keys[i]) == 0) return nullptr;
  }
  if ((!PyList_Check(what) && read_size(what, &count) == 0) || !check_current(self)) return nullptr;
  const sakia_status status =
      call(self, &sakia_calls::expect, bucket, count, keys.empty() ? nullptr : keys.data(),
           only == Py_None ? nullptr : &group);
  return succeed(self, status) ? none() : nullptr;
}

template <auto Find>
PyObject* look_up(PyObject* self, PyObject* arguments) {
  sakia_bytes bucket{};
  sakia_bytes key{};
  if (!PyArg_ParseTuple(arguments, "O&O&", read_bytes, &bucket, read_bytes, &key) ||
      !check_current(self)) {
    return nullptr;
  }
  sakia_object found{};
  const sakia_status status = call(self, Find, bucket, key, &found);
  if (!succeed(self, status)) return nullptr;
  return status == SAKIA_OK ? describe(self, found) : none();
}

PyObject* read_text(PyObject* self, PyObject* arguments) {
  PyObject* region = nullptr;
  sakia_object file{.event_time = SAKIA_NO_EVENT_TIME};
  if (!PyArg_ParseTuple(arguments, "O!O&", state.region_type, &region, read_bytes, &file.key) ||
      !check_current(self) || !check_region(region) ||
      !check(attempt_of(region) == attempt_of(self),
             "it called read_text() with an object of another call")) {
    return nullptr;
  }
  file.bytes = as<Region>(region).bytes;
  file.handle = as<Region>(region).handle;
  sakia_object list{};
  if (!succeed(self, call(self, &sakia_calls::read_text, &file, 0, &list))) return nullptr;
  const auto* texts = reinterpret_cast<const sakia_object*>(list.bytes.data);
  PyObject* found = describe_all(self, {texts, list.bytes.size / sizeof(sakia_object)});
  call(self, &sakia_calls::discard, list.handle);
  return found;
}

PyObject* param(PyObject* self, PyObject* argument) {
  sakia_bytes name{};
  sakia_bytes value{};
  if (read_bytes(argument, &name) == 0 || !check_current(self)) return nullptr;
  return call(self, &sakia_calls::param, name, &value) == SAKIA_OK ? to_text(value) : none();
}

template <sakia_text Which>
PyObject* text(PyObject* self, PyObject* /*no arguments*/) {
  return check_current(self) ? to_text(call(self, &sakia_calls::text, Which)) : nullptr;
}

PyObject* number(PyObject* self, PyObject* /*no arguments*/) {
  return check_current(self) ? PyLong_FromSize_t(attempt_of(self)->number) : nullptr;
}

PyObject* cancelled(PyObject* self, PyObject* /*no arguments*/) {
  const bool is_over = attempt_of(self) == nullptr;
  return PyBool_FromLong(is_over || call(self, &sakia_calls::cancelled) != 0 ? 1 : 0);
}

}  // namespace attempt

template <class T>
PyTypeObject* make_type(const char* name, void (*destroy)(PyObject*), PyType_Slot slot) {
  PyType_Slot slots[] = {{Py_tp_dealloc, reinterpret_cast<void*>(destroy)}, slot, {}};
  PyType_Spec spec{name, sizeof(T), 0, Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
  return reinterpret_cast<PyTypeObject*>(PyType_FromSpec(&spec));
}

}  // namespace

bool prepare_calls(PyObject* fatal) {
  static PyMethodDef region_methods[] = {{"view", region::view, METH_NOARGS},
                                         {"size", region::size, METH_NOARGS},
                                         {"slice", region::slice, METH_VARARGS},
                                         {"shrink", region::shrink, METH_O},
                                         {}};
  static PyMethodDef attempt_methods[] = {
      {"input_count", attempt::input_count, METH_NOARGS},
      {"input", attempt::input, METH_O},
      {"create", attempt::create, METH_O},
      {"send", attempt::send, METH_VARARGS},
      {"call", attempt::call_child, METH_VARARGS},
      {"publish", attempt::publish, METH_O},
      {"expect", attempt::expect, METH_VARARGS},
      {"get", attempt::look_up<&sakia_calls::get>, METH_VARARGS},
      {"load", attempt::look_up<&sakia_calls::load>, METH_VARARGS},
      {"collection_get", attempt::look_up<&sakia_calls::collection_get>, METH_VARARGS},
      {"collection_put", attempt::collection_put, METH_VARARGS},
      {"collection_scan", attempt::collection_scan, METH_VARARGS},
      {"read_text", attempt::read_text, METH_VARARGS},
      {"param", attempt::param, METH_O},
      {"request_id", attempt::text<SAKIA_REQUEST_ID>, METH_NOARGS},
      {"invocation_id", attempt::text<SAKIA_INVOCATION_ID>, METH_NOARGS},
      {"function_name", attempt::text<SAKIA_FUNCTION_NAME>, METH_NOARGS},
      {"number", attempt::number, METH_NOARGS},
      {"cancelled", attempt::cancelled, METH_NOARGS},
      {}};
  state.fatal = Py_NewRef(fatal);
  state.view_type = make_type<View>("sakia.View", view::destroy,
                                    {Py_bf_getbuffer, reinterpret_cast<void*>(view::get_buffer)});
  state.region_type =
      make_type<Region>("sakia.Region", region::destroy, {Py_tp_methods, region_methods});
  state.attempt_type =
      make_type<Scope>("sakia.Attempt", free_object, {Py_tp_methods, attempt_methods});
  return PyErr_Occurred() == nullptr;
}

Reference open_attempt(const sakia_attempt& attempt) {
  Reference made{PyType_GenericAlloc(state.attempt_type, 0)};
  if (!made) return made;
  auto& scope = as<Scope>(made.get());
  scope.owned.scope = &scope;
  scope.attempt = &attempt;
  return made;
}

void close_attempt(PyObject* opened) { as<Scope>(opened).attempt = nullptr; }

std::size_t live_views(PyObject* opened) { return as<Scope>(opened).views; }

}  // namespace sakia::impl::python
