// libteems for the Erlang VM. teems.erl documents the functions.
#include <erl_nif.h>
#include <string.h>
#include <teems.h>

typedef struct {
  ErlNifMutex* lock;  // Any process may hold the resource, and the enclave takes one at a time.
  teems_enclave* enclave;
  teems_plan plan;
} Handle;

typedef ERL_NIF_TERM Term;

static ErlNifResourceType* handle_type;

static Term binary_of(ErlNifEnv* env, const void* bytes, size_t size) {
  Term term = 0;
  memcpy(enif_make_new_binary(env, size, &term), bytes, size);
  return term;
}

// On the thread of the failure, which alone knows its reason.
static Term error_of(ErlNifEnv* env, teems_status status) {
  const teems_loss loss = teems_loss_of(status);
  const char* lost = loss == TEEMS_LOST_ENCLAVE ? "enclave"
                     : loss == TEEMS_LOST_LINK  ? "link"
                                                : "nothing";
  const char* why = teems_last_error();
  return enif_make_tuple3(env, enif_make_atom(env, "error"), enif_make_atom(env, lost),
                          binary_of(env, why, strlen(why)));
}

static Term done(ErlNifEnv* env, teems_status status) {
  return status == TEEMS_OK ? enif_make_atom(env, "ok") : error_of(env, status);
}

static Term result(ErlNifEnv* env, teems_status status, Term value) {
  if (status != TEEMS_OK) return error_of(env, status);
  return enif_make_tuple2(env, enif_make_atom(env, "ok"), value);
}

static void put(ErlNifEnv* env, Term* map, const char* name, Term value) {
  enif_make_map_put(env, *map, enif_make_atom(env, name), value, map);
}

// Both leave `out` alone if the map lacks the name, and fail if it has the wrong kind of value.
static int get_number(ErlNifEnv* env, Term map, const char* name, uint32_t* out) {
  Term value = 0;
  return !enif_get_map_value(env, map, enif_make_atom(env, name), &value) ||
         enif_get_uint(env, value, out);
}

static int get_binary(ErlNifEnv* env, Term map, const char* name, ErlNifBinary* out) {
  Term value = 0;
  return !enif_get_map_value(env, map, enif_make_atom(env, name), &value) ||
         enif_inspect_binary(env, value, out);
}

static Term open_nif(ErlNifEnv* env, int count, const Term* arguments) {
  (void)count;
  const Term map = arguments[0];
  teems_params params = TEEMS_PARAMS(0, 0);
  teems_config config = {.size = sizeof config, .params = &params};
  ErlNifBinary door_key = {0};
  ErlNifBinary runtime = {0};
  ErlNifBinary image = {0};
  char path[4096] = {0};
  if (!get_number(env, map, "clients", &params.clients) ||
      !get_number(env, map, "servers", &params.servers) ||
      !get_number(env, map, "threads", &params.threads) ||
      !get_number(env, map, "msg_size", &params.msg_size) ||
      !get_number(env, map, "server", &config.server) ||
      !get_binary(env, map, "door_key", &door_key) || door_key.size != TEEMS_KEY_BYTES ||
      !get_binary(env, map, "runtime", &runtime) || runtime.size >= sizeof path ||
      !get_binary(env, map, "image", &image)) {
    return enif_make_badarg(env);
  }
  memcpy(config.door_key, door_key.data, TEEMS_KEY_BYTES);
  if (runtime.size != 0) memcpy(path, runtime.data, runtime.size);
  const teems_backend backend = {sizeof backend, params.threads, runtime.size != 0 ? path : NULL,
                                 image.data, image.size};

  Handle* handle = enif_alloc_resource(handle_type, sizeof *handle);
  *handle = (Handle){.lock = enif_mutex_create("teems"), .plan.size = sizeof handle->plan};
  const Term resource = enif_make_resource(env, handle);
  enif_release_resource(handle);
  teems_status status = teems_make_plan(&params, &handle->plan);
  if (status == TEEMS_OK) status = teems_enclave_create(&backend, &handle->enclave);
  if (status == TEEMS_OK) status = teems_enclave_open(handle->enclave, &config, NULL, 0);
  return result(env, status, resource);
}

// One call on a handle, with the link and the bytes that its function takes, if any.
typedef struct {
  ErlNifEnv* env;
  Handle* handle;
  teems_enclave* enclave;
  uint32_t link;
  ErlNifBinary bytes;
} Call;

static Term enter(ErlNifEnv* env, int count, const Term* arguments, Term (*body)(const Call*)) {
  Call call = {.env = env};
  if (!enif_get_resource(env, arguments[0], handle_type, (void**)&call.handle)) {
    return enif_make_badarg(env);
  }
  for (int i = 1; i < count; i++) {
    if (!enif_get_uint(env, arguments[i], &call.link) &&
        !enif_inspect_binary(env, arguments[i], &call.bytes)) {
      return enif_make_badarg(env);
    }
  }
  enif_mutex_lock(call.handle->lock);
  call.enclave = call.handle->enclave;
  const Term answer = body(&call);
  enif_mutex_unlock(call.handle->lock);
  return answer;
}

// Defines name_nif, which runs the body that follows with the handle locked.
#define METHOD(name)                                                         \
  static Term name##_body(const Call* call);                                 \
  static Term name##_nif(ErlNifEnv* env, int count, const Term* arguments) { \
    return enter(env, count, arguments, name##_body);                        \
  }                                                                          \
  static Term name##_body(const Call* call)

METHOD(plan) {
  const teems_plan* plan = &call->handle->plan;
  ErlNifEnv* env = call->env;
  Term map = enif_make_new_map(env);
  put(env, &map, "client_links", enif_make_uint(env, plan->client_links));
  put(env, &map, "max_frame_bytes", enif_make_uint64(env, plan->max_frame_bytes));
  return map;
}

METHOD(key) {
  uint8_t out[TEEMS_REPORT_BYTES] = {0};
  size_t written = 0;
  const teems_status status =
      teems_enclave_report(call->enclave, NULL, 0, out, sizeof out, &written);
  return result(call->env, status, binary_of(call->env, out, TEEMS_KEY_BYTES));
}

METHOD(pin) {
  return done(call->env, teems_enclave_pin(call->enclave, call->bytes.data, call->bytes.size));
}

METHOD(connect) { return done(call->env, teems_enclave_connect(call->enclave, call->link)); }
METHOD(disconnect) { return done(call->env, teems_enclave_disconnect(call->enclave, call->link)); }
METHOD(close_batch) { return done(call->env, teems_enclave_close_batch(call->enclave)); }
METHOD(work) { return done(call->env, teems_enclave_work(call->enclave)); }

METHOD(feed) {
  size_t consumed = 0;
  const teems_status status =
      teems_enclave_feed(call->enclave, call->link, call->bytes.data, call->bytes.size, &consumed);
  return result(call->env, status, enif_make_uint64(call->env, consumed));
}

METHOD(drain) {
  ErlNifBinary out = {0};
  if (!enif_alloc_binary(call->handle->plan.max_frame_bytes, &out)) {
    return enif_raise_exception(call->env, enif_make_atom(call->env, "enomem"));
  }
  size_t written = 0;
  const teems_status status =
      teems_enclave_drain(call->enclave, call->link, out.data, out.size, &written);
  const Term frames = binary_of(call->env, out.data, written);
  enif_release_binary(&out);
  return result(call->env, status, frames);
}

METHOD(progress) {
  static const char* const stages[] = {"unopened", "unpinned", "linking", "ingest",
                                       "closed",   "storing",  "release", "aborted"};
  teems_progress now = {.size = sizeof now};
  const teems_status status = teems_enclave_progress(call->enclave, call->link, &now);
  ErlNifEnv* env = call->env;
  Term map = enif_make_new_map(env);
  put(env, &map, "stage",
      enif_make_atom(env, now.stage > TEEMS_STAGE_ABORTED ? "round" : stages[now.stage]));
  put(env, &map, "epoch", enif_make_uint64(env, now.epoch));
  put(env, &map, "bundles", enif_make_uint(env, now.bundles));
  put(env, &map, "awaited", enif_make_uint(env, now.awaited));
  put(env, &map, "unsent", enif_make_uint(env, now.unsent));
  put(env, &map, "link_clients", enif_make_uint(env, now.link_clients));
  return result(env, status, map);
}

METHOD(close) {
  teems_enclave_destroy(call->enclave);
  call->handle->enclave = NULL;
  return done(call->env, TEEMS_OK);
}

static void free_handle(ErlNifEnv* env, void* object) {
  (void)env;
  const Handle* handle = object;
  teems_enclave_destroy(handle->enclave);
  enif_mutex_destroy(handle->lock);
}

static int load(ErlNifEnv* env, void** data, Term info) {
  (void)data, (void)info;
  handle_type = enif_open_resource_type(env, NULL, "enclave", free_handle, ERL_NIF_RT_CREATE, NULL);
  return handle_type == NULL || teems_abi_version() < TEEMS_ABI_VERSION;
}

// All are dirty: `work` can take seconds, and any other may wait for the lock that it holds.
#define DIRTY(name, arity) \
  { #name, arity, name##_nif, ERL_NIF_DIRTY_JOB_CPU_BOUND }

static ErlNifFunc functions[] = {DIRTY(open, 1), DIRTY(plan, 1),        DIRTY(key, 1),
                                 DIRTY(pin, 2),  DIRTY(connect, 2),     DIRTY(disconnect, 2),
                                 DIRTY(feed, 3), DIRTY(drain, 2),       DIRTY(progress, 2),
                                 DIRTY(work, 1), DIRTY(close_batch, 1), DIRTY(close, 1)};

ERL_NIF_INIT(teems, functions, load, NULL, NULL, NULL)
