#include "oblivious_fixture.hpp"

namespace teems::oblivious {
namespace {

class Splitting : public OnEveryPath {
 protected:
  // Every run gets at most `run` items, and about `free` in 8 may go anywhere.
  std::vector<uint64_t> draw_runs(size_t runs, size_t run, unsigned free) {
    std::vector<uint64_t> wanted(runs * run);
    for (size_t i = 0; i < wanted.size(); i++) {
      wanted[i] = generator_() % 8 < free ? kNowhere : i / run;
    }
    std::ranges::shuffle(wanted, generator_);
    return wanted;
  }

  // If all fit, holds the rows to their runs and the words to the way there and back.
  bool fits(const std::vector<uint64_t>& wanted, size_t run, Tape::Kind kind) {
    const size_t count = wanted.size();
    const Machine machine = machine_for(count, 64);
    Memory switches(tape_bytes(count, run, kind));
    const Tape tape{switches.bytes(), count, run, kind};
    std::vector<SecretWord> words(wanted.begin(), wanted.end());
    if (split(machine, words, tape).as_word().raw() == 0) return false;

    Table table(count, 64, generator_);
    table.number();
    rewind(machine, tape, table.rows);
    EXPECT_TRUE(table.is_permuted());
    for (size_t i = 0; i < count; i++) words[i] = table.number_at(i);
    replay(machine, tape, words);
    size_t faults = 0;
    for (size_t i = 0; i < count; i++) {
      const size_t origin = table.number_at(i);
      faults += words[i].raw() != i || (wanted[origin] != kNowhere && wanted[origin] != i / run);
      faults += kind == Tape::Kind::stable_split && i % run != 0 && table.number_at(i - 1) > origin;
    }
    EXPECT_EQ(faults, 0U) << count << " in runs of " << run;
    return true;
  }
};

TEST_P(Splitting, IntoAnyRuns) {
  for (const auto kind : {Tape::Kind::stable_split, Tape::Kind::loose_split}) {
    for (const size_t runs : {1, 2, 3, 4, 7, 13}) {
      for (const size_t run : {1, 2, 9, 64, 273}) {
        for (const unsigned free : {0, 1, 8}) {
          EXPECT_TRUE(fits(draw_runs(runs, run, free), run, kind));
        }
      }
    }
    EXPECT_TRUE(fits(draw_runs(72, 273, 4), 273, kind));
    EXPECT_TRUE(fits(draw_runs(3, 9001, 1), 9001, kind));
  }
}

TEST_P(Splitting, NoticesOneItemTooMany) {
  for (const size_t runs : {2, 3, 5, 8}) {
    for (uint64_t full = 0; full < runs; full++) {
      std::vector<uint64_t> wanted(runs * 20, kNowhere);
      std::fill_n(wanted.begin(), 20, full);
      std::ranges::shuffle(wanted, generator_);
      EXPECT_TRUE(fits(wanted, 20, Tape::Kind::loose_split));
      *std::ranges::find(wanted, kNowhere) = full;
      EXPECT_FALSE(fits(wanted, 20, Tape::Kind::loose_split));
    }
  }
}

TEEMS_ON_EVERY_PATH(Splitting);

}  // namespace
}  // namespace teems::oblivious
