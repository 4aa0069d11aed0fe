// The layouts of docs/protocol.md. All are free of padding, and the CPU is little-endian.
#pragma once

#include <cstring>
#include <type_traits>

#include "crypto/crypto.hpp"

namespace teems {

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);

inline constexpr uint8_t kWireVersion = 1;
inline constexpr size_t kMaxNoiseBytes = 65535;
inline constexpr uint32_t kAnyId = 0xFFFFFFFF;
inline constexpr uint64_t kLow32 = 0xFFFFFFFF;
inline constexpr uint64_t kLow48 = (uint64_t{1} << 48U) - 1;

enum class Kind : uint8_t { handshake = 1, control, bundles, mailboxes, parcel, peer_handshake };

struct FrameHeader {
  uint8_t version;
  Kind kind;
  uint16_t server;
  uint32_t length;
};

struct BatchHeader {
  uint64_t epoch;
  uint32_t offset;
  uint32_t count;
};
inline constexpr size_t kBatchOverhead = sizeof(FrameHeader) + sizeof(BatchHeader);

// The newest version of joining. Frames are the same in both.
inline constexpr uint32_t kSessionVersion = 2;

inline constexpr uint32_t kSlowestPace = 4096;

enum class Operation : uint32_t { enrol = 1, attach, ask_version };
enum class Answer : uint32_t {
  accepted,
  bad_invitation,
  taken,
  bad_proof,
  no_such_id,
  other_history,
  replaced,
};

struct Request {
  Operation operation;
  uint32_t first;
  uint32_t count;
  uint32_t pace;  // Read only by a paced fleet, for which 0 is 1.
  crypto::Block invitation;
  crypto::Block proof;
};

struct Reply {
  Answer answer;
  uint32_t first;
  uint32_t count;
  uint32_t unused;
  uint64_t epoch;
};

using IncarnationId = std::array<uint64_t, 2>;

struct Incarnation {
  IncarnationId id;
  uint64_t first_epoch;
};

// A completed epoch, and the incarnation that ran it.
struct Position {
  IncarnationId incarnation;
  uint64_t epoch;
};

// What version 2 adds to a request.
struct RequestExtension {
  Position position;
  uint32_t instance;
  uint32_t resuming;
  uint64_t chain;
  uint64_t step;
  crypto::Key member_key;  // For the host, which admits its holder to a successor.
  crypto::Block chain_key;
};

// What the host may ask about an id.
struct Member {
  uint32_t evictions;
  crypto::Key key;  // Zeros unless a client has given one since the enclave started.
};

// What version 2 adds to a reply.
struct ReplyExtension {
  crypto::Block seed;
  uint64_t saved_epoch;
  uint64_t oldest_epoch;
  uint64_t step;
};

struct Credential {
  crypto::Block secret;
  SecretWord tag;
};
inline constexpr size_t kFrameCredentials =
    (kMaxNoiseBytes - crypto::kTagBytes) / sizeof(Credential);

struct Token {
  SecretWord granted_and_slot;
  SecretWord last_and_phase;
  std::array<SecretWord, 2> mac;
};

// The head of a bundle.
struct Control {
  SecretWord saved_epoch;
  SecretWord holder_slot_phase;
  SecretWord holder_tag;
  SecretWord last_epoch;
};

// The head of a mailbox.
struct Notice {
  uint32_t included;
  uint32_t step;
  SecretWord valid_tokens;
  crypto::Block bundle_tag;
  Token granted;
};

// The head of a message in a bundle or a mailbox.
struct MessageHeader {
  SecretWord id_and_length;
  SecretWord tag;
};

struct ParcelHeader {
  uint32_t client;
  uint32_t folded_and_step;
  uint64_t incarnation;
  uint64_t serial;
  uint64_t first_epoch;
  uint64_t last_epoch;
  uint64_t saved_epoch;

  [[nodiscard]] bool folded() const { return (folded_and_step & 1U) != 0; }
  [[nodiscard]] uint32_t step() const { return folded_and_step >> 1U; }
};
inline constexpr uint32_t kLastStep = 0x7FFFFFFF;

template <class T>
T load(const uint8_t* from) {
  static_assert(std::is_trivially_copyable_v<T>);
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

// Under SGX, memcpy guards the host's memory (platform/sgx/trusted/copying.cpp). A size that the
// compiler cannot see keeps it from putting plain moves in place of the call.
inline size_t opaque_size(size_t size) {
  asm("" : "+r"(size));
  return size;
}

// For the host's memory. The barrier stops the compiler from reading it again in place of the copy.
template <class T>
T copy_in(const uint8_t* from) {
  static_assert(std::is_trivially_copyable_v<T>);
  T value;
  std::memcpy(&value, from, opaque_size(sizeof value));
  asm volatile("" : : "r"(&value) : "memory");
  return value;
}

// For the host's memory.
template <class T>
void copy_out(uint8_t* to, const T& value) {
  std::memcpy(to, &value, opaque_size(sizeof value));
}

template <class T>
void store(uint8_t* to, const T& value) {
  std::memcpy(to, &value, sizeof value);
}

template <class T>
ConstBytes bytes_of(const T& value) {
  return {reinterpret_cast<const uint8_t*>(&value), sizeof value};
}

template <class T>
Bytes writable_bytes_of(T& value) {
  return {reinterpret_cast<uint8_t*>(&value), sizeof value};
}

template <class T>
Bytes array_bytes(std::span<T> values) {
  return {reinterpret_cast<uint8_t*>(values.data()), values.size_bytes()};
}

inline FrameHeader frame_header(Kind kind, size_t length) {
  return {kWireVersion, kind, 0, static_cast<uint32_t>(length)};
}

}  // namespace teems
