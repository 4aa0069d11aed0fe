// The C interface of libteems: the plan, and one server's enclave on any backend. The caller owns
// the sockets, the clock and the disk. docs/c-api.md shows the order of the calls.
//
// Every struct starts with its own `size`, which the caller sets to the struct's sizeof. Later
// versions only append fields, whose zero means what it meant without them. The library keeps no
// pointer that it is given, and a buffer of no bytes may be NULL.
#ifndef TEEMS_H
#define TEEMS_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define TEEMS_NOEXCEPT noexcept
extern "C" {
#else
#define TEEMS_NOEXCEPT
#endif

// For one caller at a time, on any thread. A call that overlaps another returns TEEMS_BUSY.
typedef struct teems_enclave teems_enclave;

#pragma GCC visibility push(default)

// Rises when something is added. Nothing is changed or removed under the name libteems.so.1.
#define TEEMS_ABI_VERSION 1
uint32_t teems_abi_version(void) TEEMS_NOEXCEPT;

typedef uint32_t teems_status;
enum {
  TEEMS_OK = 0,
  TEEMS_BUSY = 1,  // Another thread is inside this enclave.
  TEEMS_OUT_OF_ORDER = 2,
  TEEMS_BAD_ARGUMENT = 3,
  TEEMS_NO_MEMORY = 4,
  TEEMS_PLATFORM_FAILED = 5,
  TEEMS_BAD_STATE = 6,
  TEEMS_WRONG_MANIFEST = 7,
  TEEMS_BAD_PARCELS = 8,
  TEEMS_BAD_FRAME = 9,
  TEEMS_BAD_HANDSHAKE = 10,
  TEEMS_LINK_CLOSED = 11,
  TEEMS_BAD_PEER_FRAME = 12,
  TEEMS_STATES_DIFFER = 13,
  TEEMS_ABORTED = 14,
  TEEMS_BAD_ROUND = 15,  // The engine is faulty.
  // From the library, outside the enclave.
  TEEMS_BAD_SETTING = 256,     // A struct has a size or a field that cannot be used.
  TEEMS_BACKEND_FAILED = 257,  // The runtime could not load or enter the enclave.
  TEEMS_HOST_FAILED = 258,     // The system refused something, such as a thread.
};

// What a status puts an end to.
typedef uint32_t teems_loss;
enum {
  TEEMS_LOST_NOTHING = 0,
  TEEMS_LOST_LINK = 1,     // Disconnect it. The enclave goes on.
  TEEMS_LOST_ENCLAVE = 2,  // Destroy it, and start the fleet again.
};
teems_loss teems_loss_of(teems_status status) TEEMS_NOEXCEPT;

// One sentence on this thread's latest failure, valid until its next. Never NULL.
const char* teems_last_error(void) TEEMS_NOEXCEPT;

// What everyone knows about a fleet. docs/protocol.md gives the meanings and limits.
typedef struct teems_params {
  uint32_t size;
  uint32_t clients;
  uint32_t servers;
  uint32_t threads;
  uint32_t msg_size;
  uint32_t token_out;
  uint32_t token_in;
  uint32_t id_out;
  uint32_t id_in;
  uint32_t token_cycle;
  uint32_t engine;
  uint32_t backlog;
  uint32_t post_out;  // From here on, zeros switch a channel off.
  uint32_t post_in;
  uint32_t post_keep;
  uint32_t follows;
  uint32_t filter_depth;
  uint32_t tally_window;
  uint32_t tally_bound;
  uint32_t tally_rows;
  uint32_t tally_epsilon;       // In millionths.
  uint32_t tally_delta_digits;  // Delta is this, over 10 to the power of the next.
  uint32_t tally_delta_places;
  uint32_t tally_insecure_exact;
  uint32_t tally_keys;  // How many a poll lists.
  uint8_t tally_keys_digest[32];
} teems_params;

// An initialiser with the defaults.
#define TEEMS_PARAMS(clients, servers)                                                            \
  {                                                                                               \
    sizeof(teems_params), (clients), (servers), 1, 256, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, \
        0, 0, 0, 0, 0, 0, {                                                                       \
      0                                                                                           \
    }                                                                                             \
  }

// The sizes for one server. All servers of a fleet have the same.
typedef struct teems_plan {
  uint32_t size;
  uint32_t client_links;  // Links from `servers` to `servers + client_links - 1` are for clients.
  uint64_t max_clients;   // On the fullest home server.
  uint64_t memory_bytes;
  uint64_t max_frame_bytes;         // With its header. A buffer to drain into needs this much.
  uint64_t max_client_frame_bytes;  // The largest that a link with one client sends.
  uint64_t bundle_bytes;            // Sealed, as are the next four.
  uint64_t mailbox_bytes;
  uint64_t state_bytes;
  uint64_t parcel_bytes;  // A whole frame, as is the next.
  uint64_t folded_bytes;
  uint64_t frame_mailboxes;  // The most in one frame.
  uint64_t posts_bytes;      // One client's posts of one epoch, sealed for the log.
  uint64_t cells_bytes;      // One client's cells, sealed as a checkpoint.
  uint64_t banks;            // Of cells, on each server: one for each client, and some to spare.
  uint64_t release_bytes;    // Of the tally.
  uint64_t tally_threshold;  // The least noisy count that is released, or 0 for a poll.
} teems_plan;

teems_status teems_make_plan(const teems_params* params, teems_plan* plan) TEEMS_NOEXCEPT;
// All the mailbox frames of one epoch, on a link with this many clients.
teems_status teems_mailbox_stream_bytes(const teems_plan* plan, uint32_t clients,
                                        uint64_t* bytes) TEEMS_NOEXCEPT;

#define TEEMS_NAME_BYTES 32

// A way to move mail, or a kind of traffic. Its strings last as long as the process.
typedef struct teems_entry {
  uint32_t size;
  uint32_t number;  // An engine's is the value for teems_params.engine.
  const char* name;
  const char* summary;
  const char* sha256;  // Of the source of an engine from outside the library, or else empty.
  uint64_t oblivious;  // Zero if it hides nothing.
} teems_entry;

// Each of the four functions that end in _at returns TEEMS_BAD_ARGUMENT past the end of its list.
teems_status teems_engine_at(uint32_t index, teems_entry* engine) TEEMS_NOEXCEPT;
teems_status teems_channel_at(uint32_t index, teems_entry* channel) TEEMS_NOEXCEPT;
// Adds the engine of a library that `teems engine` compiled for this build to the native backend.
// This runs the library's code.
teems_status teems_engine_load(const char* path, teems_entry* engine) TEEMS_NOEXCEPT;

// A step of an epoch, or one of its rounds between the close and the release.
typedef struct teems_part {
  uint32_t size;
  uint32_t step;   // The step's index.
  uint32_t round;  // The round's number, which up to 255 is also the kind of its frames.
  char name[TEEMS_NAME_BYTES];
} teems_part;

// The last step is "precompute" if the engine works between epochs.
teems_status teems_step_at(const teems_params* params, uint32_t index,
                           teems_part* step) TEEMS_NOEXCEPT;
teems_status teems_round_at(const teems_params* params, uint32_t index,
                            teems_part* round) TEEMS_NOEXCEPT;

// What a round moves. An engine that hides nothing may move more, as its mail decides.
typedef struct teems_traffic {
  uint32_t size;
  uint32_t transfers;   // The ordered pairs of servers between which anything passes.
  uint64_t rows;        // The most that one server hands out, its own share included.
  uint64_t sent_bytes;  // The most that one server sends to the others, in whole frames.
} teems_traffic;

// For the round that teems_round_at has at this index.
teems_status teems_round_traffic(const teems_params* params, uint32_t index,
                                 teems_traffic* traffic) TEEMS_NOEXCEPT;

typedef struct teems_backend {
  uint32_t size;
  uint32_t threads;      // Those of the parameters. The library starts all but the caller's.
  const char* runtime;   // The path of an SGX runtime, or NULL for native, which protects nothing.
  const uint8_t* image;  // The signed enclave that the runtime loads.
  size_t image_bytes;
} teems_backend;

// Sets `*enclave` to NULL if it fails.
teems_status teems_enclave_create(const teems_backend* backend,
                                  teems_enclave** enclave) TEEMS_NOEXCEPT;
// Frees the enclave and its threads. Takes NULL too. It must not overlap a call on this enclave.
void teems_enclave_destroy(teems_enclave* enclave) TEEMS_NOEXCEPT;

#define TEEMS_KEY_BYTES 32

typedef struct teems_config {
  uint32_t size;
  uint32_t server;
  const teems_params* params;
  uint8_t door_key[TEEMS_KEY_BYTES];  // Invitations are derived from it.
  const char* simd;                   // "avx512", "avx2", "portable", or NULL for the best.
  const char* crypto;                 // "ipsec-mb", "openssl", or NULL for the best.
  uint64_t open_door;                 // Not zero if clients may enrol without an invitation.
} teems_config;

// `state` is what teems_enclave_seal_state wrote, or empty for a new server.
teems_status teems_enclave_open(teems_enclave* enclave, const teems_config* config,
                                const uint8_t* state, size_t state_bytes) TEEMS_NOEXCEPT;

#define TEEMS_REPORT_BYTES 1024  // Room for any key and report.

// Writes the static key, then the report that binds it for `target`. The native report is empty.
teems_status teems_enclave_report(teems_enclave* enclave, const uint8_t* target,
                                  size_t target_bytes, uint8_t* out, size_t out_bytes,
                                  size_t* written) TEEMS_NOEXCEPT;
// Takes all servers' static keys, joined in order.
teems_status teems_enclave_pin(teems_enclave* enclave, const uint8_t* keys,
                               size_t keys_bytes) TEEMS_NOEXCEPT;

// Starts a link afresh. Link i below `servers` leads to server i; the higher server dials.
teems_status teems_enclave_connect(teems_enclave* enclave, uint32_t link) TEEMS_NOEXCEPT;
teems_status teems_enclave_disconnect(teems_enclave* enclave, uint32_t link) TEEMS_NOEXCEPT;
// Takes whole frames. It leaves a partial one, and those that come too early: offer them again
// after the next teems_enclave_work.
teems_status teems_enclave_feed(teems_enclave* enclave, uint32_t link, const uint8_t* in,
                                size_t in_bytes, size_t* consumed) TEEMS_NOEXCEPT;
// Writes the whole frames that are due and fit. Call it until it writes nothing.
teems_status teems_enclave_drain(teems_enclave* enclave, uint32_t link, uint8_t* out,
                                 size_t out_bytes, size_t* written) TEEMS_NOEXCEPT;

// One client link's part in a call on many. As an array's element it has no `size`, and never
// grows.
typedef struct teems_slice {
  uint64_t offset;  // Where its input or its room lies in the call's buffer.
  uint64_t bytes;
  uint32_t link;
  teems_status status;  // The call fills in this and the next.
  uint64_t moved;       // The bytes consumed or written.
} teems_slice;

// Each does to the slices, in turn, what the call above does to one link, but in one ECALL and on
// all threads. They fail only if the enclave does: what fails for one link is in its slice.
teems_status teems_enclave_feed_many(teems_enclave* enclave, teems_slice* slices, size_t count,
                                     const uint8_t* in, size_t in_bytes) TEEMS_NOEXCEPT;
teems_status teems_enclave_drain_many(teems_enclave* enclave, teems_slice* slices, size_t count,
                                      uint8_t* out, size_t out_bytes) TEEMS_NOEXCEPT;

// What an enclave waits for.
enum {
  TEEMS_STAGE_UNOPENED = 0,
  TEEMS_STAGE_UNPINNED = 1,
  TEEMS_STAGE_LINKING = 2,
  TEEMS_STAGE_INGEST = 3,
  TEEMS_STAGE_CLOSED = 4,
  TEEMS_STAGE_STORING = 5,
  TEEMS_STAGE_RELEASE = 6,
  TEEMS_STAGE_ABORTED = 7,
  TEEMS_STAGE_FIRST_ROUND = 16,  // This and all above are rounds, which a host treats alike.
};

// Public values only.
typedef struct teems_progress {
  uint32_t size;
  uint32_t stage;
  uint64_t epoch;    // The one that is open or running; before the first, the last completed.
  uint32_t bundles;  // Included in this epoch so far.
  uint32_t enrolled;
  uint32_t awaited;  // Peers that have yet to finish their handshake, or their part of this round.
  uint32_t first_awaited;
  uint32_t unsent;        // Peers that there is more to drain for.
  uint32_t link_first;    // The first id on the link that was asked about, if that is a client's.
  uint32_t link_clients;  // 0 until they have joined.
  uint32_t round;         // Its number, or 0 outside one.
  uint32_t step;          // The index of the one that the last teems_enclave_work was in.
  uint32_t reserved;
} teems_progress;

teems_status teems_enclave_progress(teems_enclave* enclave, uint32_t link,
                                    teems_progress* progress) TEEMS_NOEXCEPT;
// Ends TEEMS_STAGE_INGEST.
teems_status teems_enclave_close_batch(teems_enclave* enclave) TEEMS_NOEXCEPT;
// Computes up to the next stage, once `awaited` and `unsent` are 0. It can take seconds.
teems_status teems_enclave_work(teems_enclave* enclave) TEEMS_NOEXCEPT;

// In TEEMS_STAGE_STORING.
teems_status teems_enclave_seal_state(teems_enclave* enclave, uint8_t* out, size_t out_bytes,
                                      size_t* written) TEEMS_NOEXCEPT;
// In TEEMS_STAGE_STORING, writes the enrolled clients' parcel frames while they fit, and moves the
// cursor, which starts at 0. Call it until it writes nothing.
teems_status teems_enclave_seal_parcels(teems_enclave* enclave, uint32_t* cursor, uint8_t* out,
                                        size_t out_bytes, size_t* written) TEEMS_NOEXCEPT;
// In TEEMS_STAGE_INGEST, folds one client's consecutive parcel frames; the first may be folded.
teems_status teems_enclave_fold(teems_enclave* enclave, const uint8_t* parcels,
                                size_t parcels_bytes, uint8_t* out, size_t out_bytes,
                                size_t* written) TEEMS_NOEXCEPT;
// In TEEMS_STAGE_STORING on a fleet with no token or ID slots, writes TEEMS_LATER_EPOCH_BYTES that
// open as this epoch's state when appended to the last one that was sealed; or nothing if the state
// has changed since.
#define TEEMS_LATER_EPOCH_BYTES 40
teems_status teems_enclave_seal_later_epoch(teems_enclave* enclave, uint8_t* out, size_t out_bytes,
                                            size_t* written) TEEMS_NOEXCEPT;

// These two are for TEEMS_STAGE_INGEST on a fleet that stores, and for one of this server's ids.
// The first gives the id's count of evictions, and the TEEMS_KEY_BYTES that its client gave when it
// last attached to this enclave, or zeros.
teems_status teems_enclave_member(teems_enclave* enclave, uint32_t client, uint32_t* evictions,
                                  uint8_t* key) TEEMS_NOEXCEPT;
// Shuts the client out and sets that count, unless it is as high already.
teems_status teems_enclave_evict(teems_enclave* enclave, uint32_t client,
                                 uint32_t evictions) TEEMS_NOEXCEPT;

// A board that stores needs these three as well; docs/board.md has the order. As
// teems_enclave_seal_parcels, writes the posts of each client that took part.
teems_status teems_enclave_seal_posts(teems_enclave* enclave, uint32_t* cursor, uint8_t* out,
                                      size_t out_bytes, size_t* written) TEEMS_NOEXCEPT;
// In TEEMS_STAGE_RELEASE or TEEMS_STAGE_INGEST, writes a checkpoint of one of this server's
// clients.
teems_status teems_enclave_seal_cells(teems_enclave* enclave, uint32_t client, uint8_t* out,
                                      size_t out_bytes, size_t* written) TEEMS_NOEXCEPT;
// Before teems_enclave_pin, takes a client's checkpoint, if it has one, and then its later posts.
// TEEMS_BAD_PARCELS says that a piece is damaged or out of place, and TEEMS_BAD_STATE that all are
// sound but do not end where the sealed state does.
teems_status teems_enclave_restore_cells(teems_enclave* enclave, uint32_t client,
                                         const uint8_t* stored, size_t stored_bytes) TEEMS_NOEXCEPT;

// Writes the tally's last release, the same at every call. Only server 0 has any, from the
// TEEMS_STAGE_RELEASE of a window's last epoch on.
teems_status teems_enclave_tally(teems_enclave* enclave, uint8_t* out, size_t out_bytes,
                                 size_t* written) TEEMS_NOEXCEPT;

// So far, the CPU time of parallel work that would be off the critical path with a core for each
// thread. It must not overlap another call on this enclave.
teems_status teems_enclave_hidden_cpu_seconds(const teems_enclave* enclave,
                                              double* seconds) TEEMS_NOEXCEPT;

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif  // TEEMS_H
