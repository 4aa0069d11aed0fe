#include <algorithm>

#include "oblivious/benes.hpp"
#include "oblivious/raw.hpp"
#include "oblivious/scratch.hpp"
#include "oblivious/shuffle.hpp"
#include "oblivious/switching.hpp"
#include "oblivious/tiling.hpp"

namespace teems::oblivious {
namespace {

// The network is set for a permutation's inverse and run backwards, so that one array says both
// how to set it and where each row will land.
struct Prepared {
  Prepared(size_t count, Bytes memory) {
    BumpAllocator allocator(memory);
    landings = allocator.take<uint32_t>(count);
    switches = allocator.take<SwitchWord>(Network::benes(count).words());
  }
  std::span<uint32_t> landings;
  std::span<SwitchWord> switches;
};

}  // namespace

size_t waksman_scratch_bytes(size_t count) {
  return BumpAllocator::bytes_for<uint32_t>(count) + benes_scratch_bytes(count);
}

size_t Waksman::memory_bytes(size_t count) {
  return BumpAllocator::bytes_for<uint32_t>(count) +
         BumpAllocator::bytes_for<SwitchWord>(Network::benes(count).words());
}

void Waksman::prepare(const Machine& machine, Random& random) {
  const Prepared prepared(count_, memory_);
  BumpAllocator scratch(machine.scratch);
  const auto sources = scratch.take<uint32_t>(count_);
  const Machine solver{machine.simd, machine.workers,
                       scratch.take<uint8_t>(benes_scratch_bytes(count_))};

  BumpAllocator borrowed(solver.scratch);
  const auto keys = borrowed.take<SecretWord>(count_);
  const auto permutation = borrowed.take<SecretWord>(count_);
  draw_permutation(machine, random, keys, permutation);
  for (size_t i = 0; i < count_; i++) {
    sources[i] = prepared.landings[i] = static_cast<uint32_t>(permutation[i].raw());
  }
  set_benes_switches(solver, sources, prepared.switches);
  prepared_ = true;
}

bool Waksman::sort(const Machine& machine, std::span<SecretWord> keys, Rows rows,
                   std::span<uint32_t> order) {
  if (!prepared_) return false;
  prepared_ = false;
  const Prepared prepared(count_, memory_);
  move_rows(machine, Network::benes(count_).reversed(), prepared.switches.data(), rows);

  // Ties go by the first position. Going by the landing would show where keys repeat.
  const auto labels = BumpAllocator(machine.scratch).take<SecretWord>(count_);
  spread(*machine.workers, count_, 2 * kLightGrain, [&](size_t begin, size_t end) {
    for (size_t i = begin; i < end; i++) labels[i] = uint64_t{i} << 32U | prepared.landings[i];
  });
  sort_keys(machine, {keys, labels});
  spread(*machine.workers, count_, 2 * kLightGrain, [&](size_t begin, size_t end) {
    for (size_t i = begin; i < end; i++) order[i] = static_cast<uint32_t>(labels[i].raw());
  });
  declassify({reinterpret_cast<const uint8_t*>(order.data()), count_ * sizeof(uint32_t)},
             "a uniform permutation, used once, hides the order of the keys");
  return true;
}

}  // namespace teems::oblivious
