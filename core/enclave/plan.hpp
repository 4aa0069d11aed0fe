// The public parameters, and every size that follows from them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace teems {

struct Params {
  uint32_t version = 1;
  uint32_t clients = 0;
  uint32_t servers = 0;
  uint32_t threads = 1;
  uint32_t msg_size = 256;
  uint32_t token_out = 1;
  uint32_t token_in = 1;
  uint32_t id_out = 1;
  uint32_t id_in = 1;
  uint32_t token_cycle = 1;
  uint32_t engine = 0;  // Its number in the registry.
  uint32_t backlog = 0;
  // Zeros at the end of these are not encoded, so a fleet without them keeps its hash.
  uint32_t post_out = 0;
  uint32_t post_in = 0;
  uint32_t post_keep = 0;
  uint32_t follows = 0;
  uint32_t filter_depth = 0;
  uint32_t tally_window = 0;
  uint32_t tally_bound = 0;
  uint32_t tally_rows = 0;
  uint32_t tally_epsilon = 0;       // In millionths.
  uint32_t tally_delta_digits = 0;  // δ is this, over 10 to the power of the next.
  uint32_t tally_delta_places = 0;
  uint32_t tally_insecure_exact = 0;
  uint32_t tally_keys = 0;                      // How many a poll lists.
  std::array<uint32_t, 8> tally_keys_digest{};  // Only so that the manifest's hash covers them.
};

inline constexpr size_t kFirstParamsBytes = 48;
size_t encoded_bytes(const Params& params);
// With no token or ID slots but another channel, nothing is due to a client in a given epoch. So
// it chooses its pace, and gets no parcels.
bool is_paced(const Params& params);

inline constexpr size_t kMaxServers = 256;
inline constexpr size_t kMaxSlots = 64;
inline constexpr size_t kMaxRows = (size_t{1} << 31U) - 1;  // The routines number rows in 32 bits.

// Sizes or offsets in a plain bundle, mailbox and folded parcel.
struct FieldBytes {
  size_t bundle;
  size_t mailbox;
  size_t folded;

  void operator+=(const FieldBytes& more) {
    *this = {bundle + more.bundle, mailbox + more.mailbox, folded + more.folded};
  }
};

// The same for every server of a fleet: those with a client fewer pad.
struct Plan {
  Params params;
  size_t max_clients;
  size_t client_links;
  size_t out_slots;  // For each client, as is the next.
  size_t in_slots;
  size_t client_grants;

  size_t sent_rows;  // The messages that one server's clients send in an epoch.
  size_t home_rows;  // The slots that they have.
  unsigned slot_bits;

  size_t bundle_bytes;  // With the GCM tag, as is the next.
  size_t mailbox_bytes;
  size_t frame_bundles;
  size_t frame_mailboxes;
  size_t parcel_bytes;  // Whole frames, from here on.
  size_t folded_bytes;
  size_t max_frame_bytes;
  size_t max_client_frame_bytes;
  size_t follow_bytes;  // Of one entry in the table that a client sends when it attaches.

  size_t state_bytes;
  size_t durable_bytes;  // The start of the arena, which is sealed.
  size_t arena_bytes;
  size_t memory_bytes;  // The arena and what the ciphers and the schedule keep beside it.
};

// Null if the parameters are within their limits.
const char* fault_of(const Params& params);
Plan make_plan(const Params& params);

inline size_t clients_on(const Params& params, size_t server) {
  return (params.clients + params.servers - 1 - server) / params.servers;
}

// All the mailbox frames of one epoch on a link with this many clients.
size_t mailbox_stream_bytes(const Plan& plan, size_t clients);

constexpr size_t divide_up(size_t value, size_t unit) { return (value + unit - 1) / unit; }
constexpr size_t round_up(size_t value, size_t unit) { return divide_up(value, unit) * unit; }

}  // namespace teems
