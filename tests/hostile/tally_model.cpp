#include "tally_model.hpp"

#include <utility>

namespace teems::hostile {
namespace {

struct PlainTallyRow {
  std::array<uint8_t, kTallyKeyBytes> key;
  uint32_t length;
  int32_t count;
  int64_t value;
};

using PlainTotals = std::map<Buffer, std::pair<int64_t, int64_t>>;  // Count and sum, by key.

Buffer key_in(const PlainTallyRow& row) {
  return {row.key.data(), row.key.data() + row.length - 1};
}

PlainTotals totals_of(const Params& params, const std::map<uint32_t, Buffer>& reports) {
  PlainTotals totals;
  for (uint8_t key = 0; key < params.tally_keys; key++) totals[{key, 0}];
  const int64_t bound = params.tally_bound;
  for (const auto& [id, bytes] : reports) {
    const auto report = load<PlainTallyRow>(bytes.data());
    if (report.length > kTallyKeyBytes + 1) continue;
    if (params.tally_keys != 0 && !totals.contains(key_in(report))) continue;
    auto& [count, sum] = totals[key_in(report)];
    count++;
    sum += std::clamp(report.value, -bound, bound);
  }
  return totals;
}

PlainTotals totals_in(const Buffer& release) {
  PlainTotals totals;
  for (size_t at = sizeof(ReleaseHeader); at < release.size(); at += sizeof(PlainTallyRow)) {
    const auto row = load<PlainTallyRow>(&release[at]);
    const size_t used = row.length == 0 ? 0 : row.length - 1;
    require(used <= kTallyKeyBytes && (row.length != 0 || (row.count == 0 && row.value == 0)) &&
                std::all_of(row.key.begin() + used, row.key.end(), std::logical_not()),
            "a release's padding is not blank");
    if (row.length == 0) continue;
    require(totals.try_emplace(key_in(row), row.count, row.value).second, "a key has two rows");
  }
  return totals;
}

}  // namespace

size_t TallyModel::check(Fleet& fleet, uint64_t epoch, const std::map<uint32_t, Buffer>& included) {
  Node& first = fleet.node(0);
  const Params& params = first.plan.params;
  for (const auto& [id, bundle] : included) {
    const Buffer report(bundle.end() - sizeof(TallyRow), bundle.end());
    if (load<PlainTallyRow>(report.data()).length != 0) reports_[id] = report;
  }
  for (size_t server = 1; server < params.servers; server++) {
    require(fleet.node(server).seal(Sealable::tally).empty(), "a second server has a release");
  }
  const Buffer release = first.seal(Sealable::tally);
  const bool is_due = epoch % params.tally_window == 0;
  if (release.empty() || load<ReleaseHeader>(release.data()).epoch != epoch) {
    require(!is_due || first.stage() != Stage::release, "a window ended without a release");
    return 0;
  }
  require(is_due, "there was a release within a window");
  require(totals_in(release) == totals_of(params, reports_), "a release differs from the model");
  return std::exchange(reports_, {}).size();
}

}  // namespace teems::hostile
