// Buckets of a fixed size for items that fall to the servers at random. docs/scatter.md derives it.
#pragma once

#include "enclave/schedule.hpp"

namespace teems {

inline constexpr unsigned kSecurityBits = 128;

// Items come in clumps of at most `clump`, and each clump falls into a bucket with probability
// 1 / servers. With two rounds of servers² such buckets, the chance that any gets more than this of
// its `items` is below 2^-bits.
size_t random_bucket_size(size_t items, size_t clump, size_t servers,
                          unsigned bits = kSecurityBits);

// As oblivious::split, with a run for each server's bucket. Aborts the epoch if one overflows.
void split_by_server(const Context& context, std::span<SecretWord> servers,
                     const oblivious::Tape& tape);

// Cuts the numbers below order.size() into equal shares, uniformly at random, and lists each share
// in ascending order. `shares` is as long, and only used meanwhile. Reveals: the order.
void draw_shares(oblivious::Random& random, size_t count, Bytes shares, std::span<uint32_t> order);

}  // namespace teems
