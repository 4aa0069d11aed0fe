// The experiments' check of a release must be able to fail.
#include "swarm/tally_clients.hpp"

#include <gtest/gtest.h>

#include <functional>

namespace teems::swarm {
namespace {

struct PlainRow {
  std::array<uint64_t, 2> key;
  uint32_t length;
  int32_t count;
  int64_t sum;
};
using Table = std::vector<PlainRow>;

// 10,000 clients report Zipf keys, of which the three commonest are due.
uint64_t faults_after(bool exact, const std::function<void(Table&)>& change) {
  Params params{1, 10000, 1, 1, 64, 0, 0, 0, 0};
  params.tally_window = params.tally_delta_digits = 1;
  params.tally_bound = params.tally_delta_places = 6;
  params.tally_rows = 3;
  params.tally_epsilon = 4000000;
  params.tally_insecure_exact = exact ? 1 : 0;
  Script script(params, {.traffic = "zipf"});
  TallyScript tally(script);
  script.advance(0);
  tally.advance();
  Table table(9);
  for (uint32_t client = 0; client < params.clients; client++) {
    const TallyScript::Report& report = *tally.report_of(client);
    if (report.key >= table.size()) continue;
    const auto sent = load<PlainRow>(bytes_of(tally.row_of(report)).data());
    PlainRow& row = table[report.key];
    row = {sent.key, sent.length, row.count + 1, row.sum + std::min<int64_t>(sent.sum, 6)};
  }
  change(table);
  std::vector<uint8_t> release(release_bytes(params));
  store(release.data(), ReleaseHeader{1, 3, 1});
  store(&release[sizeof(ReleaseHeader)], std::array{table[0], table[1], table[2]});
  DeliveryCounter counter;
  tally.check(release, counter);
  return counter.counts.wrong + counter.counts.missing;
}

TEST(TallyCheck, AllowsOnlyTheErrorThatNoiseExplains) {
  for (const bool exact : {true, false}) {
    EXPECT_EQ(faults_after(exact, [](Table&) {}), 0U);
    EXPECT_EQ(faults_after(exact, [](Table& rows) { rows[1].count++; }) > 0, exact);
    EXPECT_EQ(faults_after(exact, [](Table& rows) { rows[1].sum--; }) > 0, exact);
    EXPECT_GT(faults_after(exact, [](Table& rows) { rows[1].count += 41; }), 0U);
    EXPECT_GT(faults_after(exact, [](Table& rows) { rows[1].sum -= 241; }), 0U);
  }
}

TEST(TallyCheck, NoticesAKeyThatIsMissingRepeatedMisplacedOrUnknown) {
  for (const bool exact : {true, false}) {
    EXPECT_GT(faults_after(exact, [](Table& rows) { rows[2] = {}; }), 0U);
    EXPECT_GT(faults_after(exact, [](Table& rows) { rows[2] = rows[8]; }), 0U);
    EXPECT_GT(faults_after(exact, [](Table& rows) { rows[2] = rows[1]; }), 0U);
    EXPECT_GT(faults_after(exact, [](Table& rows) { std::swap(rows[1], rows[2]); }), 0U);
    EXPECT_GT(faults_after(exact, [](Table& rows) { rows[1].key[1] = 1; }), 0U);
  }
}

}  // namespace
}  // namespace teems::swarm
