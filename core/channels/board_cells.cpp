#include "channels/board_cells.hpp"

#include <algorithm>
#include <utility>

#include "oblivious/scan.hpp"

namespace teems {
namespace {

constexpr size_t kOverwrittenBytesInATask = size_t{1} << 20U;

}  // namespace

Cells::Cells(Schedule& epoch, const Home& home)
    : home_(home), keep_(epoch.plan.params.post_keep), post_out_(epoch.plan.params.post_out) {
  const Plan& plan = epoch.plan;
  const size_t width = BoardLayout(plan.params).cell_bytes();
  const size_t uploads = plan.params.clients * post_out_;
  cells_ = epoch.take_rows((plan.max_clients + spare_banks(plan.params)) * keep_, width);
  arriving_ = epoch.take_rows(plan.max_clients * post_out_, width);
  seeds_ = epoch.take<crypto::Key>(plan.params.servers);
  blocks_ = epoch.take<SecretWord>(2 * uploads);
  order_ = {epoch.take_words(uploads), epoch.take_words(uploads)};
  tape_ = epoch.take_tape(uploads);
}

void Cells::schedule_posting(Schedule& epoch) const {
  epoch.compute([*this](const Context& context) { context.random.fill(seeds_[context.server]); });
  epoch.exchange("post_draw", {to_all_others, as_rows(seeds_), as_rows(seeds_)});
  epoch.compute([*this](const Context& context) {
    draw(context);
    overwrite(context);
  });
}

// An upload's draw is the rank of its position under a fresh permutation, so no two are equal.
// Padding is ranked too, or a draw would tell how many others posted.
void Cells::draw(const Context& context) const {
  crypto::Key key{};
  for (crypto::Key& seed : seeds_) {
    for (size_t i = 0; i < key.size(); i++) key[i] ^= std::exchange(seed[i], 0);
  }
  const size_t uploads = order_.high.size();
  context.machine.workers->for_ranges(
      uploads, kRowGrain, [&](size_t begin, size_t end, size_t thread) {
        const auto blocks = blocks_.subspan(2 * begin, 2 * (end - begin));
        for (size_t i = 0; i < blocks.size(); i++) blocks[i] = begin + i / 2;
        context.suites[thread]->permute(key, array_bytes(blocks));
        for (size_t i = begin; i < end; i++) {
          order_.high[i] = blocks_[2 * i];
          order_.low[i] = blocks_[2 * i + 1];
        }
      });
  oblivious::Tape tape = tape_;
  oblivious::sort(context.machine, order_, tape);
  const std::span<SecretWord> ranks = order_.high;
  context.for_each(uploads, [ranks](size_t i) { ranks[i] = i; });
  oblivious::rewind(context.machine, tape, ranks);

  const unsigned bits = BoardLayout(context.plan.params).draw_bits();
  context.aborted |= (context.epoch + 1) >> (63 - bits) != 0;
  for_each_client(context, post_out_, [&](size_t local) {
    for (size_t slot = 0; home_.is_included(local) && slot < post_out_; slot++) {
      store(row_at(arriving(local), slot) + offsetof(CellHead, stamp),
            ranks[context.id_of(local) * post_out_ + slot] | (context.epoch << bits));
    }
  });
}

// Of two posts for one cell, the later in the bundle stays.
void Cells::overwrite(const Context& context) const {
  const size_t grain = kOverwrittenBytesInATask / cells_.width;
  context.machine.workers->for_ranges(
      context.home_clients() * keep_, grain, [&](size_t begin, size_t end, size_t) {
        for (size_t local = begin / keep_; local * keep_ < end; local++) {
          if (!home_.is_included(local)) continue;
          const Rows posts = arriving(local);
          const Rows cells = bank(home_.bank_of(local));
          const size_t first = local * keep_;
          for (size_t at = std::max(begin, first); at < std::min(end, first + keep_); at++) {
            for (size_t slot = 0; slot < posts.count; slot++) {
              const uint8_t* post = row_at(posts, slot);
              oblivious::copy_if(equal(load<CellHead>(post).cell(), at - first),
                                 {post, posts.width}, row_at(cells, at - first));
            }
          }
        }
      });
}

}  // namespace teems
