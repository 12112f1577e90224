// What the addon uses of Node-API 8 and of libuv 1. Both are stable ABIs, so with these lines one
// build serves every Node.js, and is made without any.
#pragma once

#include <cstddef>
#include <cstdint>

extern "C" {
#pragma GCC visibility push(default)

using napi_env = struct napi_env__*;
using napi_value = struct napi_value__*;
using napi_ref = struct napi_ref__*;
using napi_handle_scope = struct napi_handle_scope__*;
using napi_callback_info = struct napi_callback_info__*;
using napi_callback = napi_value (*)(napi_env, napi_callback_info);
using napi_finalize = void (*)(napi_env, void* data, void* hint);

enum napi_status : int { napi_ok = 0 };
enum napi_valuetype : int { napi_undefined = 0, napi_number = 3, napi_string = 4 };

napi_status napi_typeof(napi_env, napi_value, napi_valuetype*);
napi_status napi_get_global(napi_env, napi_value*);
napi_status napi_create_double(napi_env, double, napi_value*);
napi_status napi_create_bigint_int64(napi_env, std::int64_t, napi_value*);
napi_status napi_create_string_latin1(napi_env, const char*, std::size_t, napi_value*);
napi_status napi_create_string_utf8(napi_env, const char*, std::size_t, napi_value*);
napi_status napi_get_value_int64(napi_env, napi_value, std::int64_t*);
napi_status napi_get_value_bigint_int64(napi_env, napi_value, std::int64_t*, bool* lossless);
napi_status napi_get_value_string_utf8(napi_env, napi_value, char*, std::size_t, std::size_t*);
napi_status napi_get_buffer_info(napi_env, napi_value, void**, std::size_t*);
napi_status napi_get_element(napi_env, napi_value, std::uint32_t, napi_value*);
napi_status napi_get_array_length(napi_env, napi_value, std::uint32_t*);
napi_status napi_set_named_property(napi_env, napi_value, const char*, napi_value);

napi_status napi_create_arraybuffer(napi_env, std::size_t, void**, napi_value*);
napi_status napi_create_external_arraybuffer(napi_env, void*, std::size_t, napi_finalize,
                                             void* hint, napi_value*);
napi_status napi_detach_arraybuffer(napi_env, napi_value);

napi_status napi_create_function(napi_env, const char*, std::size_t, napi_callback, void* data,
                                 napi_value*);
napi_status napi_get_cb_info(napi_env, napi_callback_info, std::size_t* count, napi_value*,
                             napi_value* self, void** data);
napi_status napi_make_callback(napi_env, struct napi_async_context__*, napi_value self,
                               napi_value function, std::size_t, const napi_value*, napi_value*);
napi_status napi_new_instance(napi_env, napi_value, std::size_t, const napi_value*, napi_value*);
napi_status napi_throw(napi_env, napi_value);

napi_status napi_create_reference(napi_env, napi_value, std::uint32_t count, napi_ref*);
napi_status napi_get_reference_value(napi_env, napi_ref, napi_value*);
napi_status napi_open_handle_scope(napi_env, napi_handle_scope*);
napi_status napi_close_handle_scope(napi_env, napi_handle_scope);
napi_status napi_get_uv_event_loop(napi_env, struct uv_loop_s**);

/// Stands for a handle of any type. Its first member is a pointer for its user.
struct uv_handle_s;
enum uv_handle_type : int { UV_IDLE = 6, UV_POLL = 8 };
enum uv_poll_event : int { UV_READABLE = 1 };

std::size_t uv_handle_size(uv_handle_type);
void uv_ref(uv_handle_s*);
void uv_unref(uv_handle_s*);
int uv_idle_init(uv_loop_s*, uv_handle_s*);
int uv_idle_start(uv_handle_s*, void (*)(uv_handle_s*));
int uv_idle_stop(uv_handle_s*);
int uv_poll_init(uv_loop_s*, uv_handle_s*, int fd);
int uv_poll_start(uv_handle_s*, int events, void (*)(uv_handle_s*, int status, int events));
int uv_poll_stop(uv_handle_s*);

#pragma GCC visibility pop
}
