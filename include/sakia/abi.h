/* The C interface between an executor and a library of functions. <sakia/function.hpp> wraps it.
 * No C++ type, exception or allocation crosses it, so the two sides may come from different
 * compilers. Within a version, structs only grow at their end, and `sakia_object` not at all. */
#pragma once

/* NOLINTBEGIN(modernize-*,readability-identifier-naming): this is C */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SAKIA_ABI_VERSION 1
#define SAKIA_NO_EVENT_TIME INT64_MIN
/* An empty object with this key only moves the watermarks of its bucket, to its event time. */
#define SAKIA_ADVANCE_KEY ":sakia:advance"

typedef struct sakia_bytes {
  const char* data;
  size_t size;
} sakia_bytes;

typedef struct sakia_object {
  sakia_bytes key;
  sakia_bytes group;
  sakia_bytes bytes;
  int64_t event_time; /* nanoseconds since the Unix epoch, or SAKIA_NO_EVENT_TIME */
  uint64_t handle;    /* names the bytes' owner to the executor; 0 if it has none */
} sakia_object;

typedef enum sakia_status {
  SAKIA_OK = 0,
  SAKIA_ABSENT = 1, /* a look-up found nothing */
  SAKIA_FAILED = 2, /* the attempt failed */
  SAKIA_FATAL = 3   /* the invocation failed, with no retry */
} sakia_status;

typedef enum sakia_text {
  SAKIA_REQUEST_ID = 0,
  SAKIA_INVOCATION_ID = 1,
  SAKIA_FUNCTION_NAME = 2,
  SAKIA_LAST_ERROR = 3, /* why a call returned SAKIA_FATAL */
  SAKIA_CONSTANTS = 4   /* the bytes that the function's workflow gave it */
} sakia_text;

/* A child request. All but `entry` may be empty. */
typedef struct sakia_child {
  sakia_bytes entry;
  sakia_bytes app;
  sakia_bytes reply_to;
  sakia_bytes on_failure;
} sakia_child;

/* The running attempt. After a call has returned SAKIA_FATAL, it can no longer commit. */
typedef struct sakia_host sakia_host;

typedef struct sakia_calls {
  size_t size; /* of this struct in the executor */
  /* Fills in `bytes`, which are writable until sent or discarded, and `handle`. */
  sakia_status (*create)(sakia_host*, size_t size, sakia_object* buffer);
  void (*discard)(sakia_host*, uint64_t handle);
  /* Bytes with no handle are copied. */
  sakia_status (*send)(sakia_host*, sakia_bytes bucket, const sakia_object*, int persist);
  sakia_status (*reply)(sakia_host*, const sakia_object*);
  /* `keys` is null or has `count` elements; `group` is null for any group. */
  sakia_status (*expect)(sakia_host*, sakia_bytes bucket, size_t count, const sakia_bytes* keys,
                         const sakia_bytes* group);
  sakia_status (*get)(sakia_host*, sakia_bytes bucket, sakia_bytes key, sakia_object* found);
  sakia_status (*load)(sakia_host*, sakia_bytes bucket, sakia_bytes key, sakia_object* found);
  sakia_status (*param)(sakia_host*, sakia_bytes name, sakia_bytes* found);
  sakia_bytes (*text)(sakia_host*, sakia_text which);
  int (*cancelled)(sakia_host*);
  /* Gives the cause, before an entry point returns anything but SAKIA_OK. */
  void (*explain)(sakia_host*, sakia_bytes cause);
  /* As `send`; the object reaches the bucket `delay` nanoseconds after the commit. */
  sakia_status (*send_later)(sakia_host*, sakia_bytes bucket, const sakia_object*, int persist,
                             int64_t delay);
  /* The bytes of `found` have no handle. With a null `value`, `put` erases the key. */
  sakia_status (*collection_get)(sakia_host*, sakia_bytes collection, sakia_bytes key,
                                 sakia_object* found);
  sakia_status (*collection_put)(sakia_host*, sakia_bytes collection, sakia_bytes key,
                                 const sakia_object* value);
  /* Fills in a buffer, which the caller discards, with a `sakia_object` for each text in `file`.
   * With `passes_binary`, a file that holds no text is given as it is, and is not refused. */
  sakia_status (*read_text)(sakia_host*, const sakia_object* file, int passes_binary,
                            sakia_object* list);
  /* The key and the group of `input` are also those of the child's result. */
  sakia_status (*call)(sakia_host*, const sakia_child*, const sakia_object* input);
  /* Only the bytes count, and they leave at once. */
  sakia_status (*publish)(sakia_host*, const sakia_object*);
  /* Fills in up to `*count` rows whose keys start with `prefix`, in order, and sets `*count`.
   * Unless `after` is null, it begins after that key. The rows' bytes have no handle. */
  sakia_status (*collection_scan)(sakia_host*, sakia_bytes collection, sakia_bytes prefix,
                                  const sakia_bytes* after, sakia_object* rows, size_t* count);
  /* As `collection_put`; the row expires `ttl` nanoseconds after the commit. */
  sakia_status (*collection_put_for)(sakia_host*, sakia_bytes collection, sakia_bytes key,
                                     const sakia_object* value, int64_t ttl);
} sakia_calls;

typedef struct sakia_attempt {
  const sakia_calls* calls;
  sakia_host* host;
  const sakia_object* inputs;
  size_t input_count;
  uint32_t number;
} sakia_attempt;

/* The name of an entry that is no function. It may only call `explain`, with the manifest of the
 * library's workflow. */
#define SAKIA_WORKFLOW_ENTRY ":workflow"

/* A function, or with a null name an initialiser, which may only call `explain`. */
typedef struct sakia_entry {
  const char* name;
  sakia_status (*run)(const sakia_attempt*);
  const struct sakia_entry* next;
} sakia_entry;

/* A library exports `const sakia_module* sakia_get_module(void)`. */
typedef struct sakia_module {
  uint32_t abi_version;
  uint32_t calls_size; /* of `sakia_calls` in the library */
  const sakia_entry* entries;
} sakia_module;

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,readability-identifier-naming) */
