#include "crypto/batched_gcm.hpp"

#ifdef TEEMS_WITH_IPSEC_MB

#include <bearssl.h>

#include <cstring>

#include "crypto/ipsec_mb_ecb.hpp"

namespace teems::crypto {
namespace {

// From here on, GCM on 512-bit vectors repays its table.
constexpr size_t kLongForAvx512Bytes = 384;

void write_counter(uint8_t* block, const Nonce& nonce, size_t number) {
  const uint32_t big_endian = __builtin_bswap32(static_cast<uint32_t>(number));
  std::memcpy(block, nonce.data(), nonce.size());
  std::memcpy(block + nonce.size(), &big_endian, sizeof big_endian);
}

void xor_into(uint8_t* text, const uint8_t* stream, size_t bytes) {
  typedef uint8_t Vector __attribute__((vector_size(sizeof(Block)), aligned(1), may_alias));
#pragma GCC unroll 4
  for (size_t at = 0; at < bytes; at += sizeof(Vector)) {
    *reinterpret_cast<Vector*>(text + at) ^= *reinterpret_cast<const Vector*>(stream + at);
  }
}

}  // namespace

BatchedGcm::BatchedGcm(uint32_t cpu_features)
    : encrypt_(ecb_for(cpu_features).encrypt_128),
      too_long_bytes_(has_all(cpu_features, kAvx512 | kVaes) ? kLongForAvx512Bytes : kMostBytes) {
  if (!has_all(cpu_features, kAvx2)) too_long_bytes_ = 0;
}

// Each stage takes all the boxes, so that one's latency hides behind the next.
void BatchedGcm::make_streams(std::span<const Box> boxes, const Nonce& nonce, size_t bytes) {
  Block first;
  write_counter(first.data(), nonce, 1);
  if (first != counters_.tag_mask) {
    counters_.tag_mask = first;
    for (size_t at = 0; at < kMostBytes; at += sizeof(Block)) {
      write_counter(&counters_.text[at], nonce, 2 + at / sizeof(Block));
    }
  }
  for (size_t i = 0; i < boxes.size(); i++) {
    aes_keyexp_128_enc_avx2(boxes[i].key->data(), &round_keys_[i]);
  }
  for (size_t i = 0; i < boxes.size(); i++) {
    encrypt_(&counters_, &round_keys_[i], &streams_[i], offsetof(Stream, text) + bytes);
  }
}

// Smaller batches would leave them here for longer than their sessions last.
void BatchedGcm::wipe(size_t boxes, size_t bytes) {
  std::memset(round_keys_.data(), 0, boxes * sizeof round_keys_[0]);
  for (size_t i = 0; i < boxes; i++) std::memset(&streams_[i], 0, offsetof(Stream, text) + bytes);
}

Block BatchedGcm::tag_of(const Stream& stream, uint8_t* ciphertext, size_t bytes) {
  const std::array<uint64_t, 2> lengths = {0, __builtin_bswap64(8 * bytes)};
  std::memcpy(ciphertext + bytes, lengths.data(), sizeof lengths);
  Block tag{};
  br_ghash_pclmul(tag.data(), stream.hash_key.data(), ciphertext, bytes + sizeof lengths);
  xor_into(tag.data(), stream.tag_mask.data(), tag.size());
  return tag;
}

void BatchedGcm::seal(std::span<Box> boxes, const Nonce& nonce, size_t bytes) {
  make_streams(boxes, nonce, bytes);
  for (size_t i = 0; i < boxes.size(); i++) xor_into(boxes[i].text, streams_[i].text.data(), bytes);
  for (size_t i = 0; i < boxes.size(); i++) {
    uint8_t* text = boxes[i].text;
    std::memcpy(text + bytes, tag_of(streams_[i], text, bytes).data(), kTagBytes);
    release_sealed({text, bytes}, text + bytes);
  }
  wipe(boxes.size(), bytes);
}

void BatchedGcm::open(std::span<Box> boxes, const Nonce& nonce, size_t bytes) {
  make_streams(boxes, nonce, bytes);
  for (size_t i = 0; i < boxes.size(); i++) {
    uint8_t* text = boxes[i].text;
    Block claimed;
    std::memcpy(claimed.data(), text + bytes, kTagBytes);
    const Block expected = tag_of(streams_[i], text, bytes);
    std::memcpy(text + bytes, claimed.data(), kTagBytes);
    xor_into(text, streams_[i].text.data(), bytes);
    boxes[i].authentic = release_verdict({text, bytes}, expected, claimed.data());
  }
  wipe(boxes.size(), bytes);
}

}  // namespace teems::crypto

#endif
