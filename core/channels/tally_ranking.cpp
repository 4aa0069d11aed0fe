#include "channels/tally_ranking.hpp"

#include <algorithm>

#include "crypto/generator.hpp"

namespace teems {
namespace {

constexpr uint64_t kCountOffset = 2 * kMostCountNoise;  // Keeps a noisy count above 0.
constexpr unsigned kTieBits = 32;
constexpr size_t kRandomWords = 2048;  // For each thread, in its first-level cache.

Bytes as_writable(std::span<SecretWord> words) {
  return {reinterpret_cast<uint8_t*>(words.data()), words.size_bytes()};
}

// Calls body(begin, end, piece, thread) on as many pieces as there are threads.
template <class Body>
void for_even_pieces(const Context& context, size_t count, const Body& body) {
  const size_t size = divide_up(count, context.plan.params.threads);
  context.machine.workers->for_ranges(count, size, [&](size_t begin, size_t end, size_t thread) {
    body(begin, end, begin / size, thread);
  });
}

}  // namespace

Ranking::Ranking(Schedule& epoch, const Totals& totals)
    : totals_(totals),
      count_noise_(Laplace::for_counts(epoch.plan.params)),
      sum_noise_(Laplace::for_sums(epoch.plan.params)),
      least_count_(epoch.plan.params.tally_keys != 0
                       ? 0
                       : kCountOffset + tally_threshold(epoch.plan.params)),
      picked_(std::min<size_t>(epoch.plan.params.tally_rows, totals.all().size())),
      threads_(epoch.plan.params.threads),
      seeds_(epoch.take<crypto::Key>(threads_)),
      partial_counts_(epoch.take<SecretWord>(threads_)),
      random_(epoch.take<SecretWord>(threads_ * kRandomWords)),
      ranks_(epoch.take_words(totals.all().size())),
      keep_(epoch.take<uint8_t>(ranks_.size())),
      finalists_(epoch.take_rows(epoch.plan.params.servers * picked_, sizeof(Total))),
      final_keys_{epoch.take_words(finalists_.count), epoch.take_words(finalists_.count)},
      final_tape_(epoch.take_tape(finalists_.count)),
      release_(epoch.take<uint8_t>(release_bytes(epoch.plan.params))) {}

void Ranking::schedule(Schedule& epoch) const {
  const auto to_first_server = [picked = picked_](size_t sender, size_t receiver) {
    return Transfer{receiver == 0 ? picked : 0, {0}, {sender * picked}};
  };
  epoch.compute([this](const Context& context) {
    draw_ranks(context);
    pick_highest(context);
  });
  epoch.exchange("tally_highest", {to_first_server, as_rows(totals_.all()), finalists_});
  epoch.compute([this](const Context& context) {
    if (context.server == 0) write_release(context);
  });
}

ConstBytes Ranking::release() const {
  return load<ReleaseHeader>(release_.data()).version == 0 ? ConstBytes{} : release_;
}

std::span<SecretWord> Ranking::random_for(size_t thread) const {
  return random_.subspan(thread * kRandomWords, kRandomWords);
}

// Any item may be its key's last, so each gets noise.
void Ranking::draw_ranks(const Context& context) const {
  const std::span<SecretWord> counts = totals_.counts(context);
  const std::span<Total> totals = totals_.all();
  const size_t words = count_noise_.random_words() + 1;
  const size_t batch = kRandomWords / words;
  context.random.fill({seeds_[0].data(), seeds_.size_bytes()});
  for_even_pieces(
      context, counts.size(), [&](size_t begin, size_t end, size_t piece, size_t thread) {
        crypto::Generator generator(*context.suites[thread], seeds_[piece]);
        seeds_[piece] = {};
        for (; begin < end; begin += batch) {
          const size_t count = std::min(batch, end - begin);
          const std::span<SecretWord> random = random_for(thread).first(count * words);
          generator.fill(as_writable(random));
          for (size_t i = begin; i < begin + count; i++) {
            const SecretWord* own = &random[(i - begin) * words];
            const SecretWord noisy = counts[i] - 1 + kCountOffset + count_noise_.sample(own + 1);
            const SecretBit passes = nonzero(counts[i]) & !less(noisy, least_count_);
            const SecretWord tie = own[0] & (kLow32 - 1);
            ranks_[i] = totals[i].rank =
                ((noisy << kTieBits) | tie | totals[i].rank) & passes.mask();
          }
        }
      });
  for (size_t i = counts.size(); i < totals.size(); i++) ranks_[i] = totals[i].rank = 0;
}

SecretWord Ranking::count_above(const Context& context, SecretWord rank) const {
  std::fill(partial_counts_.begin(), partial_counts_.end(), 0);
  for_even_pieces(context, ranks_.size(), [&](size_t begin, size_t end, size_t piece, size_t) {
    SecretWord count = 0;
    for (const SecretWord each : ranks_.subspan(begin, end - begin)) {
      count = count + ((rank - each) >> 63U);
    }
    partial_counts_[piece] = count;
  });
  SecretWord count = 0;
  for (const SecretWord part : partial_counts_) count = count + part;
  return count;
}

// Finds the lowest rank that is picked bit by bit, which costs far less than a sort.
void Ranking::pick_highest(const Context& context) const {
  const uint64_t highest = context.plan.params.clients + kCountOffset + kMostCountNoise;
  SecretWord lowest = 0;
  for (unsigned bit = kTieBits + std::bit_width(highest); bit-- > 0;) {
    const SecretWord tried = lowest | (uint64_t{1} << bit);
    lowest = select(less(count_above(context, tried - 1), picked_), lowest, tried);
  }
  SecretWord spare = picked_ - count_above(context, lowest);
  for (size_t i = 0; i < ranks_.size(); i++) {
    const SecretWord fits = (equal(ranks_[i], lowest) & nonzero(spare)).as_word();
    spare = spare - fits;
    (((lowest - ranks_[i]) >> 63U) | fits).store_low(keep_[i]);
  }
  oblivious::compact(context.machine, as_rows(totals_.all()), keep_);
}

// The sums play no part in the ranking, so only those that are left need noise.
void Ranking::write_release(const Context& context) const {
  for (size_t i = 0; i < finalists_.count; i++) {
    final_keys_.high[i] = load<Total>(row_at(finalists_, i)).rank ^ ~uint64_t{0};
    final_keys_.low[i] = i;
  }
  oblivious::Tape tape = final_tape_;
  oblivious::sort(context.machine, final_keys_, tape);
  oblivious::replay(context.machine, tape, finalists_);

  const uint32_t rows = context.plan.params.tally_rows;
  const auto mask = totals_.long_key_mask(context);
  const std::span<SecretWord> random = random_for(0).first(sum_noise_.random_words());
  store(release_.data(), ReleaseHeader{1, rows, context.epoch});
  for (size_t i = 0; i < std::min<size_t>(rows, finalists_.count); i++) {
    const auto total = load<Total>(row_at(finalists_, i));
    const SecretWord real = nonzero(total.rank).mask();
    const SecretWord count = (total.rank >> kTieBits) - kCountOffset;
    const TallyRow row = Totals::decoded(total, mask);
    context.random.fill(as_writable(random));
    store(&release_[sizeof(ReleaseHeader) + i * sizeof row],
          TallyRow{{row.key[0] & real, row.key[1] & real},
                   (row.length_and_count | (count << 32U)) & real,
                   (row.value + sum_noise_.sample(random.data())) & real});
  }
  declassify(release_, "a release has the noise that the manifest promises");
}

}  // namespace teems
