#include <cmath>
#include <map>

#include "oblivious/benes.hpp"
#include "oblivious/switching.hpp"
#include "oblivious_fixture.hpp"

namespace teems::oblivious {
namespace {

using Permutation = std::vector<uint32_t>;

Permutation identity(size_t count) {
  Permutation permutation(count);
  std::iota(permutation.begin(), permutation.end(), 0);
  return permutation;
}

// A chi-squared test on the 120 permutations of five, with a margin of five standard deviations.
template <class Draw>
bool looks_uniform(const Draw& draw) {
  constexpr int kKinds = 120;
  constexpr int kExpected = 30;
  std::map<Permutation, int> seen;
  for (int i = 0; i < kKinds * kExpected; i++) seen[draw()]++;
  double statistic = 0;
  for (const auto& [kind, times] : seen) statistic += std::pow(times - kExpected, 2) / kExpected;
  return seen.size() == kKinds && statistic < kKinds + 5 * std::sqrt(2 * kKinds);
}

TEST(Uniformity, TheCheckRejectsSwapsWithAnyPosition) {
  std::mt19937_64 generator(1);
  EXPECT_FALSE(looks_uniform([&] {
    Permutation permutation = identity(5);
    for (uint32_t& item : permutation) std::swap(item, permutation[generator() % 5]);
    return permutation;
  }));
}

// Draws keys from so few values that most draws have a tie.
class CoarseRandom final : public SeededRandom {
 public:
  void fill(Bytes out) override {
    for (size_t i = 0; i < out.size(); i++) out[i] = i % 8 == 0 ? generator() % 8 : 0;
  }
};

class Shuffling : public OnEveryPath {
 protected:
  Permutation shuffled(size_t count, size_t width, Random& random) {
    Table table(count, width, generator_);
    table.number();
    shuffle(machine_for(count, width), table.rows, random);
    EXPECT_TRUE(table.is_permuted());
    Permutation permutation(count);
    for (size_t i = 0; i < count; i++) permutation[i] = table.number_at(i);
    return permutation;
  }

  // Holds Waksman::sort to a stable sort, and returns the order that it revealed.
  Permutation revealed(const std::vector<uint64_t>& keys, size_t width, Random& random) {
    const size_t count = keys.size();
    const Machine machine = machine_for(count, width);
    Memory memory(Waksman::memory_bytes(count));
    Waksman network(count, memory.bytes());
    network.prepare(machine, random);
    std::fill(machine.scratch.begin(), machine.scratch.end(), 0xee);

    Table table(count, width, generator_);
    std::vector<SecretWord> sorted(keys.begin(), keys.end());
    Permutation order(count);
    EXPECT_TRUE(network.sort(machine, sorted, table.rows, order));
    Permutation expected = identity(count);
    std::stable_sort(expected.begin(), expected.end(),
                     [&](uint32_t a, uint32_t b) { return keys[a] < keys[b]; });
    size_t wrong = 0;
    for (size_t i = 0; i < count; i++) {
      wrong += sorted[i].raw() != keys[expected[i]] || !table.moved(expected[i], order[i]);
    }
    EXPECT_EQ(wrong, 0U) << count << " rows";
    return order;
  }

  void check_benes(const Permutation& wanted, unsigned packed_bits) {
    const size_t count = wanted.size();
    const Machine machine = machine_for(count, 4);
    const Network network = Network::benes(count);
    std::vector<SwitchWord> switches(network.words(), 0xffff);
    Permutation sources = wanted;
    set_benes_switches(machine, sources, switches, packed_bits);
    Permutation moved = identity(count);
    move_rows(machine, network, switches.data(),
              {reinterpret_cast<uint8_t*>(moved.data()), count, 4});
    ASSERT_EQ(moved, wanted);
  }
};

TEST_P(Shuffling, KeepsEveryRow) {
  for (const size_t count : kAwkwardCounts) {
    const Permutation permutation = shuffled(count, 68, random_);
    EXPECT_TRUE(count < 17 || permutation != identity(count));
  }
}

TEST_P(Shuffling, IsUniformEvenWhenDrawsCollide) {
  CoarseRandom coarse;
  EXPECT_TRUE(looks_uniform([&] { return shuffled(5, 4, random_); }));
  EXPECT_TRUE(looks_uniform([&] { return shuffled(5, 4, coarse); }));
}

TEST_P(Shuffling, BenesMakesEveryPermutationOfFewItems) {
  for (size_t count = 0; count <= 6; count++) {
    Permutation wanted = identity(count);
    do {
      check_benes(wanted, kPackedIndexBits);
    } while (std::next_permutation(wanted.begin(), wanted.end()));
  }
}

// A rotation links all switches into one cycle, which needs every round of pointer doubling.
TEST_P(Shuffling, BenesMakesRotationsAndRandomPermutations) {
  for (const size_t count : {7, 12, 16, 19, 20, 31, 33, 64, 68, 100, 257, 1000, 1024}) {
    for (const unsigned packed_bits : {kPackedIndexBits, 2U}) {
      Permutation wanted = identity(count);
      std::rotate(wanted.begin(), wanted.begin() + 1, wanted.end());
      check_benes(wanted, packed_bits);
      std::shuffle(wanted.begin(), wanted.end(), generator_);
      check_benes(wanted, packed_bits);
    }
  }
}

TEST_P(Shuffling, WaksmanSortsStably) {
  const auto check = [&](size_t count, size_t width) {
    std::vector<uint64_t> keys(count);
    for (uint64_t& key : keys) key = ~(generator_() % (count / 3 + 1));
    revealed(keys, width, random_);
  };
  for (const size_t count : kAwkwardCounts) {
    check(count, 80);
    check(count, 128);
  }
  check(9001, 256);
}

TEST_P(Shuffling, WaksmanRevealsAUniformOrderWhateverTheKeys) {
  CoarseRandom coarse;
  EXPECT_TRUE(looks_uniform([&] { return revealed({4, 1, 3, 0, 2}, 4, coarse); }));
  EXPECT_TRUE(looks_uniform([&] { return revealed({7, 7, 7, 7, 7}, 4, random_); }));
}

TEST_P(Shuffling, WaksmanIsSpentByOneUse) {
  const Machine machine = machine_for(9, 16);
  Memory memory(Waksman::memory_bytes(9));
  Waksman network(9, memory.bytes());
  Table table(9, 16, generator_);
  std::vector<SecretWord> keys(9, 0);
  Permutation order(9);
  EXPECT_FALSE(network.sort(machine, keys, table.rows, order));
  for (size_t i = 0; i < 9; i++) EXPECT_TRUE(table.moved(i, i));
  network.prepare(machine, random_);
  EXPECT_TRUE(network.sort(machine, keys, table.rows, order));
  EXPECT_FALSE(network.sort(machine, keys, table.rows, order));
}

TEEMS_ON_EVERY_PATH(Shuffling);

}  // namespace
}  // namespace teems::oblivious
