#include "channels/tally_totals.hpp"

#include <algorithm>

namespace teems {
namespace {

using Code = std::array<SecretWord, 2>;

// The code of no report, in both words. No short key has such a length.
constexpr SecretWord kNoCode = ~uint64_t{0};
constexpr unsigned kLengthShift = 56;
// The word that follows a code through the sort: the value, then these two bits.
constexpr unsigned kCountedBit = 1;
constexpr unsigned kValueShift = 2;

// The first `length` bytes, and zeros.
Code cut_key(const Code& key, SecretWord length) {
  SecretWord beyond = kNoCode;
  for (unsigned bit = 0; bit < 3; bit++) {
    beyond = select(SecretBit::lowest_of(length >> bit), beyond << (8U << bit), beyond);
  }
  const SecretWord within = beyond ^ kNoCode;
  const SecretWord second = SecretBit::lowest_of(length >> 3U).mask();
  const SecretWord whole = SecretBit::lowest_of(length >> 4U).mask();
  return {key[0] & (within | second | whole), key[1] & ((within & second) | whole)};
}

// The value, within ±bound, plus the bound.
SecretWord clipped(SecretWord value, uint64_t bound) {
  const SecretWord limit = (!SecretBit::lowest_of(value >> 63U)).mask() & (2 * bound);
  return select(less(2 * bound, value + bound), limit, value + bound);
}

Transfer to_previous_server(size_t sender, size_t receiver) {
  return {receiver + 1 == sender ? 1U : 0U, {0}, {1}};
}

// A poll's keys are sorted with the reports, so that each has a total even if no one chose it.
size_t tally_items(const Plan& plan) { return plan.max_clients + plan.params.tally_keys; }

std::span<Total> take_totals(Schedule& epoch) {
  const Columns columns(epoch.plan.params.servers, tally_items(epoch.plan));
  const Rows rows = epoch.take_rows(columns.items + columns.edge, sizeof(Total));
  return {reinterpret_cast<Total*>(rows.data), rows.count};
}

}  // namespace

Totals::Totals(Schedule& epoch, const Home& home)
    : home_(home),
      reports_(epoch.take<TallyRow>(epoch.plan.max_clients)),
      order_(epoch, tally_items(epoch.plan), 0, sizeof(SecretWord)),
      totals_(take_totals(epoch)),
      first_codes_(epoch.take<Code>(2)) {}

void Totals::schedule(Schedule& epoch) const {
  epoch.compute([*this](const Context& context) { write_keys(context); });
  order_.sort(epoch, "tally");
  order_.bring_rows(epoch, "tally_values");
  epoch.compute([*this](const Context& context) { start_sums(context); });
  order_.scan(epoch, "tally_sums", oblivious::Scan::sum, 0);
  epoch.compute([*this](const Context& context) { start_counts(context); });
  order_.scan(epoch, "tally_counts", oblivious::Scan::sum, 0);
  epoch.exchange("tally_ends", {to_previous_server, as_rows(first_codes_), as_rows(first_codes_)});
  epoch.compute([*this](const Context& context) { mark_last_of_each_key(context); });
}

Code Totals::long_key_mask(const Context& context) const {
  constexpr std::array<uint8_t, 11> kDomain{'T', 'E', 'E', 'M', 'S', ' ', 't', 'a', 'l', 'l', 'y'};
  std::array<uint8_t, kDomain.size() + sizeof(crypto::Key)> input;
  std::copy(home_.fleet_key().begin(), home_.fleet_key().end(),
            std::copy(kDomain.begin(), kDomain.end(), input.begin()));
  return load<Code>(context.suites[0]->sha256(input).data());
}

TallyRow Totals::decoded(const Total& total, const Code& mask) {
  const SecretBit is_long = SecretBit::lowest_of(total.rank);
  const SecretWord length = total.code[1] >> kLengthShift;
  return {{total.code[0] ^ (mask[0] & is_long.mask()),
           total.code[1] ^ select(is_long, mask[1], length << kLengthShift)},
          select(is_long, kTallyKeyBytes, length) + 1,
          total.sum};
}

void Totals::write_keys(const Context& context) const {
  const oblivious::Keys keys = order_.keys();
  const Rows rows = order_.rows();
  const uint64_t bound = context.plan.params.tally_bound;
  const size_t listed = context.plan.params.tally_keys;
  const Code mask = long_key_mask(context);
  // Whatever is wrong with a report makes it none.
  context.for_each(reports_.size(), [=, reports = reports_](size_t i) {
    const TallyRow report = reports[i];
    reports[i] = {};
    const SecretWord length = (report.length_and_count & kLow32) - 1;
    const Code key = cut_key(report.key, length);
    const SecretBit is_long = equal(length, kTallyKeyBytes);
    const SecretBit counts = listed == 0 ? less(length, kTallyKeyBytes + 1)
                                         : equal(length, kPollKeyBytes) & less(key[0], listed);
    const SecretWord none = (!counts).mask();
    keys.high[i] = (key[0] ^ (mask[0] & is_long.mask())) | none;
    keys.low[i] = (key[1] ^ select(is_long, mask[1], length << kLengthShift)) | none;
    const SecretWord flags = is_long.as_word() | (1U << kCountedBit);
    store(row_at(rows, i), ((clipped(report.value, bound) << kValueShift) | flags) & counts.mask());
  });
  for (size_t i = reports_.size(); i < rows.count; i++) {
    const size_t number = i - reports_.size();
    keys.high[i] = number < listed ? number : kNoCode;
    keys.low[i] = number < listed ? kPollKeyBytes << kLengthShift : kNoCode;
    store(row_at(rows, i), SecretWord{0});
  }
}

void Totals::start_sums(const Context& context) const {
  const FleetSort::Stretch own = order_.sorted(context);
  const uint64_t bound = context.plan.params.tally_bound;
  context.for_each(own.values.size(), [own, bound](size_t i) {
    const auto word = load<SecretWord>(row_at(own.rows, i));
    const SecretBit counts = SecretBit::lowest_of(word >> kCountedBit);
    own.values[i] = (word >> kValueShift) - (counts.mask() & bound);
  });
  first_codes_[0] = {own.keys.high[0], own.keys.low[0]};
  first_codes_[1] = {kNoCode, kNoCode};
}

void Totals::start_counts(const Context& context) const {
  const FleetSort::Stretch own = order_.sorted(context);
  context.for_each(own.values.size(), [own, totals = totals_](size_t i) {
    const auto word = load<SecretWord>(row_at(own.rows, i));
    totals[i] = {{own.keys.high[i], own.keys.low[i]}, word & 1, own.values[i]};
    own.values[i] = (word >> kCountedBit) & 1;
  });
}

// The fleet's last item is followed by no code, so the items without one have no last.
void Totals::mark_last_of_each_key(const Context& context) const {
  const FleetSort::Stretch own = order_.sorted(context);
  const auto mark = [own](size_t i, const Code& next) {
    const SecretBit is_last = nonzero((own.keys.high[i] ^ next[0]) | (own.keys.low[i] ^ next[1]));
    own.values[i] = (own.values[i] + 1) & is_last.mask();
  };
  const size_t last = own.values.size() - 1;
  context.for_each(last, [own, mark](size_t i) {
    mark(i, {own.keys.high[i + 1], own.keys.low[i + 1]});
  });
  mark(last, first_codes_[1]);
}

}  // namespace teems
