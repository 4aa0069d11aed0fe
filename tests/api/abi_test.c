// libteems from plain C: a fleet of two in one process, and what a careless caller gets.
// Usage: abi_test [RUNTIME IMAGE], which name an SGX backend.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <teems.h>

#define CHECK(condition) check(condition, #condition, __LINE__)
#define OK(call) CHECK((call) == TEEMS_OK)
#define FAILS(call, status, words) CHECK((call) == (status) && strstr(teems_last_error(), words))

enum { kServers = 2, kBufferBytes = 1 << 20, kImageBytes = 1 << 26 };

static const teems_params kParams = {.size = sizeof(teems_params),
                                     .clients = 10,
                                     .servers = kServers,
                                     .threads = 2,
                                     .msg_size = 64,
                                     .token_out = 1,
                                     .token_in = 1,
                                     .id_out = 1,
                                     .id_in = 1,
                                     .token_cycle = 1,
                                     .backlog = 2,
                                     .post_out = 1,
                                     .post_in = 1,
                                     .post_keep = 3,
                                     .follows = 2};
static teems_backend backend = {.size = sizeof backend, .threads = 2};
static uint8_t buffer[kBufferBytes];

static void check(int holds, const char* condition, int line) {
  if (holds) return;
  fprintf(stderr, "line %d: %s (last error: %s)\n", line, condition, teems_last_error());
  abort();
}

static teems_progress progress_of(teems_enclave* enclave) {
  teems_progress progress = {.size = sizeof progress};
  OK(teems_enclave_progress(enclave, 0, &progress));
  return progress;
}

typedef struct {
  teems_enclave* enclaves[kServers];
  uint8_t* states[kServers];
  size_t state_bytes[kServers];
  uint8_t checkpoints[kServers][512];  // Of the client whose id is that server's number.
  size_t checkpoint_bytes[kServers];
} Fleet;

static void carry(const Fleet* fleet, uint32_t from, uint32_t to) {
  size_t written = 0;
  do {
    size_t consumed = 0;
    OK(teems_enclave_drain(fleet->enclaves[from], to, buffer, sizeof buffer, &written));
    OK(teems_enclave_feed(fleet->enclaves[to], from, buffer, written, &consumed));
    CHECK(consumed == written);
  } while (written != 0);
}

// Returns the next stage that is not a round.
static uint32_t advance(const Fleet* fleet) {
  for (;;) {
    for (uint32_t i = 0; i < kServers; i++) OK(teems_enclave_work(fleet->enclaves[i]));
    const uint32_t stage = progress_of(fleet->enclaves[0]).stage;
    CHECK(progress_of(fleet->enclaves[1]).stage == stage);
    if (stage < TEEMS_STAGE_FIRST_ROUND) return stage;
    carry(fleet, 0, 1);
    carry(fleet, 1, 0);
  }
}

static void start(Fleet* fleet) {
  uint8_t keys[kServers][TEEMS_KEY_BYTES];
  for (uint32_t i = 0; i < kServers; i++) {
    const teems_config config = {.size = sizeof config, .server = i, .params = &kParams};
    size_t written = 0;
    OK(teems_enclave_create(&backend, &fleet->enclaves[i]));
    OK(teems_enclave_open(fleet->enclaves[i], &config, fleet->states[i], fleet->state_bytes[i]));
    const uint8_t* const stored = fleet->checkpoints[i];
    FAILS(teems_enclave_restore_cells(fleet->enclaves[i], i, stored, 99), TEEMS_BAD_PARCELS, "");
    FAILS(teems_enclave_restore_cells(fleet->enclaves[i], 1 - i, NULL, 0), TEEMS_BAD_ARGUMENT, "");
    OK(teems_enclave_restore_cells(fleet->enclaves[i], i, stored, fleet->checkpoint_bytes[i]));
    OK(teems_enclave_report(fleet->enclaves[i], NULL, 0, buffer, TEEMS_REPORT_BYTES, &written));
    CHECK(backend.runtime ? written > TEEMS_KEY_BYTES : written == TEEMS_KEY_BYTES);
    memcpy(keys[i], buffer, TEEMS_KEY_BYTES);
  }
  for (uint32_t i = 0; i < kServers; i++) {
    OK(teems_enclave_pin(fleet->enclaves[i], (const uint8_t*)keys, sizeof keys));
    OK(teems_enclave_connect(fleet->enclaves[i], 1 - i));
  }
  CHECK(progress_of(fleet->enclaves[0]).awaited == 1);
  CHECK(progress_of(fleet->enclaves[0]).first_awaited == 1);
  carry(fleet, 1, 0);
  carry(fleet, 0, 1);
  CHECK(advance(fleet) == TEEMS_STAGE_INGEST);
}

static void stop(const Fleet* fleet) {
  for (uint32_t i = 0; i < kServers; i++) teems_enclave_destroy(fleet->enclaves[i]);
}

static void run_epoch(Fleet* fleet) {
  teems_plan plan = {.size = sizeof plan};
  OK(teems_make_plan(&kParams, &plan));
  for (uint32_t i = 0; i < kServers; i++) OK(teems_enclave_close_batch(fleet->enclaves[i]));
  CHECK(advance(fleet) == TEEMS_STAGE_STORING);
  for (uint32_t i = 0; i < kServers; i++) {
    uint32_t cursor = 0;
    size_t written = 1;
    free(fleet->states[i]);
    fleet->states[i] = malloc(plan.state_bytes);
    OK(teems_enclave_seal_state(fleet->enclaves[i], fleet->states[i], plan.state_bytes,
                                &fleet->state_bytes[i]));
    OK(teems_enclave_seal_parcels(fleet->enclaves[i], &cursor, buffer, sizeof buffer, &written));
    CHECK(written == 0 && cursor == plan.max_clients);  // No one has enrolled.
    cursor = 0;
    OK(teems_enclave_seal_posts(fleet->enclaves[i], &cursor, buffer, plan.posts_bytes, &written));
    CHECK(written == 0 && cursor == plan.max_clients);
    FAILS(teems_enclave_seal_cells(fleet->enclaves[i], i, buffer, sizeof buffer, &written),
          TEEMS_OUT_OF_ORDER, "present stage");
  }
  CHECK(advance(fleet) == TEEMS_STAGE_RELEASE);
  for (uint32_t i = 0; i < kServers; i++) {
    OK(teems_enclave_seal_cells(fleet->enclaves[i], i, fleet->checkpoints[i],
                                sizeof fleet->checkpoints[i], &fleet->checkpoint_bytes[i]));
    CHECK(fleet->checkpoint_bytes[i] == plan.cells_bytes);
  }
  CHECK(advance(fleet) == TEEMS_STAGE_INGEST);
}

static void a_fleet_goes_on_from_its_sealed_state(void) {
  Fleet fleet = {0};
  start(&fleet);
  run_epoch(&fleet);
  run_epoch(&fleet);
  stop(&fleet);
  start(&fleet);
  CHECK(progress_of(fleet.enclaves[1]).epoch == 3);
  double seconds = -1;
  OK(teems_enclave_hidden_cpu_seconds(fleet.enclaves[0], &seconds));
  CHECK(seconds >= 0);
  stop(&fleet);
  for (uint32_t i = 0; i < kServers; i++) free(fleet.states[i]);
}

static void each_slice_has_its_own_status(void) {
  Fleet fleet = {0};
  start(&fleet);
  teems_enclave* const enclave = fleet.enclaves[0];
  memset(buffer, 0xff, sizeof buffer);
  OK(teems_enclave_connect(enclave, kServers));
  OK(teems_enclave_connect(enclave, kServers + 1));
  teems_slice slices[] = {{.link = kServers, .bytes = 99},
                          {.link = kServers + 1, .bytes = 3, .moved = 7},
                          {.link = 1, .bytes = 99},
                          {.link = kServers + 1, .offset = 1, .bytes = sizeof buffer}};
  OK(teems_enclave_feed_many(enclave, slices, 4, buffer, sizeof buffer));
  CHECK(teems_loss_of(slices[0].status) == TEEMS_LOST_LINK);
  CHECK(slices[1].status == TEEMS_OK && slices[1].moved == 0);
  CHECK(slices[2].status == TEEMS_BAD_ARGUMENT && slices[3].status == TEEMS_BAD_ARGUMENT);
  OK(teems_enclave_drain_many(enclave, slices, 4, buffer, sizeof buffer));
  CHECK(slices[0].status == TEEMS_LINK_CLOSED && slices[1].status == TEEMS_OK);
  OK(teems_enclave_feed_many(enclave, NULL, 0, NULL, 0));
  FAILS(teems_enclave_drain_many(enclave, NULL, 1, buffer, 8), TEEMS_BAD_ARGUMENT, "slices must");
  CHECK(progress_of(enclave).stage == TEEMS_STAGE_INGEST);
  stop(&fleet);
}

static void a_status_says_what_is_lost(void) {
  Fleet fleet = {0};
  start(&fleet);
  teems_enclave* const enclave = fleet.enclaves[0];
  size_t count = 0;
  memset(buffer, 0xff, sizeof buffer);
  FAILS(teems_enclave_work(enclave), TEEMS_OUT_OF_ORDER, "present stage");
  FAILS(teems_enclave_fold(enclave, buffer, 9, buffer + 9, sizeof buffer - 9, &count),
        TEEMS_BAD_PARCELS, "parcels");
  CHECK(teems_loss_of(TEEMS_BAD_PARCELS) == TEEMS_LOST_NOTHING);

  OK(teems_enclave_connect(enclave, kServers));
  CHECK(teems_loss_of(teems_enclave_feed(enclave, kServers, buffer, 99, &count)) ==
        TEEMS_LOST_LINK);
  OK(teems_enclave_disconnect(enclave, kServers));

  OK(teems_enclave_close_batch(enclave));
  OK(teems_enclave_work(enclave));
  CHECK(teems_loss_of(teems_enclave_feed(enclave, 1, buffer, sizeof buffer, &count)) ==
        TEEMS_LOST_ENCLAVE);
  CHECK(progress_of(enclave).stage == TEEMS_STAGE_ABORTED);
  stop(&fleet);
}

static void the_plan_follows_the_parameters(void) {
  teems_params params = TEEMS_PARAMS(1001, 4);
  teems_plan plan = {.size = sizeof plan};
  uint64_t bytes = 0;
  FAILS(teems_mailbox_stream_bytes(&plan, 1, &bytes), TEEMS_BAD_SETTING, "not been made");
  OK(teems_make_plan(&params, &plan));
  // By the tables of docs/protocol.md.
  CHECK(plan.max_clients == 251 && plan.bundle_bytes == 8 + 24 + 32 + 2 * 256 + 16);
  OK(teems_mailbox_stream_bytes(&plan, 3, &bytes));
  CHECK(bytes == 8 + 16 + 3 * plan.mailbox_bytes);
  params.msg_size = 65;
  FAILS(teems_make_plan(&params, &plan), TEEMS_BAD_SETTING, "msg_size");
}

static void structs_of_a_newer_header_work_until_a_new_setting_is_used(void) {
  struct {
    teems_params known;
    uint32_t newer;
  } params = {TEEMS_PARAMS(8, 2), 0};
  struct {
    teems_plan known;
    uint64_t newer;
    uint64_t beyond;
  } plan = {{.size = sizeof(teems_plan) + sizeof(uint64_t)}, 7, 7};
  params.known.size = sizeof params;
  OK(teems_make_plan(&params.known, &plan.known));
  CHECK(plan.known.max_clients == 4 && plan.newer == 0 && plan.beyond == 7);
  params.newer = 1;
  FAILS(teems_make_plan(&params.known, &plan.known), TEEMS_BAD_SETTING, "newer libteems");
  params.known.size = 0;
  FAILS(teems_make_plan(&params.known, &plan.known), TEEMS_BAD_SETTING, "params->size is 0");
  plan.known.size = 0xdeadbeef;
  FAILS(teems_make_plan(&kParams, &plan.known), TEEMS_BAD_SETTING, "plan->size");
}

static void bad_arguments_get_a_status_and_a_reason(void) {
  teems_enclave* enclave = NULL;
  teems_backend asked = {.size = sizeof asked};
  FAILS(teems_enclave_create(&asked, &enclave), TEEMS_BAD_SETTING, "threads");
  asked = (teems_backend){sizeof asked, 1, NULL, buffer, 1};
  FAILS(teems_enclave_create(&asked, &enclave), TEEMS_BAD_SETTING, "runtime");
  asked.runtime = "/nonexistent/runtime.so";
  FAILS(teems_enclave_create(&asked, &enclave), TEEMS_BACKEND_FAILED, asked.runtime);
  FAILS(teems_enclave_work(enclave), TEEMS_BAD_ARGUMENT, "enclave must not be NULL");
  teems_enclave_destroy(enclave);

  OK(teems_enclave_create(&backend, &enclave));
  teems_config config = {.size = sizeof config, .simd = "mmx"};
  size_t count = 1;
  FAILS(teems_enclave_open(enclave, NULL, NULL, 0), TEEMS_BAD_ARGUMENT, "config");
  FAILS(teems_enclave_open(enclave, &config, NULL, 0), TEEMS_BAD_ARGUMENT, "params");
  config.params = &kParams;
  FAILS(teems_enclave_open(enclave, &config, NULL, 0), TEEMS_BAD_SETTING, "portable");
  config.simd = "portable";
  FAILS(teems_enclave_open(enclave, &config, buffer, 99), TEEMS_BAD_STATE, "sealed state");
  OK(teems_enclave_open(enclave, &config, NULL, 0));
  FAILS(teems_enclave_feed(enclave, 1, NULL, 8, &count), TEEMS_BAD_ARGUMENT, "in must");
  CHECK(count == 0);
  FAILS(teems_enclave_drain(enclave, 1, buffer, 8, NULL), TEEMS_BAD_ARGUMENT, "written");
  FAILS(teems_enclave_connect(enclave, UINT32_MAX), TEEMS_BAD_ARGUMENT, "out of range");
  teems_enclave_destroy(enclave);
}

int main(int count, char** arguments) {
  static uint8_t image[kImageBytes];
  if (count == 3) {
    FILE* file = fopen(arguments[2], "rb");
    CHECK(file != NULL);
    backend.runtime = arguments[1];
    backend.image = image;
    backend.image_bytes = fread(image, 1, sizeof image, file);
    fclose(file);
  }
  CHECK(teems_abi_version() == TEEMS_ABI_VERSION);
  the_plan_follows_the_parameters();
  structs_of_a_newer_header_work_until_a_new_setting_is_used();
  bad_arguments_get_a_status_and_a_reason();
  each_slice_has_its_own_status();
  a_status_says_what_is_lost();
  a_fleet_goes_on_from_its_sealed_state();
  puts("passed");
  return 0;
}
