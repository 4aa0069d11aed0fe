// Adds noise to the totals, and brings the highest to server 0, which makes the release of them.
//
// A rank is the noisy count, then random bits. Should even those tie, the lower code comes first.
// So the order depends on nothing but the keys and their noisy counts, and not on where a key lay.
#pragma once

#include "channels/tally_noise.hpp"
#include "channels/tally_totals.hpp"

namespace teems {

class Ranking {
 public:
  Ranking(Schedule& epoch, const Totals& totals);

  // One round. The object must outlive the schedule's runs.
  void schedule(Schedule& epoch) const;
  // The last one, which is public. Empty until server 0 has made one, and on the other servers.
  [[nodiscard]] ConstBytes release() const;

 private:
  [[nodiscard]] std::span<SecretWord> random_for(size_t thread) const;
  void draw_ranks(const Context& context) const;
  [[nodiscard]] SecretWord count_above(const Context& context, SecretWord rank) const;
  void pick_highest(const Context& context) const;
  void write_release(const Context& context) const;

  Totals totals_;
  Laplace count_noise_;
  Laplace sum_noise_;
  uint64_t least_count_;  // With kCountOffset, as in a rank.
  size_t picked_;         // By each server.
  size_t threads_;
  std::span<crypto::Key> seeds_;  // One for each thread, as is the next.
  std::span<SecretWord> partial_counts_;
  std::span<SecretWord> random_;
  std::span<SecretWord> ranks_;  // 0 for what is not to be released.
  Bytes keep_;
  Rows finalists_;
  oblivious::Keys final_keys_;
  oblivious::Tape final_tape_;
  Bytes release_;
};

}  // namespace teems
