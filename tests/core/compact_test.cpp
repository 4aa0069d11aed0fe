#include "oblivious_fixture.hpp"

namespace teems::oblivious {
namespace {

class Compaction : public OnEveryPath {
 protected:
  // Compacts the kept rows, and expands other rows to their places.
  void check(const std::vector<uint8_t>& keep, size_t width) {
    const size_t count = keep.size();
    SCOPED_TRACE(testing::Message() << count << " rows of " << width);
    std::vector<size_t> places;
    for (size_t i = 0; i < count; i++) {
      if (keep[i] != 0) places.push_back(i);
    }
    const Machine machine = machine_for(count, width);

    Table packed(count, width, generator_);
    packed.number();
    ASSERT_EQ(compact(machine, packed.rows, keep).raw(), places.size());

    Table spread(count, width, generator_);
    spread.number();
    std::vector<SecretWord> positions(places.begin(), places.end());
    positions.resize(count, kNowhere);
    expand(machine, spread.rows, positions);

    ASSERT_TRUE(packed.is_permuted());
    ASSERT_TRUE(spread.is_permuted());
    for (size_t i = 0; i < places.size(); i++) {
      ASSERT_EQ(packed.number_at(i), places[i]);
      ASSERT_EQ(spread.number_at(places[i]), i);
    }
  }

  std::vector<uint8_t> draw(size_t count, unsigned percent) {
    std::vector<uint8_t> keep(count);
    for (uint8_t& byte : keep) byte = generator_() % 100 < percent ? 1 + generator_() % 255 : 0;
    return keep;
  }
};

TEST_P(Compaction, EveryChoiceAmongFewRows) {
  for (size_t count = 0; count <= 10; count++) {
    for (size_t choice = 0; choice < size_t{1} << count; choice++) {
      std::vector<uint8_t> keep(count);
      for (size_t i = 0; i < count; i++) keep[i] = (choice >> i) % 2;
      check(keep, 4);
    }
  }
}

TEST_P(Compaction, AnyLengthAndDensity) {
  for (const size_t count : kAwkwardCounts) {
    for (const unsigned percent : {0, 3, 50, 97, 100}) check(draw(count, percent), 87);
  }
}

TEST_P(Compaction, InPanelsOfAnyLength) {
  for (size_t count = 60; count < 140; count++) check(draw(count, 50), 64);
  for (const size_t count : kAwkwardCounts) check(draw(count, 60), 1024);
}

TEST_P(Compaction, AcrossManyTiles) {
  check(draw(16384, 50), 256);
  check(draw(20011, 70), 256);
  check(draw(70001, 30), 64);
}

TEEMS_ON_EVERY_PATH(Compaction);

}  // namespace
}  // namespace teems::oblivious
