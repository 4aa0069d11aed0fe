#include "enclave/random_buckets.hpp"

#include <array>

#include "enclave/wire.hpp"
#include "oblivious/network.hpp"

namespace teems {
namespace {

size_t square_root_up(uint64_t value) {
  uint64_t below = 0;
  for (uint64_t bit = uint64_t{1} << 31U; bit != 0; bit /= 2) {
    if ((below | bit) * (below | bit) < value) below |= bit;
  }
  return below + 1;
}

// Exactly uniform public numbers.
class PublicDraws {
 public:
  PublicDraws(oblivious::Random& random, size_t expected)
      : random_(random), batch_(std::min(expected, words_.size())) {}

  // Lemire's method: a product's high half, unless the low half is among the few in excess.
  uint32_t below(uint32_t limit) {
    for (;;) {
      const uint64_t product = uint64_t{next()} * limit;
      const auto low = static_cast<uint32_t>(product);
      if (low >= (0 - limit) % limit) return static_cast<uint32_t>(product >> 32U);
    }
  }

 private:
  uint32_t next() {
    if (left_ == 0) {
      const Bytes bytes = array_bytes(std::span(words_).first(batch_));
      random_.fill(bytes);
      declassify(bytes, "a deal that is drawn after the close says nothing about the rows");
      left_ = batch_;
    }
    return words_[--left_];
  }

  oblivious::Random& random_;
  std::array<uint32_t, 1024> words_{};
  size_t batch_;
  size_t left_ = 0;
};

}  // namespace

// Bernstein's inequality, in integers so that every server gets the same plan.
size_t random_bucket_size(size_t items, size_t clump, size_t servers, unsigned bits) {
  const size_t exponent =
      divide_up(size_t{6932} * (bits + 1 + 2 * oblivious::index_bits(servers)), 10000);
  const size_t mean = divide_up(items, servers);
  const size_t variance = divide_up(clump * mean * (servers - 1), servers);
  const size_t skew = divide_up(clump * exponent, 3);
  return std::min(items, mean + skew + square_root_up(skew * skew + 2 * exponent * variance));
}

void split_by_server(const Context& context, std::span<SecretWord> servers,
                     const oblivious::Tape& tape) {
  context.aborted |= !declassify(oblivious::split(context.machine, servers, tape),
                                 "for any traffic, an epoch overflows with a chance below 2^-128");
}

void draw_shares(oblivious::Random& random, size_t count, Bytes shares, std::span<uint32_t> order) {
  static_assert(kMaxServers <= 256, "a share's number is one byte");
  const size_t share_size = order.size() / count;
  std::array<size_t, kMaxServers> next_place{};
  for (size_t share = 0; share < count; share++) {
    next_place[share] = share * share_size;
    std::fill_n(shares.data() + next_place[share], share_size, static_cast<uint8_t>(share));
  }
  PublicDraws draws(random, order.size());
  for (auto left = static_cast<uint32_t>(order.size()); left > 1; left--) {
    std::swap(shares[left - 1], shares[draws.below(left)]);
  }
  for (uint32_t number = 0; number < order.size(); number++) {
    order[next_place[shares[number]]++] = number;
  }
}

}  // namespace teems
