// The outermost two layers of a Beneš network send the two items of every input switch, and of
// every output switch, through different halves. These constraints link the input switches into
// cycles, and one choice settles each cycle. Walking a cycle would reveal it, so every switch
// instead finds the highest one on its cycle by pointer doubling, and that one stays straight
// (after Bernstein, "Verified fast formulas for control bits for permutation networks"). An
// unpaired last item is thus never moved, which is what lets the network have any length.
#include "oblivious/benes.hpp"

#include <algorithm>

#include "oblivious/raw.hpp"
#include "oblivious/switching.hpp"
#include "oblivious/tiling.hpp"

namespace teems::oblivious {
namespace {

constexpr size_t kMostPadding = 2 * kGroupItems;
constexpr unsigned kInputSide = 0;
constexpr unsigned kOutputSide = 1;

// Level `bit` has a subnetwork for each value of the index bits below it. Up to eight of them are
// solved side by side, as one batch.
struct Level {
  Level(std::span<uint32_t> all_sources, Bytes all_crossed, unsigned level_bit)
      : sources(all_sources),
        crossed(all_crossed),
        bit(level_bit),
        lane_bits(std::min(bit, kDigitBits)),
        pairs(((sources.size() - 1) >> (bit + 1)) + 1),
        batch_items(2 * pairs << lane_bits),
        batches(size_t{1} << (bit - lane_bits)),
        sorter(Network::sorter(batch_items, lane_bits)) {}

  std::span<uint32_t> sources;  // As indices within a subnetwork.
  Bytes crossed;                // At each pair's lower item, a bit for each side.
  unsigned bit;
  unsigned lane_bits;
  size_t pairs;  // In each subnetwork, padded with items that stay where they are.
  size_t batch_items;
  size_t batches;
  Network sorter;
};

struct Workspace {
  [[nodiscard]] Workspace part(size_t number, size_t items) const {
    return {heads.subspan(number * items, items), tails.subspan(number * items, items),
            targets.subspan(number * items, items)};
  }
  std::span<SecretWord> heads;
  std::span<SecretWord> tails;
  std::span<uint32_t> targets;
};

struct Payload {
  SecretWord first;
  SecretWord second;
};

// Every item sends two indices to a different item of its subnetwork; a sort delivers them.
template <bool kPacked>
struct Exchange {
  void send(size_t from, SecretWord to, Payload payload) const {
    const SecretWord head = to << bits | payload.first;
    heads[from] = kPacked ? head << bits | payload.second : head;
    if constexpr (!kPacked) tails[from] = payload.second;
  }
  [[nodiscard]] Payload received(size_t at) const {
    const uint32_t mask = (1U << bits) - 1;
    if constexpr (kPacked) return {heads[at] >> bits & mask, heads[at] & mask};
    return {heads[at] & mask, tails[at]};
  }
  std::span<SecretWord> heads;
  std::span<SecretWord> tails;
  unsigned bits;
};

SecretWord larger_index(SecretWord a, SecretWord b) {
  return select(SecretBit::lowest_of((a - b) >> 63U), b, a);
}

template <bool kPacked>
class Batch {
 public:
  Batch(const Machine& machine, const Level& level, size_t number, const Workspace& space)
      : machine_(machine),
        level_(level),
        number_(number),
        exchange_{space.heads, kPacked ? std::span<SecretWord>{} : space.tails,
                  index_bits(2 * level.pairs)},
        targets_(space.targets.data()) {}

  void solve() {
    introduce_neighbours();
    // Each round doubles how far along its cycle, in both directions, a switch has looked.
    look_further<true>();
    for (size_t reach = 1; 2 * reach + 1 < level_.pairs; reach *= 2) {
      deliver();
      look_further<false>();
    }
    set_input_switches();
    set_output_switches();
  }

 private:
  struct Pair {
    size_t lower;  // In the batch's arrays.
    size_t upper;
    size_t index;  // Of the lower item, within its subnetwork.
    size_t place;  // Of the lower item, within the whole network.
  };

  template <class Body>
  void for_pairs(const Body& body) const {
    const size_t lanes = size_t{1} << level_.lane_bits;
    const unsigned lane_bits = level_.lane_bits;
    const unsigned bit = level_.bit;
    const size_t first_place = number_ << lane_bits;
    spread(*machine_.workers, level_.batch_items / 2, kLightGrain, [&](size_t begin, size_t end) {
      const auto exchange = exchange_;  // A copy, which the stores cannot alias.
      for (size_t pair = begin; pair < end; pair++) {
        const size_t lane = pair & (lanes - 1);
        const size_t index = 2 * (pair >> lane_bits);
        const size_t lower = 2 * pair - lane;
        body(exchange, Pair{lower, lower + lanes, index, (index << bit) + first_place + lane});
      }
    });
  }

  void deliver() const {
    move_keys(machine_, level_.sorter, Rule::order, {exchange_.heads, exchange_.tails}, nullptr);
  }

  // Each input learns its output, and the input that must take the same half as itself because it
  // shares a switch with the input bound for the neighbouring output.
  void introduce_neighbours() const {
    const auto sources = level_.sources;
    const size_t distance = size_t{1} << level_.bit;
    for_pairs([=](const Exchange<kPacked>& exchange, Pair pair) {
      const size_t upper_place = pair.place + distance;
      const SecretWord lower = pair.place < sources.size() ? sources[pair.place] : pair.index;
      const SecretWord upper = upper_place < sources.size() ? sources[upper_place] : pair.index + 1;
      exchange.send(pair.lower, lower, {upper ^ 1, pair.index});
      exchange.send(pair.upper, upper, {lower ^ 1, pair.index + 1});
    });
    deliver();
  }

  // A payload holds a pointer along the cycle, and the highest input seen from there that takes the
  // same half. The two items of a switch see the cycle in opposite directions, so each one's
  // pointer names who points to the other, and a single sort doubles all pointers.
  template <bool kFirst>
  void look_further() const {
    uint32_t* targets = targets_;
    for_pairs([=](const Exchange<kPacked>& exchange, Pair pair) {
      const Payload lower = exchange.received(pair.lower);
      const Payload upper = exchange.received(pair.upper);
      SecretWord highest = 0;
      if constexpr (kFirst) {
        targets[pair.lower] = static_cast<uint32_t>(lower.second.raw());
        targets[pair.upper] = static_cast<uint32_t>(upper.second.raw());
        highest = larger_index(pair.index, larger_index(lower.first, upper.first ^ 1));
      } else {
        // What the two ends have seen meets at this switch, so its own view adds nothing.
        highest = larger_index(lower.second, upper.second ^ 1);
      }
      exchange.send(pair.lower, upper.first ^ 1, {lower.first, highest});
      exchange.send(pair.upper, lower.first ^ 1, {upper.first, highest ^ 1});
    });
  }

  void set_input_switches() const {
    const Bytes crossed = level_.crossed;
    const uint32_t* targets = targets_;
    for_pairs([=](const Exchange<kPacked>& exchange, Pair pair) {
      const SecretWord half = exchange.received(pair.lower).second & 1;
      if (pair.place < crossed.size()) crossed[pair.place] = static_cast<uint8_t>(half.raw());
      exchange.send(pair.lower, targets[pair.lower], {pair.index / 2, half});
      exchange.send(pair.upper, targets[pair.upper], {pair.index / 2, half ^ 1});
    });
    deliver();
  }

  // Also leaves the sources of the next level.
  void set_output_switches() const {
    const Bytes crossed = level_.crossed;
    const auto sources = level_.sources;
    const size_t distance = size_t{1} << level_.bit;
    for_pairs([=](const Exchange<kPacked>& exchange, Pair pair) {
      if (pair.place >= sources.size()) return;
      const Payload lower = exchange.received(pair.lower);
      const Payload upper = exchange.received(pair.upper);
      const SecretBit cross = SecretBit::lowest_of(lower.second);
      crossed[pair.place] |= static_cast<uint8_t>((cross.as_word() << kOutputSide).raw());
      sources[pair.place] = static_cast<uint32_t>(select(cross, upper.first, lower.first).raw());
      if (pair.place + distance >= sources.size()) return;
      sources[pair.place + distance] =
          static_cast<uint32_t>(select(cross, lower.first, upper.first).raw());
    });
  }

  const Machine& machine_;
  const Level& level_;
  size_t number_;
  Exchange<kPacked> exchange_;
  uint32_t* targets_;
};

void solve_level(const Machine& machine, const Level& level, const Workspace& space,
                 unsigned packed_bits) {
  const auto solve = [&](const Machine& part, size_t number, size_t thread) {
    const Workspace own = space.part(thread, level.batch_items);
    if (index_bits(2 * level.pairs) <= packed_bits) {
      Batch<true>(part, level, number, own).solve();
    } else {
      Batch<false>(part, level, number, own).solve();
    }
  };
  const size_t threads = machine.workers->threads();
  // Padding at most doubles a level, so with this many batches each thread's workspace fits.
  if (level.batches < 2 * threads) {
    for (size_t number = 0; number < level.batches; number++) solve(machine, number, 0);
    return;
  }
  const size_t grain = level.batches / (16 * threads) + 1;
  machine.workers->for_ranges(level.batches, grain, [&](size_t begin, size_t end, size_t thread) {
    Workers alone;
    for (size_t i = begin; i < end; i++) solve({machine.simd, &alone, {}}, i, thread);
  });
}

// Copies one side of a level into its layer of a step's words.
void record_level(const Machine& machine, const Level& level, unsigned side, const Step& step,
                  std::span<SwitchWord> switches) {
  const ConstBytes crossed = level.crossed;
  const unsigned layer = level.bit - step.shift;
  const size_t below = (size_t{1} << step.shift) - 1;
  const auto words = switches.subspan(step.first_word, step_words(crossed.size(), step.shift));
  spread(*machine.workers, words.size(), kLightGrain / 4, [&](size_t begin, size_t end) {
    for (size_t group = begin; group < end; group++) {
      const size_t first = (group & ~below) << kDigitBits | (group & below);
      unsigned bits = 0;
      for (unsigned pair = 0; pair < kGroupItems / 2; pair++) {
        const size_t item = pair + (pair >> layer << layer);
        const size_t place = first + (item << step.shift);
        if (place < crossed.size()) bits |= (crossed[place] >> side & 1U) << pair;
      }
      words[group] = static_cast<SwitchWord>((layer == 0 ? 0U : words[group]) | bits << 4 * layer);
    }
  });
}

}  // namespace

size_t benes_scratch_bytes(size_t count) {
  const size_t padded = count + kMostPadding;
  return 2 * BumpAllocator::bytes_for<SecretWord>(padded) +
         BumpAllocator::bytes_for<uint32_t>(padded) + BumpAllocator::bytes_for<uint8_t>(count);
}

void set_benes_switches(const Machine& machine, std::span<uint32_t> sources,
                        std::span<SwitchWord> switches, unsigned packed_bits) {
  const size_t padded = sources.size() + kMostPadding;
  BumpAllocator scratch(machine.scratch);
  const Workspace space{scratch.take<SecretWord>(padded), scratch.take<SecretWord>(padded),
                        scratch.take<uint32_t>(padded)};
  const Bytes crossed = scratch.take<uint8_t>(sources.size());
  const Network network = Network::benes(sources.size());
  const auto steps = network.steps();
  for (unsigned bit = 0; bit < index_bits(sources.size()); bit++) {
    const Level level(sources, crossed, bit);
    solve_level(machine, level, space, packed_bits);
    const size_t digit = bit / kDigitBits;
    record_level(machine, level, kInputSide, steps[digit], switches);
    record_level(machine, level, kOutputSide, steps[steps.size() - 1 - digit], switches);
  }
}

}  // namespace teems::oblivious
