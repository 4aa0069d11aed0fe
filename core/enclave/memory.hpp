// A server's tables and buffers, but for its channels', laid out once in one block. Zeros are a
// valid start.
#pragma once

#include <algorithm>

#include "enclave/keys.hpp"
#include "enclave/plan.hpp"
#include "oblivious/oblivious.hpp"

namespace teems {

// The structures from here to ParcelKeys are the sealed state: a change needs a new version of it.
struct RestartHistory {
  crypto::Digest manifest_hash;
  uint64_t epoch;  // The one that is open or running; when sealed, the one just completed.
  uint64_t incarnations;
  std::array<Incarnation, 1024> history;  // Oldest first.

  [[nodiscard]] const Incarnation& present() const { return history[incarnations - 1]; }
};

enum class Standing : uint16_t { free, provisional, enrolled, retired };

struct Account {
  Standing standing;
  uint16_t spare_bank;  // Its number + 1, if the id has moved to one; see board_layout.hpp.
  uint32_t evictions;   // Of this id. Each voids the invitation before.
  uint64_t saved_epoch;

  void reset(Standing to, uint64_t epoch = 0) { *this = {to, spare_bank, evictions, epoch}; }
};

// They are taken in order, and an id keeps one until it takes a later one.
inline size_t used_spare_banks(std::span<const Account> accounts) {
  size_t used = 0;
  for (const Account& account : accounts) used = std::max<size_t>(used, account.spare_bank);
  return used;
}

struct ServerKeys {
  crypto::Key static_secret;
  crypto::Key fleet_key;
};

// Where a client's chain of parcel keys stands. Step 0 is version 1: the key is its secret.
struct ParcelChain {
  uint64_t id;
  uint64_t first_epoch;  // Of the parcels at `step`.
  uint32_t step;
  uint32_t previous_step;
};

// The furthest that a client may have got, kept for when the restart history no longer has it.
using LastPositions = std::array<Position, 2>;

struct ParcelKeys {
  crypto::Block present;
  crypto::Block previous;
};

static_assert(sizeof(ParcelChain) == 24 && sizeof(LastPositions) == 48 && sizeof(ParcelKeys) == 32);
static_assert(sizeof(RestartHistory) == 24624 && sizeof(Account) == 16 &&
              sizeof(ServerKeys) == 64 && sizeof(Credential) == 24);

// A client's present session.
struct ClientSession {
  crypto::Block key;
  uint64_t included_epoch;
  uint32_t link;      // 0 for none: that number is a peer's.
  uint32_t instance;  // Which running copy of the client attached last.
};

// A handshake message or a reply that waits to be drained.
struct Outbox {
  std::array<uint8_t, 96> frame;
  size_t size;
};

enum class LinkState : uint32_t {
  closed,
  handshake,
  shaking,  // Only within an ECALL, while its handshake waits for a thread.
  request,
  refused,
  ready,
};

struct ClientLink {
  LinkState state;
  Channel channel;
  Outbox outbox;
  size_t first_local;
  size_t clients;
  size_t sessions_held;  // Falls as newer links take its clients.
  size_t credentials_sent;
  size_t follows_due;    // Entries of its clients' tables. Until they are in, no bundle is taken.
  uint64_t first_epoch;  // It takes part in this one, and then in every `pace`-th.
  uint32_t pace;
  bool owed_history;
  bool may_send_early;
  uint64_t cursor_epoch;  // The epoch that the next two count in.
  size_t next_bundle;
  size_t next_mailbox;

  [[nodiscard]] bool takes_part(uint64_t epoch) const { return (epoch - first_epoch) % pace == 0; }
};

struct PeerLink {
  LinkState state;
  crypto::Initiator initiator;
  Channel channel;
  Outbox outbox;
  size_t items_sent;  // In the present round, as is the next.
  size_t items_received;
};

struct Hello {
  crypto::Key fresh;
  IncarnationId state_incarnation;
  uint64_t state_epoch;
};

// One thread's room for one frame.
struct ThreadScratch {
  Bytes frame;
  std::span<uint32_t> included;
};

struct Memory {
  // The first `durable_bytes` of the block are sealed. Of those, the first `public_bytes`, the
  // chains and the positions hold no secret.
  RestartHistory* restarts;
  std::span<Account> accounts;
  size_t public_bytes;
  ServerKeys* keys;
  std::span<Credential> credentials;
  size_t version_1_bytes;                // What the channels keep lies just before this.
  std::span<ParcelChain> parcel_chains;  // These three are empty in a fleet that stores nothing.
  std::span<LastPositions> last_positions;
  std::span<ParcelKeys> parcel_keys;
  size_t durable_bytes;

  std::span<crypto::Key> manifest_keys;
  std::span<Hello> hellos;  // One for each server, then room for a label.
  Bytes commit_marks;
  std::span<PeerLink> peers;
  std::span<ClientLink> links;
  std::span<ClientSession> sessions;
  std::span<crypto::Key> member_keys;  // Public. Empty in a fleet that stores nothing.
  Bytes taken_marks;                   // For FreeIds.
  std::span<Notice> notices;
  std::array<ThreadScratch, 256> thread_scratch;

  Bytes scratch;
  Bytes backlog;
};

}  // namespace teems
