// The derivations of docs/protocol.md that both ends of a link make.
#pragma once

#include "crypto/noise.hpp"
#include "enclave/plan.hpp"
#include "enclave/wire.hpp"

namespace teems {

enum class Purpose : uint32_t { bundle, mailbox, parcel };

struct SessionKey {
  crypto::Block key;
  crypto::Block proof;
};

// `keys` holds those of all servers.
crypto::Digest manifest_hash(crypto::Suite& suite, const Params& params, ConstBytes keys);
crypto::Block invitation_for(crypto::Suite& suite, const crypto::Key& door_key, uint32_t first,
                             uint32_t count, uint32_t evictions = 0);
SessionKey session_key(crypto::Suite& suite, const crypto::Block& secret,
                       const crypto::Digest& handshake_hash);
// Version 2's key. Only the two ends ever saw the seed, and neither keeps it.
crypto::Block seeded_session_key(crypto::Suite& suite, const crypto::Block& secret,
                                 const crypto::Block& seed);
crypto::Block parcel_key(crypto::Suite& suite, const crypto::Block& chain_key,
                         const ParcelHeader& header);
// For the hash that picks the server which judges an address, afresh in each epoch.
crypto::Key admission_key(crypto::Suite& suite, const crypto::Key& fleet_key,
                          const IncarnationId& incarnation, uint64_t epoch);
crypto::Block next_chain_key(crypto::Suite& suite, const crypto::Block& chain_key);
crypto::Key later_epoch_key(crypto::Suite& suite, const crypto::Key& static_secret,
                            const crypto::Digest& state);

// Hw and Hr of docs/board.md.
crypto::Block writing_half(crypto::Suite& suite, const crypto::Block& secret);
crypto::Block reading_half(crypto::Suite& suite, const crypto::Block& secret);
// Only part of a label is sorted. The salt keeps clients from searching for one that collides.
crypto::Block label_salt(crypto::Suite& suite, const crypto::Key& fleet_key);
crypto::Digest salted_label(crypto::Suite& suite, const crypto::Block& salt,
                            const crypto::Block& writing, const crypto::Block& reading);
crypto::Key stored_posts_key(crypto::Suite& suite, const crypto::Key& fleet_key, ConstBytes header);

inline void xor_into(crypto::Block& sum, const crypto::Block& term) {
  for (size_t i = 0; i < sum.size(); i++) sum[i] ^= term[i];
}

template <class Label>
crypto::Nonce nonce_of(Label label, uint64_t number) {
  static_assert(sizeof label == 4);
  crypto::Nonce nonce;
  store(nonce.data(), label);
  store(nonce.data() + sizeof label, number);
  return nonce;
}

// A finished Noise handshake and its counters.
struct Channel {
  crypto::Session session;
  uint64_t sent;
  uint64_t received;

  static constexpr size_t kOverhead = sizeof(FrameHeader) + crypto::kTagBytes;

  // Replaces both keys with their hashes, so that the new ones open nothing sent so far.
  void ratchet(crypto::Suite& suite);
  // Writes kOverhead more bytes than `plain` has.
  void seal_control(crypto::Suite& suite, ConstBytes plain, uint8_t* frame);
  // `sealed` is a frame without its header.
  [[nodiscard]] bool open_control(crypto::Suite& suite, ConstBytes sealed, uint8_t* plain);
};

}  // namespace teems
