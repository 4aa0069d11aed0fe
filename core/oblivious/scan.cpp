// Threads scan a piece each. The pieces' last items are then joined in turn, and each of them is
// carried into the next piece.
#include "oblivious/scan.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "oblivious/raw.hpp"
#include "oblivious/tiling.hpp"

namespace teems::oblivious {
namespace {

// The items from `begin` to `end` are in a segment that began before them.
SecretBit none_start(ConstBytes starts, size_t begin, size_t end) {
  uint8_t any = 0;
  for (size_t i = begin; i < end; i++) any |= starts[i];
  return !nonzero(any);
}

// Calls join(i, whether item i comes before the first start) until `end`.
template <class Join>
void join_until_start(ConstBytes starts, size_t begin, size_t end, const Join& join) {
  SecretBit open = nonzero(1);
  for (size_t i = begin; i < end; i++) {
    open = open & !nonzero(starts[i]);
    join(i, open);
  }
}

// join(from, to, condition) combines item `from` into the later item `to` if the condition holds.
template <class Join>
void scan_in_pieces(Workers& workers, ConstBytes starts, size_t least_piece, const Join& join) {
  const size_t count = starts.size();
  const size_t piece = std::max(least_piece, count / std::min(workers.threads(), kMostPieces) + 1);
  std::array<SecretBit, kMostPieces> open{};
  spread(workers, count, piece, [&, starts](size_t begin, size_t end) {
    for (size_t i = begin + 1; i < end; i++) join(i - 1, i, !nonzero(starts[i]));
    if (begin != 0) open[begin / piece] = none_start(starts, begin, end);
  });
  if (count <= piece) return;
  for (size_t begin = piece; begin < count; begin += piece) {
    join(begin - 1, std::min(begin + piece, count) - 1, open[begin / piece]);
  }
  spread(workers, count, piece, [&](size_t begin, size_t end) {
    if (begin == 0) return;
    join_until_start(starts, begin, end - 1,
                     [&](size_t i, SecretBit condition) { join(begin - 1, i, condition); });
  });
}

template <class Word>
size_t copy_words_if(SecretBit condition, const uint8_t* from, uint8_t* to, size_t at, size_t end) {
  const auto mask = static_cast<Word>(condition.mask().raw());
  for (; at + sizeof(Word) <= end; at += sizeof(Word)) {
    Word source;
    Word target;
    std::memcpy(&source, from + at, sizeof source);
    std::memcpy(&target, to + at, sizeof target);
    target ^= mask & (source ^ target);
    std::memcpy(to + at, &target, sizeof target);
  }
  return at;
}

}  // namespace

void copy_if(SecretBit condition, ConstBytes from, uint8_t* to) {
  const size_t done = copy_words_if<uint64_t>(condition, from.data(), to, 0, from.size());
  copy_words_if<uint8_t>(condition, from.data(), to, done, from.size());
}

void find_starts(const Machine& machine, Keys keys, Bytes starts) {
  spread(*machine.workers, keys.high.size(), kLightGrain, [keys, starts](size_t begin, size_t end) {
    for (size_t i = std::max<size_t>(begin, 1); i < end; i++) {
      SecretWord difference = keys.high[i - 1] ^ keys.high[i];
      if (!keys.low.empty()) difference = difference | (keys.low[i - 1] ^ keys.low[i]);
      starts[i] = static_cast<uint8_t>(nonzero(difference).as_word().raw());
    }
  });
  if (!keys.high.empty()) starts[0] = 1;
}

void scan(const Machine& machine, Scan kind, std::span<SecretWord> values, ConstBytes starts) {
  scan_in_pieces(*machine.workers, starts.first(values.size()), kLightGrain,
                 [kind, values](size_t from, size_t to, SecretBit condition) {
                   values[to] =
                       select(condition, combine(kind, values[from], values[to]), values[to]);
                 });
}

void carry_into(Scan kind, SecretWord carry, std::span<SecretWord> values, ConstBytes starts) {
  join_until_start(starts, 0, values.size(), [&](size_t i, SecretBit condition) {
    values[i] = select(condition, combine(kind, carry, values[i]), values[i]);
  });
}

void copy_first_rows(const Machine& machine, Rows rows, ConstBytes starts) {
  scan_in_pieces(*machine.workers, starts.first(rows.count), 8 * kLightGrain / rows.width + 1,
                 [rows](size_t from, size_t to, SecretBit condition) {
                   copy_if(condition, {rows.data + from * rows.width, rows.width},
                           rows.data + to * rows.width);
                 });
}

}  // namespace teems::oblivious
