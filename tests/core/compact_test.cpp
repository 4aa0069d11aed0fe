#include <bit>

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

  // Gathers the kept rows piece by piece, into `spare` more places than they need.
  void check_gather(const std::vector<uint8_t>& keep, size_t width, size_t piece, size_t spare) {
    SCOPED_TRACE(testing::Message() << keep.size() << " rows in pieces of " << piece);
    const size_t kept = keep.size() - std::count(keep.begin(), keep.end(), 0);
    const Table table(keep.size(), width, generator_);
    const Table out(kept + spare, width, generator_);
    const Table buffer(std::bit_ceil(std::max(piece, out.rows.count)), width, generator_);
    const Machine machine = machine_for(buffer.rows.count, width);
    SecretWord place = 0;
    for (size_t first = 0; first < keep.size(); first += piece) {
      const size_t count = std::min(piece, keep.size() - first);
      place = gather(machine, {table.rows.data + first * width, count, width},
                     {&keep[first], count}, place, buffer.rows, out.rows);
    }
    ASSERT_EQ(place.raw(), kept);
    const uint8_t* next = out.rows.data;
    for (size_t i = 0; i < keep.size(); i++) {
      ASSERT_TRUE(table.moved(i, i));
      if (keep[i] == 0) continue;
      ASSERT_EQ(std::memcmp(next, &table.before[i * width], width), 0) << "row " << i;
      next += width;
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
      check_gather(keep, 4, 1 + choice % 5, 0);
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

TEST_P(Compaction, GatheredPieceByPiece) {
  for (const size_t count : kAwkwardCounts) {
    for (const unsigned percent : {0, 3, 50, 100}) {
      check_gather(draw(count, percent), 87, count / 3 + 1, 0);
      check_gather(draw(count, percent), 96, count < 100 ? 7 : 512, 3);
    }
  }
  check_gather(draw(5000, 10), 1056, 1024, 0);
}

TEEMS_ON_EVERY_PATH(Compaction);

}  // namespace
}  // namespace teems::oblivious
