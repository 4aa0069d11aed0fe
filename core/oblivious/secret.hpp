// Secrecy as a type: these values cannot be branched on or used as an index, and the only way
// out is a declassify that states its reason.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#if defined(__has_feature)
#if __has_feature(memory_sanitizer)
#define TEEMS_MEMORY_SANITIZER
#endif
#endif

namespace teems {

using Bytes = std::span<uint8_t>;
using ConstBytes = std::span<const uint8_t>;

// No-ops in the product. The audit links its own, which tell a taint tracker what is secret.
void mark_secret(const void* data, size_t size);
void mark_public(const void* data, size_t size);

#ifdef TEEMS_MEMORY_SANITIZER
// The sanitizer does not follow carries: to it, only the lowest bit of `0 - bit` is secret. So
// arithmetic passes through here, which taints the whole word if any bit is.
uint64_t with_carries(uint64_t value);
// It also takes any assembly operand for a use of the secret.
inline uint64_t opaque(uint64_t value) { return with_carries(value); }
#else
[[gnu::always_inline]] inline uint64_t with_carries(uint64_t value) { return value; }
// Hides a value's origin from the optimiser, which would otherwise turn masks back into branches.
inline uint64_t opaque(uint64_t value) {
  asm("" : "+r"(value));
  return value;
}
#endif

class SecretWord {
 public:
  SecretWord() = default;
  constexpr SecretWord(uint64_t value) : value_(value) {}  // NOLINT(*-explicit-*): hiding is safe.

  // Its type is deduced, so a call compiles only after oblivious/raw.hpp, which defines it.
  [[nodiscard]] auto raw() const;

  // Writes the low bits to secret memory that is narrower than a word.
  template <class Narrow>
  void store_low(Narrow& place) const {
    place = static_cast<Narrow>(value_);
  }

  friend SecretWord operator+(SecretWord a, SecretWord b) {
    return with_carries(a.value_ + b.value_);
  }
  friend SecretWord operator-(SecretWord a, SecretWord b) {
    return with_carries(a.value_ - b.value_);
  }
  friend SecretWord operator*(SecretWord a, SecretWord b) {
    return with_carries(a.value_ * b.value_);
  }
  friend SecretWord operator&(SecretWord a, SecretWord b) { return a.value_ & b.value_; }
  friend SecretWord operator|(SecretWord a, SecretWord b) { return a.value_ | b.value_; }
  friend SecretWord operator^(SecretWord a, SecretWord b) { return a.value_ ^ b.value_; }
  friend SecretWord operator<<(SecretWord a, unsigned bits) { return a.value_ << bits; }
  friend SecretWord operator>>(SecretWord a, unsigned bits) { return a.value_ >> bits; }

 private:
  friend class SecretBit;
  friend uint64_t declassify(SecretWord word, const char* reason);

  uint64_t value_;
};

class SecretBit {
 public:
  SecretBit() = default;
  static SecretBit lowest_of(SecretWord word) { return SecretBit(opaque(0 - (word.value_ & 1))); }

  [[nodiscard]] SecretWord mask() const { return mask_; }
  [[nodiscard]] SecretWord as_word() const { return mask_ & 1; }

  friend SecretBit operator&(SecretBit a, SecretBit b) { return SecretBit(a.mask_ & b.mask_); }
  friend SecretBit operator|(SecretBit a, SecretBit b) { return SecretBit(a.mask_ | b.mask_); }
  friend SecretBit operator!(SecretBit a) { return SecretBit(~a.mask_); }

 private:
  explicit SecretBit(uint64_t mask) : mask_(mask) {}
  uint64_t mask_;  // All ones or all zeros.
};

inline SecretBit nonzero(SecretWord a) { return SecretBit::lowest_of((a | (0 - a)) >> 63U); }
inline SecretBit equal(SecretWord a, SecretWord b) { return !nonzero(a ^ b); }
inline SecretBit less(SecretWord a, SecretWord b) {
  return SecretBit::lowest_of((a ^ ((a ^ b) | ((a - b) ^ b))) >> 63U);
}
inline SecretWord select(SecretBit condition, SecretWord if_set, SecretWord otherwise) {
  return otherwise ^ (condition.mask() & (if_set ^ otherwise));
}

// Reveals: the length, which both must share.
inline SecretBit equal_bytes(ConstBytes a, ConstBytes b) {
  uint8_t difference = 0;
  for (size_t i = 0; i < a.size(); i++) difference |= a[i] ^ b[i];
  return !nonzero(difference);
}

inline uint64_t declassify(SecretWord word, const char* /*reason*/) {
  uint64_t value = word.value_;
  mark_public(&value, sizeof value);
  return value;
}
inline bool declassify(SecretBit bit, const char* reason) {
  return declassify(bit.mask(), reason) != 0;
}
inline void declassify(ConstBytes bytes, const char* /*reason*/) {
  mark_public(bytes.data(), bytes.size());
}

}  // namespace teems
