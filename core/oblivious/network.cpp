#include "oblivious/network.hpp"

#include <algorithm>

namespace teems::oblivious {

unsigned index_bits(size_t count) {
  return count < 2 ? 0 : 64 - static_cast<unsigned>(__builtin_clzll(count - 1));
}

size_t step_words(size_t count, unsigned shift) {
  const size_t distance = size_t{1} << shift;
  const size_t block = kGroupItems * distance;
  const size_t groups = count / block * distance + std::min(count % block, distance);
  return (groups + 7) / 8 * 8;
}

void Network::add_layers_down(unsigned end_bit, unsigned lowest_bit, size_t turn) {
  while (end_bit > lowest_bit) {
    const unsigned shift = (end_bit - 1) / kDigitBits * kDigitBits;
    const unsigned first_bit = std::max(shift, lowest_bit);
    const unsigned layers = (1U << (end_bit - shift)) - (1U << (first_bit - shift));
    steps_[size_++] = {words_, turn, static_cast<uint8_t>(shift), static_cast<uint8_t>(layers),
                       false,  0};
    words_ += step_words(count_, shift);
    end_bit = first_bit;
    turn = 0;
  }
}

// Blocks alternate in direction so that the last one ascends. The items that it lacks then behave
// as infinite keys, which no comparison would move.
Network Network::sorter(size_t count, unsigned lowest_bit) {
  Network network(count);
  size_t previous_direction = 0;
  for (unsigned stage = lowest_bit + 1; stage <= index_bits(count); stage++) {
    const size_t direction = size_t{1} << stage;
    network.add_layers_down(stage, lowest_bit, direction | previous_direction);
    previous_direction = direction;
  }
  return network;
}

Network Network::butterfly(size_t count) {
  Network network(count);
  network.add_layers_down(index_bits(count), 0, 0);
  return network;
}

Network Network::benes(size_t count) {
  const Network upwards = butterfly(count).reversed();
  return upwards.then_butterfly(upwards.words());
}

Network Network::reversed() const {
  Network network(count_);
  network.words_ = words_;
  for (size_t i = size_; i-- > 0;) {
    const Step& step = steps_[i];
    network.steps_[network.size_++] = {step.first_word, 0, step.shift, step.layers,
                                       !step.upward,    0};
  }
  return network;
}

Network Network::then_butterfly(size_t first_word) const {
  Network network(count_);
  network.size_ = size_;
  std::copy_n(steps_.begin(), size_, network.steps_.begin());
  network.words_ = first_word;
  network.add_layers_down(index_bits(count_), 0, 0);
  return network;
}

Network Network::of_panels(unsigned digits) const {
  const unsigned bits = digits * kDigitBits;
  Network network((count_ + (size_t{1} << bits) - 1) >> bits);
  network.words_ = words_;
  for (size_t i = 0; i < size_; i++) {
    if (steps_[i].shift < bits) continue;
    Step& raised = network.steps_[network.size_++] = steps_[i];
    raised.shift -= bits;
    raised.next_row_step = i + 1;
  }
  return network;
}

}  // namespace teems::oblivious
