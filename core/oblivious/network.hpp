// The shape of a switching network, which is public.
//
// Every layer of every network here pairs the items whose indices differ in one bit, and leaves
// out the pairs that reach past the last item. Layers come in steps: up to three on one octal digit
// of the index. A step joins groups of eight items, and a group's 12 switches are one 16-bit word,
// in which bit 4 * layer + pair belongs to the pair-th switch of a layer.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace teems::oblivious {

using SwitchWord = uint16_t;

inline constexpr unsigned kDigitBits = 3;
inline constexpr size_t kGroupItems = 8;

struct Step {
  size_t first_word;
  // Before this step, a sort complements each key whose index differs from the last index in an
  // odd number of these bits. Ascending comparisons then sort those blocks in descending order.
  size_t turn;
  uint8_t shift;         // The digit's lowest bit.
  uint8_t layers;        // Which of the digit's three bits have a layer.
  bool upward;           // Whether the lowest of them comes first.
  size_t next_row_step;  // See Network::of_panels.
};

// How many bits the indices of `count` items have.
unsigned index_bits(size_t count);

class Network {
 public:
  static constexpr size_t kMostSteps = 192;  // A sort of 2^32 items has 187.

  // A bitonic sort of each class of items whose indices agree below `lowest_bit`.
  static Network sorter(size_t count, unsigned lowest_bit = 0);
  // One layer for each bit, from the highest down. It sorts keys that fall and then rise.
  static Network butterfly(size_t count);
  // A butterfly upwards, then one downwards: Beneš's network, with its middle layer twice.
  static Network benes(size_t count);

  // The same switches, met from the other end.
  [[nodiscard]] Network reversed() const;
  // Followed by a butterfly whose words start at `first_word`.
  [[nodiscard]] Network then_butterfly(size_t first_word) const;
  // The steps above the lowest `digits`, on items that are panels of these. The other steps are
  // left out, so each that stays has the number of the one that followed it.
  [[nodiscard]] Network of_panels(unsigned digits) const;

  [[nodiscard]] size_t count() const { return count_; }
  [[nodiscard]] size_t words() const { return words_; }
  [[nodiscard]] std::span<const Step> steps() const { return {steps_.data(), size_}; }

 private:
  // Leaves the steps uncleared, since small networks are built very often.
  explicit Network(size_t count) : count_(count) {}
  void add_layers_down(unsigned end_bit, unsigned lowest_bit, size_t turn);

  size_t count_;
  size_t words_ = 0;
  size_t size_ = 0;
  std::array<Step, kMostSteps> steps_;
};

// The number of words of a step on this digit: one for each group, rounded up to whole vectors.
size_t step_words(size_t count, unsigned shift);

}  // namespace teems::oblivious
