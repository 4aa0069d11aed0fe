#include "channels/mail_incarnations.hpp"
#include "oblivious_fixture.hpp"

namespace teems {
namespace {

using oblivious::Simd;

// The last that began by then, which is how a start that ran no epoch is passed over.
IncarnationId plainly(const RestartHistory& restarts, uint64_t epoch) {
  IncarnationId id{};
  for (const Incarnation& each : std::span(restarts.history).first(restarts.incarnations)) {
    if (each.first_epoch <= epoch) id = each.id;
  }
  return id;
}

TEST(IncarnationIndex, FindsEveryEpochInHistoriesOfAnyLength) {
  std::mt19937_64 generator(1);
  const auto restarts = std::make_unique<RestartHistory>();
  const auto index = std::make_unique<IncarnationIndex>();
  for (const size_t count : {1, 2, 3, 8, 9, 17, 100, 513, 1023, 1024, 1024, 5}) {
    const uint64_t oldest = count % 2 == 0 ? 1 : (uint64_t{1} << 32U) - count / 2;
    uint64_t newest = oldest;
    restarts->incarnations = count;
    for (size_t i = 0; i < count; i++, newest += generator() % 3) {
      restarts->history[i] = {{generator(), generator()}, newest};
    }
    index->update(*restarts);

    std::vector<SecretWord> epochs = {0, kLow48};
    for (uint64_t epoch = oldest - 1; epoch <= newest; epoch++) epochs.emplace_back(epoch);
    for (const Simd simd : platform::available_simd()) {
      for (std::span<const SecretWord> left = epochs; !left.empty();) {
        std::array<IncarnationIndex::Id, IncarnationIndex::kMostEpochs> ids;
        const auto asked = left.first(std::min(left.size(), 1 + generator() % ids.size()));
        index->find(simd, asked, ids.data());
        for (size_t i = 0; i < asked.size(); i++) {
          ASSERT_EQ((IncarnationId{ids[i][0].raw(), ids[i][1].raw()}),
                    plainly(*restarts, asked[i].raw()))
              << asked[i].raw() << " among " << count;
        }
        left = left.subspan(asked.size());
      }
    }
  }
}

}  // namespace
}  // namespace teems
