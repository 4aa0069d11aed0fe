// Sorts a window's reports across the fleet, and counts and sums each key.
#pragma once

#include "enclave/channel.hpp"
#include "enclave/fleet_sort.hpp"
#include "enclave/tally_layout.hpp"

namespace teems {

// A key's code, which is what is sorted, and what is known of the key so far.
//
// Keys of up to 16 bytes need a little more than 128 bits. So a shorter key has its length in its
// last byte, and a long one is masked with a secret of the fleet, which keeps the two kinds apart.
struct Total {
  std::array<SecretWord, 2> code;
  SecretWord rank;  // Its lowest bit is set for a long key.
  SecretWord sum;
};

// Only points to its memory.
class Totals {
 public:
  Totals(Schedule& epoch, const Home& home);

  // Zeros for a client without one.
  [[nodiscard]] TallyRow& report_of(size_t local) const { return reports_[local]; }

  // Nine rounds. They erase the reports first, so that none can be counted again.
  void schedule(Schedule& epoch) const;

  // Afterwards, this server's stretch of the order, then padding. All servers' are equally long.
  [[nodiscard]] std::span<Total> all() const { return totals_; }
  // For each of the stretch, its key's count + 1 if it is that key's last, and otherwise 0.
  [[nodiscard]] std::span<SecretWord> counts(const Context& context) const {
    return order_.sorted(context).values;
  }

  [[nodiscard]] std::array<SecretWord, 2> long_key_mask(const Context& context) const;
  // The key and its length, as a release has them.
  static TallyRow decoded(const Total& total, const std::array<SecretWord, 2>& mask);

 private:
  void write_keys(const Context& context) const;
  void start_sums(const Context& context) const;
  void start_counts(const Context& context) const;
  void mark_last_of_each_key(const Context& context) const;

  Home home_;
  std::span<TallyRow> reports_;
  FleetSort order_;
  std::span<Total> totals_;
  std::span<std::array<SecretWord, 2>> first_codes_;  // This server's, and the next one's.
};

}  // namespace teems
