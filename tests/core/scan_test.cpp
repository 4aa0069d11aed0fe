#include "oblivious/scan.hpp"

#include "oblivious_fixture.hpp"

namespace teems::oblivious {
namespace {

constexpr Scan kScans[] = {Scan::sum, Scan::min, Scan::max, Scan::copy};

std::vector<uint64_t> plain_scan(Scan kind, std::vector<uint64_t> values, ConstBytes starts) {
  for (size_t i = 1; i < values.size(); i++) {
    if (starts[i] != 0) continue;
    if (kind == Scan::sum) values[i] += values[i - 1];
    if (kind == Scan::min) values[i] = std::min(values[i], values[i - 1]);
    if (kind == Scan::max) values[i] = std::max(values[i], values[i - 1]);
    if (kind == Scan::copy) values[i] = values[i - 1];
  }
  return values;
}

std::vector<uint64_t> opened(const std::vector<SecretWord>& words) {
  std::vector<uint64_t> values;
  for (const SecretWord word : words) values.push_back(declassify(word, "a test reads it"));
  return values;
}

class Scanning : public OnEveryPath {
 protected:
  // Any byte but zero starts a segment.
  std::vector<uint8_t> draw_starts(size_t count, size_t mean_length) {
    std::vector<uint8_t> starts(count);
    for (uint8_t& byte : starts)
      byte = generator_() % mean_length == 0 ? 1 + generator_() % 255 : 0;
    return starts;
  }
  std::vector<uint64_t> draw_values(size_t count) {
    std::vector<uint64_t> values(count);
    std::generate(values.begin(), values.end(), std::ref(generator_));
    return values;
  }

  void check(size_t count, size_t mean_length) {
    const auto starts = draw_starts(count, mean_length);
    const auto values = draw_values(count);
    for (const Scan kind : kScans) {
      std::vector<SecretWord> words(values.begin(), values.end());
      scan(machine_for(0, 1), kind, words, starts);
      ASSERT_EQ(opened(words), plain_scan(kind, values, starts)) << count << " by " << mean_length;
    }
  }

  void check_rows(size_t count, size_t width, size_t mean_length) {
    const auto starts = draw_starts(count, mean_length);
    Table table(count, width, generator_);
    copy_first_rows(machine_for(0, 1), table.rows, starts);
    for (size_t i = 0, first = 0; i < count; i++) {
      if (starts[i] != 0) first = i;
      ASSERT_TRUE(table.moved(first, i)) << i << " of " << count << " rows of " << width;
    }
  }
};

TEST_P(Scanning, AnyLength) {
  for (const size_t count : kAwkwardCounts) {
    for (const size_t mean_length : {1, 4, 10000}) check(count, mean_length);
  }
}

TEST_P(Scanning, SegmentsCrossThePiecesOfThreads) {
  for (const size_t mean_length : {3, 30000, 1000000000}) check(100001, mean_length);
  check(65537, 1000000000);
}

TEST_P(Scanning, WholeRows) {
  for (const size_t count : kAwkwardCounts) check_rows(count, 21, 4);
  for (const size_t width : {1, 7, 8, 256}) check_rows(99, width, 4);
  for (const size_t mean_length : {3, 300, 1000000000}) check_rows(1000, 1027, mean_length);
}

TEST_P(Scanning, ACarryContinuesAScanThatWasCutAnywhere) {
  const size_t count = 40;
  const auto starts = draw_starts(count, 6);
  const auto values = draw_values(count);
  for (const Scan kind : kScans) {
    for (size_t cut = 1; cut <= count; cut++) {
      std::vector<SecretWord> words(values.begin(), values.end());
      const auto rest = std::span(words).subspan(cut);
      scan(machine_for(0, 1), kind, std::span(words).first(cut), starts);
      scan(machine_for(0, 1), kind, rest, std::span(starts).subspan(cut));
      carry_into(kind, words[cut - 1], rest, std::span(starts).subspan(cut));
      ASSERT_EQ(opened(words), plain_scan(kind, values, starts)) << cut;
    }
  }
}

TEST_P(Scanning, StartsAreWhereEitherWordOfTheKeyChanges) {
  for (const size_t count : {0, 1, 3, 65, 70001}) {
    std::vector<std::pair<uint64_t, uint64_t>> keys(count);
    std::vector<SecretWord> high;
    std::vector<SecretWord> low;
    for (auto& key : keys) {
      key = {generator_() % 2 << 63U, generator_() % 2};
      high.emplace_back(key.first);
      low.emplace_back(key.second);
    }
    std::vector<uint8_t> by_high(count, 9);
    std::vector<uint8_t> by_both(count, 9);
    find_starts(machine_for(0, 1), {high}, by_high);
    find_starts(machine_for(0, 1), {high, low}, by_both);
    for (size_t i = 0; i < count; i++) {
      ASSERT_EQ(by_high[i], i == 0 || keys[i].first != keys[i - 1].first) << i;
      ASSERT_EQ(by_both[i], i == 0 || keys[i] != keys[i - 1]) << i;
    }
  }
}

TEEMS_ON_EVERY_PATH(Scanning);

}  // namespace
}  // namespace teems::oblivious
