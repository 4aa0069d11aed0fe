// Oblivious routines of any length. None allocates: callers bring memory, sized by the *_bytes
// functions and aligned to 64. Unless one says otherwise, each reveals only counts and widths.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "oblivious/secret.hpp"
#include "oblivious/workers.hpp"

namespace teems::oblivious {

enum class Simd : uint32_t { portable = 0, avx2 = 1, avx512 = 2 };

// A source of secret, uniform bytes.
class Random {
 public:
  Random() = default;
  Random(const Random&) = delete;
  Random& operator=(const Random&) = delete;
  virtual ~Random() = default;
  virtual void fill(Bytes out) = 0;
};

// What a routine runs on. The scratch memory holds nothing between calls, and no argument.
struct Machine {
  Simd simd;
  Workers* workers;
  Bytes scratch;
};
// Enough for every routine here on at most `count` rows of at most `width` bytes.
size_t scratch_bytes(size_t count, size_t width, size_t threads);

struct Rows {
  uint8_t* data;
  size_t count;
  size_t width;
};

// Ordered as unsigned numbers by `high`, then by `low`, which is empty or as long.
struct Keys {
  std::span<SecretWord> high;
  std::span<SecretWord> low{};
};

// The secret switch settings of one sort, merge or split, and the shape of its network.
struct Tape {
  // A loose split leaves some runs backwards, which saves a pass.
  // The last kind is only for `merge` and `replay_and_expand`, on at least two runs. Its last run
  // also has the keys that are left over.
  enum class Kind : uint8_t { merge, stable_split, loose_split, merge_to_expand };

  Bytes switches;
  size_t count = 0;
  size_t run = 0;
  Kind kind = Kind::merge;
};
// Enough to merge `count` keys from runs of `run`; a sort has runs of 1.
size_t tape_bytes(size_t count, size_t run, Tape::Kind kind = Tape::Kind::merge);

// Sorts the keys in ascending order and records how.
void sort(const Machine& machine, Keys keys, Tape& tape);
// The same for keys that are whole ascending runs of `run` each.
void merge(const Machine& machine, Keys keys, size_t run, Tape& tape);
// Moves the rows as the keys were moved.
void replay(const Machine& machine, const Tape& tape, Rows rows);
// Carries one byte for each key back to where that key came from.
void rewind(const Machine& machine, const Tape& tape, Bytes values);
// The same for whole rows: undoes `replay`.
void rewind(const Machine& machine, const Tape& tape, Rows rows);
// Both again, for one word in place of each row.
void replay(const Machine& machine, const Tape& tape, std::span<SecretWord> words);
void rewind(const Machine& machine, const Tape& tape, std::span<SecretWord> words);

inline constexpr uint64_t kNowhere = ~uint64_t{0};
// A merge in reverse. Sets a split's tape so that `rewind` takes item i into the run runs[i], or
// wherever there is room if that is kNowhere. Returns whether all fit. Overwrites `runs`.
SecretBit split(const Machine& machine, std::span<SecretWord> runs, const Tape& tape);

// Moves the rows whose `keep` byte is not zero to the front, in order. Returns how many.
SecretWord compact(const Machine& machine, Rows rows, ConstBytes keep);

// Copies the rows that `compact` would keep into `out`, from the place `first` on, and returns the
// place after them, which must be within it. Later places get rubbish. `buffer` has a power of two
// of rows, no fewer than either. So k rows of a long table are found piece by piece, with log k
// moves for each row.
SecretWord gather(const Machine& machine, Rows rows, ConstBytes keep, SecretWord first, Rows buffer,
                  Rows out);

// Moves row i to positions[i]. There is one position for each row: a strictly increasing prefix
// of secret length, then kNowhere. The other rows fill the gaps. Overwrites `positions`.
void expand(const Machine& machine, Rows rows, std::span<SecretWord> positions);
// As `replay` and then `expand`, whose first pass over the rows is the merge's last.
void replay_and_expand(const Machine& machine, const Tape& tape, Rows rows,
                       std::span<SecretWord> positions);

// Applies a uniformly random permutation.
void shuffle(const Machine& machine, Rows rows, Random& random);

// A permutation network that is set between epochs and spent in one.
class Waksman {
 public:
  static size_t memory_bytes(size_t count);
  Waksman(size_t count, Bytes memory) : count_(count), memory_(memory) {}

  // Sets the switches for a fresh uniform permutation.
  void prepare(const Machine& machine, Random& random);

  // Shuffles the rows, sorts the keys, and names in order[i] the row that belongs to the i-th key.
  // Keys may repeat. Does nothing and returns false unless prepared since the last call.
  // Reveals: `order`, which is uniform whatever the keys.
  [[nodiscard]] bool sort(const Machine& machine, std::span<SecretWord> keys, Rows rows,
                          std::span<uint32_t> order);

 private:
  size_t count_;
  Bytes memory_;
  bool prepared_ = false;
};

}  // namespace teems::oblivious
