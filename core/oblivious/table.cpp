#include "oblivious/table.hpp"

#include "oblivious/scan.hpp"
#include "oblivious/scratch.hpp"
#include "oblivious/switching.hpp"
#include "oblivious/tiling.hpp"

namespace teems::oblivious {
namespace {

// Packs each row's key into the one or two words that the networks compare. When those are full,
// a sort replaces what they hold by its rank, which has the same order in at most 32 bits.
class PackedKeys {
 public:
  PackedKeys(const Machine& machine, Columns keys, size_t count)
      : machine_(machine),
        scratch_(machine.scratch),
        upper_(scratch_.take<SecretWord>(count)),
        lower_(scratch_.take<SecretWord>(count)),
        starts(scratch_.take<uint8_t>(count)),
        tape{scratch_.take<uint8_t>(tape_bytes(count, 1))} {
    for (const Column& key : keys) {
      append(key.bits(), [&](size_t row) { return key.ordinal(key.load(row)); });
    }
  }

  // Makes all keys distinct. The first `reversed` rows are numbered from the last of them.
  void append_positions(size_t reversed = 0) {
    append(position_bits(), [&](size_t row) { return row < reversed ? reversed - 1 - row : row; });
  }

  [[nodiscard]] Keys words() const { return bits_ > 64 ? Keys{upper_, lower_} : Keys{lower_}; }
  [[nodiscard]] SwitchWord* switches() const {
    return reinterpret_cast<SwitchWord*>(tape.switches.data());
  }

  [[nodiscard]] SecretBit rises_at(size_t row) const {
    const SecretBit in_lower = less(lower_[row - 1], lower_[row]);
    if (bits_ <= 64) return in_lower;
    return less(upper_[row - 1], upper_[row]) | (equal(upper_[row - 1], upper_[row]) & in_lower);
  }

 private:
  [[nodiscard]] unsigned position_bits() const { return std::max(index_bits(lower_.size()), 1U); }

  template <class Part>
  void append(unsigned bits, const Part& part) {
    if (bits_ + bits > 128) replace_by_ranks();
    spread(*machine_.workers, lower_.size(), kLightGrain, [&](size_t begin, size_t end) {
      for (size_t row = begin; row < end; row++) {
        // Each shift is made in two, as one by all 64 bits is undefined.
        const SecretWord lower = bits_ == 0 ? 0 : lower_[row];
        const SecretWord upper = bits_ <= 64 ? 0 : upper_[row];
        if (bits_ + bits > 64) upper_[row] = upper << (bits - 1) << 1U | lower >> (64 - bits);
        // A sum taints the lowest bit too, by which alone the sanitizer judges a vector comparison.
        lower_[row] = (lower << (bits - 1) << 1U) + part(row);
      }
    });
    bits_ += bits;
  }

  void replace_by_ranks() {
    sort(machine_, words(), tape);
    find_starts(machine_, words(), starts);
    SecretWord distinct = 0;
    in_order(*machine_.workers, lower_.size(), kLightGrain, [&](size_t begin, size_t end) {
      for (size_t row = begin; row < end; row++) {
        distinct = distinct + starts[row];
        lower_[row] = distinct - 1;
      }
    });
    move_keys(machine_, Network::sorter(lower_.size()).reversed(), Rule::follow, {lower_},
              switches());
    bits_ = position_bits();
  }

  Machine machine_;
  BumpAllocator scratch_;
  std::span<SecretWord> upper_;
  std::span<SecretWord> lower_;
  unsigned bits_ = 0;

 public:
  // Both are free for the caller once the keys are packed.
  Bytes starts;
  Tape tape;
};

size_t grain_of(Rows rows) { return 8 * kLightGrain / rows.width + 1; }

}  // namespace

size_t table_scratch_bytes(size_t count) {
  return std::max(compact_scratch_bytes(count), 2 * BumpAllocator::bytes_for<SecretWord>(count) +
                                                    BumpAllocator::bytes_for<uint8_t>(count) +
                                                    tape_bytes(count, 1));
}

void sort_by(const Machine& machine, Columns keys, Ties ties, std::span<const Rows> arrays) {
  PackedKeys packed(machine, keys, arrays.front().count);
  if (ties == Ties::in_first_order) packed.append_positions();
  sort(machine, packed.words(), packed.tape);
  for (const Rows& rows : arrays) replay(machine, packed.tape, rows);
}

SecretBit merge_by(const Machine& machine, Columns keys, size_t falling, Rows rows) {
  PackedKeys packed(machine, keys, rows.count);
  packed.append_positions(falling);
  SecretBit sorted = nonzero(1);
  in_order(*machine.workers, rows.count, kLightGrain, [&](size_t begin, size_t end) {
    for (size_t row = std::max<size_t>(begin, 1); row < end; row++) {
      if (row < falling) sorted = sorted & !packed.rises_at(row);
      if (row > falling) sorted = sorted & packed.rises_at(row);
    }
  });
  const Network network = Network::butterfly(rows.count);
  move_keys(machine, network, Rule::order, packed.words(), packed.switches());
  move_rows(machine, network, packed.switches(), rows);
  return sorted;
}

SecretWord select_where(const Machine& machine, Columns conditions, Rows rows, Bytes kept) {
  spread(*machine.workers, rows.count, kLightGrain, [&](size_t begin, size_t end) {
    for (size_t row = begin; row < end; row++) {
      SecretBit all = nonzero(1);
      for (const Column& condition : conditions) all = all & nonzero(condition.load(row));
      all.as_word().store_low(kept[row]);
    }
  });
  const SecretWord count = compact(machine, rows, kept);
  spread(*machine.workers, rows.count, grain_of(rows), [=](size_t begin, size_t end) {
    for (size_t row = begin; row < end; row++) {
      // Opaque, or the compiler may count the loop by `row - count` and so address by a secret.
      const SecretBit filled = less(opaque(row), count);
      filled.as_word().store_low(kept[row]);
      for (uint8_t& byte : Bytes(rows.data + row * rows.width, rows.width)) {
        (filled.mask() & byte).store_low(byte);
      }
    }
  });
  return count;
}

SecretBit look_up(const Machine& machine, Columns keys, const Column& primary, Rows rows) {
  PackedKeys packed(machine, keys, rows.count);
  packed.append_positions();
  sort(machine, packed.words(), packed.tape);
  replay(machine, packed.tape, rows);
  find_starts(machine, keys, packed.starts);
  SecretBit unique = nonzero(1);
  in_order(*machine.workers, rows.count, grain_of(rows), [&](size_t begin, size_t end) {
    for (size_t row = std::max<size_t>(begin, 1); row < end; row++) {
      const SecretBit repeats = !nonzero(packed.starts[row]);
      unique = unique & !(repeats & nonzero(primary.load(row)));
      uint8_t* const place = rows.data + row * rows.width;
      copy_if(repeats, {place - rows.width, rows.width}, place);
    }
  });
  rewind(machine, packed.tape, rows);
  return unique;
}

}  // namespace teems::oblivious
