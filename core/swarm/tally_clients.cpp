#include "swarm/tally_clients.hpp"

#include <algorithm>
#include <cmath>

#include "channels/tally_noise.hpp"

namespace teems::swarm {
namespace {

// Noise goes beyond this many times its scale with a chance below 2^-57.
constexpr double kScales = 40;

int64_t most_noise(const Params& params, uint64_t moved_by_one_report) {
  if (params.tally_insecure_exact != 0) return 0;
  const double scale = (params.tally_bound == 0 ? 2e6 : 4e6) / params.tally_epsilon;
  return std::llround(std::ceil(kScales * scale * static_cast<double>(moved_by_one_report)));
}

}  // namespace

size_t TallyScript::keys_of(const Params& params) {
  return params.tally_keys != 0 ? params.tally_keys : std::max(params.clients, params.tally_rows);
}

size_t TallyScript::bytes(const Params& params) {
  return params.clients * sizeof(Report) + keys_of(params) * sizeof(Total);
}

TallyScript::TallyScript(Script& script)
    : params(script.plan.params), script_(&script), reports_(params.clients) {}

// Clients take the window's epochs in turn. One that is away or has nothing yet reports later.
void TallyScript::advance() {
  const uint64_t epoch = script_->epoch;
  const uint64_t place = (epoch - 1) % params.tally_window;
  const int64_t bound = params.tally_bound;
  for (uint32_t client = 0; client < params.clients; client++) {
    Report& report = reports_[client];
    if (place == 0) report = {};
    if (report.epoch != 0 || client % params.tally_window > place) continue;
    const uint32_t key = script_->traffic.reported_key(client, epoch);
    const auto written = key == kNobody ? std::nullopt : script_->take_message(client);
    if (!written) continue;
    // A third of the values are above the bound.
    const auto value = static_cast<int64_t>(mix(epoch * kGolden + client) % (3 * bound + 2));
    report = {epoch, *written, static_cast<uint32_t>(key % keys_of(params)), value - bound};
  }
}

const TallyScript::Report* TallyScript::report_of(uint32_t client) const {
  return reports_[client].epoch == script_->epoch ? &reports_[client] : nullptr;
}

// The longest keys take another way through the enclave, so every other one is that long.
uint64_t TallyScript::key_bytes(uint64_t key) const {
  if (params.tally_keys != 0) return kPollKeyBytes;
  return key % 2 == 0 ? sizeof(uint32_t) : kTallyKeyBytes;
}

TallyRow TallyScript::row_of(const Report& report) const {
  return {{report.key, 0}, key_bytes(report.key) + 1, static_cast<uint64_t>(report.value)};
}

uint64_t TallyScript::waiting(uint32_t home) const {
  uint64_t count = 0;
  if (script_->epoch % params.tally_window == 0) return 0;
  for (size_t client = home; client < params.clients; client += params.servers) {
    count += reports_[client].epoch != 0 ? 1 : 0;
  }
  return count;
}

std::vector<TallyScript::Total> TallyScript::true_totals() const {
  std::vector<Total> totals(keys_of(params));
  for (const Report& report : reports_) {
    if (report.epoch == 0) continue;
    totals[report.key].count++;
    totals[report.key].sum += std::min<int64_t>(report.value, params.tally_bound);
  }
  return totals;
}

void TallyScript::check(ConstBytes release, DeliveryCounter& counter) const {
  if (release.size() != release_bytes(params) ||
      load<ReleaseHeader>(release.data()).epoch != script_->epoch) {
    counter.counts.wrong++;
    return;
  }
  std::vector<Total> totals = true_totals();
  const bool is_poll = params.tally_keys != 0;
  const int64_t threshold = is_poll ? INT32_MIN : static_cast<int64_t>(tally_threshold(params));
  const int64_t count_noise = most_noise(params, 1);
  int64_t lowest = INT32_MAX;
  size_t rows = 0;
  for (size_t at = sizeof(ReleaseHeader); at < release.size(); at += sizeof(TallyRow)) {
    const auto row = load<TallyRow>(&release[at]);
    const uint64_t length = row.length_and_count.raw() & kLow32;
    if (length == 0) continue;
    const uint64_t key = row.key[0].raw();
    const int64_t count = static_cast<int32_t>(row.length_and_count.raw() >> 32U);
    if (key >= totals.size() || row.key[1].raw() != 0 || length != key_bytes(key) + 1) {
      counter.counts.wrong++;
      continue;
    }
    Total& total = totals[key];
    const auto sum_error = static_cast<int64_t>(row.value.raw() - total.sum);
    const int64_t sum_noise = most_noise(params, params.tally_bound);
    if (total.is_released || (total.count == 0 && !is_poll) || count > lowest ||
        count < threshold || std::abs(count - total.count) > count_noise || sum_error > sum_noise ||
        sum_error < -sum_noise) {
      counter.counts.wrong++;
    }
    total.is_released = true;
    lowest = count;
    rows++;
  }
  const int64_t most_left_out = (rows == params.tally_rows ? lowest : threshold - 1) + count_noise;
  for (const Report& report : reports_) {
    if (report.epoch == 0) continue;
    const Total& total = totals[report.key];
    if (total.is_released) {
      counter.count_delivery(report.written_seconds);
    } else {
      (total.count > most_left_out ? counter.counts.missing : counter.counts.dropped)++;
    }
  }
}

void TallyClients::write_bundle(size_t offset, Bytes bundle) {
  const auto client = static_cast<uint32_t>(offset * tally_->params.servers + home_);
  if (const TallyScript::Report* report = tally_->report_of(client)) {
    store(&bundle[report_at_], tally_->row_of(*report));
    counter_.counts.sent++;
  }
}

void TallyClients::read_mailbox(size_t /*offset*/, ConstBytes mailbox) {
  if (load<Notice>(mailbox.data()).included != 1) counter_.counts.wrong++;
}

}  // namespace teems::swarm
