#include "crypto/generator.hpp"

#include <algorithm>
#include <cstring>

namespace teems::crypto {
namespace {

// Small enough that the counters are still in the first-level cache when they are permuted.
constexpr size_t kChunkBytes = 16384;

// Counter mode over the suite's keyed permutation. Returns the next unused counter.
uint64_t write_stream(Suite& suite, const Key& key, uint64_t counter, Bytes blocks) {
  for (size_t at = 0; at < blocks.size(); at += sizeof(Block)) {
    const std::array<uint64_t, 2> block = {counter++, 0};
    std::memcpy(&blocks[at], block.data(), sizeof block);
  }
  suite.permute(key, blocks);
  return counter;
}

}  // namespace

void Generator::fill(Bytes out) {
  const size_t whole = out.size() - out.size() % sizeof(Block);
  uint64_t counter = 0;
  for (size_t start = 0; start < whole; start += kChunkBytes) {
    const Bytes chunk = out.subspan(start, std::min(kChunkBytes, whole - start));
    counter = write_stream(*suite_, key_, counter, chunk);
  }
  // The next key, then the last bytes. Whoever steals the next key cannot work back to this one.
  std::array<uint8_t, sizeof(Key) + sizeof(Block)> tail;
  write_stream(*suite_, key_, counter, tail);
  std::copy_n(tail.begin(), sizeof(Key), key_.begin());
  std::copy_n(tail.begin() + sizeof(Key), out.size() - whole, out.subspan(whole).begin());
  mark_secret(key_.data(), key_.size());
  mark_secret(out.data(), out.size());
}

}  // namespace teems::crypto
