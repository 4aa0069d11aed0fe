#include "channels/mail_incarnations.hpp"

#include "oblivious/switching.hpp"

namespace teems {
namespace {

using oblivious::kBlockWords;
using oblivious::WordBlock;

size_t blocks_for(size_t words) { return divide_up(words, kBlockWords); }

void set_word(WordBlock* blocks, size_t place, uint64_t word) {
  blocks[place / kBlockWords].low[place % kBlockWords] = static_cast<uint32_t>(word);
  blocks[place / kBlockWords].high[place % kBlockWords] = static_cast<uint32_t>(word >> 32U);
}

SecretWord word_in(const WordBlock* blocks, size_t place) {
  const WordBlock& block = blocks[place / kBlockWords];
  return SecretWord(block.low[place % kBlockWords]) | SecretWord(block.high[place % kBlockWords])
                                                          << 32U;
}

// The search halves runs of this many incarnations, then of half as many, and so on.
size_t longest_run(size_t count) { return size_t{1} << oblivious::index_bits(count); }

}  // namespace

void IncarnationIndex::update(const RestartHistory& restarts) {
  if (count_ == restarts.incarnations && newest_ == restarts.present().id) return;
  count_ = restarts.incarnations;
  newest_ = restarts.present().id;
  oldest_epoch_ = restarts.history[0].first_epoch;
  WordBlock* level = levels_.data();
  for (size_t run = longest_run(count_); run > 1; run /= 2) {
    const size_t runs = divide_up(count_, run);
    for (size_t i = 0, middle = run / 2; i < runs; i++, middle += run) {
      set_word(level, i, middle < count_ ? restarts.history[middle].first_epoch : kLow48 + 1);
    }
    level += blocks_for(runs);
  }
  for (size_t i = 0; i < count_; i++) {
    set_word(ids_[0].data(), i, restarts.history[i].id[0]);
    set_word(ids_[1].data(), i, restarts.history[i].id[1]);
  }
}

void IncarnationIndex::find(oblivious::Simd simd, std::span<const SecretWord> epochs,
                            Id* ids) const {
  const auto look_up = oblivious::kernels_for(simd).look_up;
  std::array<uint32_t, kMostEpochs> places{};
  std::array<WordBlock, kMostEpochs / kBlockWords> found;
  const WordBlock* level = levels_.data();
  for (size_t run = longest_run(count_); run > 1; run /= 2) {
    const size_t blocks = blocks_for(divide_up(count_, run));
    look_up(level, blocks, places.data(), epochs.size(), found.data());
    for (size_t i = 0; i < epochs.size(); i++) {
      const SecretWord is_earlier = (epochs[i] - word_in(found.data(), i)) >> 63U;
      ((SecretWord(places[i]) << 1U) | (is_earlier ^ 1)).store_low(places[i]);
    }
    level += blocks;
  }
  for (size_t half = 0; half < ids_.size(); half++) {
    look_up(ids_[half].data(), blocks_for(count_), places.data(), epochs.size(), found.data());
    for (size_t i = 0; i < epochs.size(); i++) {
      ids[i][half] = word_in(found.data(), i) & (((epochs[i] - oldest_epoch_) >> 63U) - 1);
    }
  }
}

}  // namespace teems
