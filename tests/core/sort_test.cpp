#include "oblivious_fixture.hpp"

namespace teems::oblivious {
namespace {

using Key = std::pair<uint64_t, uint64_t>;

class Sorting : public OnEveryPath {
 protected:
  // Half are extreme, repeated values, which a signed comparison or a padding key would get wrong.
  uint64_t draw() {
    constexpr uint64_t kEdges[] = {0, 1, (1ULL << 63U) - 1, 1ULL << 63U, ~0ULL - 1, ~0ULL};
    return generator_() % 2 == 0 ? generator_() : kEdges[generator_() % std::size(kEdges)];
  }

  // Holds the keys to std::sort, the rows to the keys, and what is rewound to the rows.
  void check(size_t count, size_t run, size_t width, bool pairs) {
    SCOPED_TRACE(testing::Message() << count << " rows of " << width << " in runs of " << run);
    std::vector<Key> keys(count);
    for (Key& key : keys) key = {draw(), pairs ? draw() : 0};
    for (size_t at = 0; at < count; at += run) std::sort(&keys[at], &keys[at] + run);
    std::vector<SecretWord> high;
    std::vector<SecretWord> low;
    for (const Key& key : keys) {
      high.emplace_back(key.first);
      if (pairs) low.emplace_back(key.second);
    }

    const Machine machine = machine_for(count, width);
    Memory switches(tape_bytes(count, run));
    Tape tape{switches.bytes()};
    run == 1 ? sort(machine, {high, low}, tape) : merge(machine, {high, low}, run, tape);
    Table origins(count, 4, generator_);
    origins.number();
    replay(machine, tape, origins.rows);
    Table table(count, width, generator_);
    replay(machine, tape, table.rows);
    Table verdicts(count, 1, generator_);
    rewind(machine, tape, verdicts.memory.bytes());
    Table answers(count, width, generator_);
    rewind(machine, tape, answers.rows);

    std::vector<Key> expected = keys;
    std::sort(expected.begin(), expected.end());
    ASSERT_TRUE(origins.is_permuted());
    for (size_t i = 0; i < count; i++) {
      const size_t origin = origins.number_at(i);
      ASSERT_EQ(Key(high[i].raw(), pairs ? low[i].raw() : 0), expected[i]) << i;
      ASSERT_EQ(keys[origin], expected[i]) << i;
      ASSERT_TRUE(table.moved(origin, i)) << i;
      ASSERT_TRUE(verdicts.moved(i, origin)) << i;
      ASSERT_TRUE(answers.moved(i, origin)) << i;
    }
  }
};

TEST_P(Sorting, AnyLength) {
  for (size_t count = 0; count < 140; count++) check(count, 1, 16, count % 2 == 0);
  for (const size_t count : kAwkwardCounts) {
    check(count, 1, 64, false);
    check(count, 1, 80, true);
  }
}

TEST_P(Sorting, AnyWidth) {
  for (const size_t width : {1, 2, 3, 4, 15, 17, 31, 32, 63, 65, 119, 256, 272, 1024}) {
    check(333, 1, width, false);
  }
  check(300, 1, 16384, false);
}

TEST_P(Sorting, AcrossManyTiles) {
  check(8192, 1, 256, false);
  check(9001, 1, 256, true);
  check(2500, 1, 1024, false);
  check(70001, 1, 64, false);
}

TEST_P(Sorting, InPanelsOfAnyLength) {
  for (size_t count = 60; count < 140; count++) check(count, 1, count % 2 == 0 ? 64 : 192, false);
}

// Such rows slide onto cache lines, either way, and the bytes around them must not be touched.
TEST_P(Sorting, AtAnyAddress) {
  for (const size_t count : {100, 1024, 2051, 4096}) {
    for (const size_t offset : {1, 16, 48}) {
      const size_t width = count == 2051 ? 1024 : offset == 16 ? 128 : 64;
      std::vector<SecretWord> keys(count);
      for (SecretWord& key : keys) key = draw();
      const Machine machine = machine_for(count, width);
      Memory switches(tape_bytes(count, 1));
      Tape tape{switches.bytes()};
      sort(machine, {keys}, tape);

      Table aligned(count, width, generator_);
      Memory memory(offset + count * width);
      std::vector<uint8_t> expected(memory.bytes().data(), memory.bytes().data() + offset);
      std::ranges::copy(aligned.before, memory.bytes().data() + offset);
      for (const Rows rows : {aligned.rows, {memory.bytes().data() + offset, count, width}}) {
        replay(machine, tape, rows);
        compact(machine, rows, ConstBytes(aligned.before).first(count));
      }
      expected.insert(expected.end(), aligned.rows.data, aligned.rows.data + count * width);
      ASSERT_TRUE(std::ranges::equal(memory.bytes(), expected)) << count << " at " << offset;
    }
  }
}

TEST_P(Sorting, MergesAnyRuns) {
  for (const size_t runs : {0, 1, 2, 3, 4, 6, 7, 13}) {
    for (const size_t run : {2, 63, 64, 65, 273}) check(runs * run, run, 48, (runs + run) % 2 == 0);
  }
  check(72 * 273, 273, 64, true);
  check(3 * 4096, 4096, 64, false);
  check(4 * 4099, 4099, 256, false);
  check(5 * 1500, 1500, 16, true);
  check(2 * 70001, 70001, 8, false);
}

TEST_P(Sorting, InWidePanelsOfAnyLength) {
  for (const size_t count : {511, 512, 513, 575, 576, 577, 1023, 1089, 4097, 4700}) {
    check(count, 1, count % 2 == 0 ? 128 : 384, false);
  }
  check(33000, 1, 128, false);
}

class MergingToExpand : public OnEveryPath {
 protected:
  // About `percent` of the rows have a place, which is their key. The last run has the extra rows.
  void check(size_t runs, size_t run, size_t extra, size_t width, unsigned percent) {
    const size_t count = runs * run + extra;
    SCOPED_TRACE(testing::Message() << count << " rows of " << width << " in runs of " << run);
    std::vector<uint64_t> places(count);
    for (size_t i = 0; i < count; i++) places[i] = generator_() % 100 < percent ? i : kNowhere;
    std::ranges::shuffle(places, generator_);
    for (size_t i = 0; i < runs; i++) {
      std::sort(&places[i * run], places.data() + (i + 1 < runs ? (i + 1) * run : count));
    }

    const Machine machine = machine_for(count, width);
    Memory switches(tape_bytes(count, run, Tape::Kind::merge_to_expand));
    Tape tape{.switches = switches.bytes(), .kind = Tape::Kind::merge_to_expand};
    std::vector<SecretWord> keys(places.begin(), places.end());
    merge(machine, {keys}, run, tape);
    ASSERT_TRUE(std::ranges::is_sorted(keys, {}, [](SecretWord key) { return key.raw(); }));
    Table table(count, width, generator_);
    table.number();
    replay_and_expand(machine, tape, table.rows, keys);
    ASSERT_TRUE(table.is_permuted());
    for (size_t i = 0; i < count; i++) {
      ASSERT_TRUE(places[i] == kNowhere || table.number_at(places[i]) == i) << i;
    }
  }
};

TEST_P(MergingToExpand, FromAnyRuns) {
  for (size_t count = 2; count < 80; count++) check(count, 1, 0, count % 2 == 0 ? 64 : 20, 60);
  for (const size_t runs : {2, 3, 4, 7}) {
    for (const size_t run : {63, 64, 273}) {
      for (const size_t extra : {0, 1, 62}) check(runs, run, extra, 64, runs % 2 == 0 ? 100 : 40);
    }
  }
}

TEST_P(MergingToExpand, AcrossManyTiles) {
  check(577, 1, 0, 128, 3);
  check(17011, 1, 0, 256, 90);
  check(4, 5003, 12, 256, 70);
}

TEEMS_ON_EVERY_PATH(MergingToExpand);

TEST(Tape, TakesUnderTwoBitsForEachSwitch) {
  const size_t count = size_t{1} << 18U;
  EXPECT_LT(8 * tape_bytes(count, 1), 2 * (171 * count / 2));
  EXPECT_LT(tape_bytes(count, count / 4), tape_bytes(count, 1) / 4);
}

TEST(Scratch, NeverFallsAsTheCountRises) {
  for (size_t count = 1; count < 5000; count++) {
    ASSERT_LE(scratch_bytes(count - 1, 256, 1), scratch_bytes(count, 256, 1));
    ASSERT_LE(tape_bytes(count - 1, 1), tape_bytes(count, 1));
  }
}

TEEMS_ON_EVERY_PATH(Sorting);

}  // namespace
}  // namespace teems::oblivious
