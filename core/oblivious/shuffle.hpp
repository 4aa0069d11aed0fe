// Uniform permutations, drawn by sorting random keys.
#pragma once

#include "oblivious/oblivious.hpp"

namespace teems::oblivious {

// Fills `permutation` with 0, 1, 2… in a uniformly random order. Overwrites `keys`, which is as
// long.
void draw_permutation(const Machine& machine, Random& random, std::span<SecretWord> keys,
                      std::span<SecretWord> permutation);

}  // namespace teems::oblivious
