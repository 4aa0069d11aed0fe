// Takes keys or rows through a network, on the machine's instruction set and threads.
#pragma once

#include "oblivious/kernels.hpp"
#include "oblivious/network.hpp"
#include "oblivious/oblivious.hpp"

namespace teems::oblivious {

const Kernels& kernels_for(Simd simd);

inline SwitchWord* switches_of(const Tape& tape) {
  return reinterpret_cast<SwitchWord*>(tape.switches.data());
}

// Moves the keys by the rule. Only Rule::follow reads the switches; the others set them, if given.
void move_keys(const Machine& machine, const Network& network, Rule rule, Keys keys,
               SwitchWord* switches);

// Sorts without a record.
void sort_keys(const Machine& machine, Keys keys);

enum class Numbering : uint8_t { from_first_row, from_last_row };

void move_rows(const Machine& machine, const Network& network, const SwitchWord* switches,
               Rows rows, Numbering numbering = Numbering::from_first_row);

// Sets the switches of the butterfly that `expand` takes its rows through, numbered from the last.
void set_expansion(const Machine& machine, std::span<SecretWord> positions, SwitchWord* switches);

// Cuts arrays out of a caller's memory, each aligned to a cache line.
class BumpAllocator {
 public:
  explicit BumpAllocator(Bytes memory) : rest_(memory) {}

  template <class T>
  static constexpr size_t bytes_for(size_t count) {
    return (count * sizeof(T) + 63) / 64 * 64;
  }

  template <class T>
  std::span<T> take(size_t count) {
    const std::span<T> taken(reinterpret_cast<T*>(rest_.data()), count);
    rest_ = rest_.subspan(bytes_for<T>(count));
    return taken;
  }

 private:
  Bytes rest_;
};

}  // namespace teems::oblivious
