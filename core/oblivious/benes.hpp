// Sets the switches of Network::benes for a secret permutation.
#pragma once

#include "oblivious/network.hpp"
#include "oblivious/oblivious.hpp"

namespace teems::oblivious {

size_t benes_scratch_bytes(size_t count);

// Three indices share a word if they have at most this many bits.
inline constexpr unsigned kPackedIndexBits = 21;

// Output i is to receive input sources[i]. Overwrites `sources`. Reveals: how many there are.
void set_benes_switches(const Machine& machine, std::span<uint32_t> sources,
                        std::span<SwitchWord> switches, unsigned packed_bits = kPackedIndexBits);

}  // namespace teems::oblivious
