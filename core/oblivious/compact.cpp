// Compaction and expansion: one butterfly each.
//
// Rows that keep their order and end up adjacent never meet in a butterfly that corrects their
// index from the lowest bit up, and expansion is that in reverse. With the rows numbered from the
// last, no path leaves the array either, whatever its length.
#include <algorithm>
#include <array>
#include <cstring>

#include "oblivious/scan.hpp"
#include "oblivious/scratch.hpp"
#include "oblivious/switching.hpp"
#include "oblivious/tiling.hpp"

namespace teems::oblivious {
namespace {

// The key by which Rule::route takes row `from` to `to`, or lets it go anywhere.
SecretWord route_key(size_t count, size_t from, SecretWord to, SecretBit matters) {
  return ((count - 1 - from) ^ (count - 1 - to)) & matters.mask();
}

void route_upwards(const Machine& machine, std::span<SecretWord> keys, BumpAllocator& scratch,
                   Rows rows) {
  const Network network = Network::butterfly(rows.count).reversed();
  SwitchWord* switches = scratch.take<SwitchWord>(network.words()).data();
  move_keys(machine, network, Rule::route, {keys}, switches);
  move_rows(machine, network, switches, rows, Numbering::from_last_row);
}

}  // namespace

size_t compact_scratch_bytes(size_t count) {
  return BumpAllocator::bytes_for<SecretWord>(count) +
         BumpAllocator::bytes_for<SwitchWord>(Network::butterfly(count).words());
}

SecretWord compact(const Machine& machine, Rows rows, ConstBytes keep) {
  const size_t count = rows.count;
  const size_t grain = std::max(kLightGrain, count / kMostPieces + 1);
  std::array<SecretWord, kMostPieces + 1> kept_before{};
  spread(*machine.workers, count, grain, [&](size_t begin, size_t end) {
    uint64_t kept = 0;
    for (size_t i = begin; i < end; i++) kept += with_carries(keep[i] + 255U) >> 8U;
    kept_before[begin / grain + 1] = kept;
  });
  for (size_t i = 0; i < kMostPieces; i++) kept_before[i + 1] = kept_before[i + 1] + kept_before[i];

  BumpAllocator scratch(machine.scratch);
  const auto keys = scratch.take<SecretWord>(count);
  spread(*machine.workers, count, grain, [&, count, keys, keep](size_t begin, size_t end) {
    SecretWord place = kept_before[begin / grain];
    for (size_t i = begin; i < end; i++) {
      const SecretBit kept = nonzero(keep[i]);
      keys[count - 1 - i] = route_key(count, i, place, kept);
      place = place + kept.as_word();
    }
  });
  route_upwards(machine, keys, scratch, rows);
  return kept_before.back();
}

// In a whole butterfly the rows do not meet either if their stretch starts elsewhere.
SecretWord gather(const Machine& machine, Rows rows, ConstBytes keep, SecretWord first, Rows buffer,
                  Rows out) {
  const size_t count = buffer.count;
  const size_t width = rows.width;
  BumpAllocator scratch(machine.scratch);
  const auto keys = scratch.take<SecretWord>(count);
  SecretWord place = first;
  for (size_t i = 0; i < count; i++) {
    const SecretBit kept = nonzero(i < rows.count ? keep[i] : 0);
    keys[count - 1 - i] = route_key(count, i, place, kept);
    place = place + kept.as_word();
  }
  const size_t grain = 8 * kLightGrain / width + 1;
  spread(*machine.workers, rows.count, grain, [&](size_t begin, size_t end) {
    std::memcpy(buffer.data + begin * width, rows.data + begin * width, (end - begin) * width);
  });
  route_upwards(machine, keys, scratch, buffer);
  spread(*machine.workers, out.count, grain, [&](size_t begin, size_t end) {
    for (size_t i = begin; i < end; i++) {
      copy_if(!less(i, first), {buffer.data + i * width, width}, out.data + i * width);
    }
  });
  return place;
}

void set_expansion(const Machine& machine, std::span<SecretWord> positions, SwitchWord* switches) {
  const size_t count = positions.size();
  const auto key_of = [count, positions](size_t i) {
    return route_key(count, i, positions[i], !SecretBit::lowest_of(positions[i] >> 63U));
  };
  spread(*machine.workers, (count + 1) / 2, kLightGrain, [&](size_t begin, size_t end) {
    for (size_t i = begin; i < end; i++) {
      const SecretWord key = key_of(i);
      positions[i] = key_of(count - 1 - i);
      positions[count - 1 - i] = key;
    }
  });
  move_keys(machine, Network::butterfly(count), Rule::route, {positions}, switches);
}

void expand(const Machine& machine, Rows rows, std::span<SecretWord> positions) {
  const Network network = Network::butterfly(rows.count);
  SwitchWord* switches = BumpAllocator(machine.scratch).take<SwitchWord>(network.words()).data();
  set_expansion(machine, positions.first(rows.count), switches);
  move_rows(machine, network, switches, rows, Numbering::from_last_row);
}

}  // namespace teems::oblivious
