// Noise_NK and Noise_KK over 25519, AESGCM and SHA256. Both take two messages with empty payloads.
#pragma once

#include <optional>

#include "crypto/crypto.hpp"
#include "oblivious/oblivious.hpp"

namespace teems::crypto {

using HandshakeMessage = std::array<uint8_t, 48>;

struct Identity {
  Key secret;
  Key public_key;
};

struct Session {
  Key send_key;
  Key receive_key;
  Digest handshake_hash;
};

// The nonce of a session's n-th transport message in one direction.
Nonce transport_nonce(uint64_t counter);

// Plain data, so that it can wait in a table for the reply.
class Initiator {
 public:
  // KK with an identity, NK with null. Empty if the responder's key is of small order.
  std::optional<HandshakeMessage> start(Suite& suite, oblivious::Random& random,
                                        const Digest& prologue, const Identity* self,
                                        const Key& responder);
  // `self` as in start. A reply that fails leaves this ready for the true one.
  std::optional<Session> finish(Suite& suite, const Identity* self,
                                const HandshakeMessage& reply) const;

 private:
  Key chaining_key_;
  Digest hash_;
  Key ephemeral_;
};

// KK with the initiator's key, NK with null.
std::optional<Session> respond(Suite& suite, oblivious::Random& random, const Digest& prologue,
                               const Identity& self, const Key* initiator,
                               const HandshakeMessage& first, HandshakeMessage& reply);

}  // namespace teems::crypto
