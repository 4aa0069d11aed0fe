#include "oblivious/shuffle.hpp"

#include <atomic>

#include "oblivious/raw.hpp"
#include "oblivious/scratch.hpp"
#include "oblivious/switching.hpp"
#include "oblivious/tiling.hpp"

namespace teems::oblivious {
namespace {

bool has_ties(const Machine& machine, std::span<const SecretWord> sorted) {
  std::atomic<uint64_t> ties = 0;
  spread(*machine.workers, sorted.size(), 2 * kLightGrain, [&](size_t begin, size_t end) {
    SecretWord found = 0;
    for (size_t i = std::max<size_t>(begin, 1); i < end; i++) {
      found = found + equal(sorted[i - 1], sorted[i]).as_word();
    }
    ties += found.raw();
  });
  return declassify(nonzero(ties.load()), "a draw with a tie is discarded, and is only randomness");
}

// A tie would favour some orders, so the draw is repeated until there is none.
template <class Sort>
void sort_distinct_draws(const Machine& machine, Random& random, std::span<SecretWord> keys,
                         const Sort& sort_draws) {
  do {
    random.fill({reinterpret_cast<uint8_t*>(keys.data()), keys.size_bytes()});
    sort_draws();
  } while (has_ties(machine, keys));
}

}  // namespace

size_t shuffle_scratch_bytes(size_t count) {
  return BumpAllocator::bytes_for<SecretWord>(count) + tape_bytes(count, 1);
}

void shuffle(const Machine& machine, Rows rows, Random& random) {
  BumpAllocator scratch(machine.scratch);
  const auto keys = scratch.take<SecretWord>(rows.count);
  Tape tape{scratch.take<uint8_t>(tape_bytes(rows.count, 1))};
  sort_distinct_draws(machine, random, keys, [&] { sort(machine, {keys}, tape); });
  replay(machine, tape, rows);
}

void draw_permutation(const Machine& machine, Random& random, std::span<SecretWord> keys,
                      std::span<SecretWord> permutation) {
  sort_distinct_draws(machine, random, keys, [&] {
    for (size_t i = 0; i < permutation.size(); i++) permutation[i] = i;
    sort_keys(machine, {keys, permutation});
  });
}

}  // namespace teems::oblivious
