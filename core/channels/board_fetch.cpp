#include "channels/board_fetch.hpp"

#include <algorithm>
#include <bit>

#include "oblivious/scan.hpp"

namespace teems {
namespace {

constexpr size_t kLeastPieceRows = 64;

}  // namespace

Fetch::Fetch(Schedule& epoch, const Home& home, const Cells& cells)
    : home_(home),
      cells_(cells),
      post_in_(epoch.plan.params.post_in),
      slots_(epoch.plan.max_clients * post_in_),
      all_slots_(epoch.plan.params.servers * slots_),
      buffer_(epoch.take_spare_rows(
          std::max({all_slots_, piece_rows(), cells.bank(0).count + cells.arriving(0).count}),
          cells.all().width)),
      wanted_(epoch.take_words(slots_)),
      requests_(epoch.take_words(all_slots_)),
      sort_tape_(epoch.take_tape(slots_)),
      merge_tape_(epoch.take_tape(requests_.size(), slots_)),
      starts_(epoch.take<uint8_t>(requests_.size())),
      places_(epoch.take_words(std::max(requests_.size(), cells.all().count))),
      marks_(epoch.take<uint8_t>(places_.size())),
      answers_(epoch.take_rows(requests_.size(), cells.all().width)) {}

size_t Fetch::most_found() const { return std::min(all_slots_, cells_.all().count); }
size_t Fetch::piece_rows() const { return std::bit_ceil(std::max(most_found(), kLeastPieceRows)); }

void Fetch::schedule(Schedule& epoch) const {
  const auto to_everyone = [slots = slots_](size_t sender, size_t receiver) {
    return Transfer{sender == receiver ? 0 : slots, {sender * slots}, {sender * slots}};
  };
  epoch.compute([*this](const Context& context) { sort_requests(context); });
  epoch.exchange("fetch_requests", {to_everyone, as_rows(requests_), as_rows(requests_)});
  epoch.compute([*this](const Context& context) { answer_requests(context); });
  epoch.exchange("fetch_answers", {all_to_all(slots_), answers_, buffer_});
  epoch.compute([*this](const Context& context) { choose_answers(context); });
}

void Fetch::sort_requests(const Context& context) const {
  const std::span<SecretWord> unused = wanted_.subspan(context.home_clients() * post_in_);
  std::fill(unused.begin(), unused.end(), 0);
  oblivious::Tape tape = sort_tape_;
  oblivious::sort(context.machine, {wanted_}, tape);
  std::copy(wanted_.begin(), wanted_.end(), &requests_[context.server * slots_]);
}

void Fetch::answer_requests(const Context& context) const {
  oblivious::Tape tape = merge_tape_;
  oblivious::merge(context.machine, {requests_}, slots_, tape);
  oblivious::find_starts(context.machine, {requests_}, starts_);
  mark_wanted_cells(context);
  gather_marked_cells(context);
  oblivious::expand(context.machine, answers_, requests_);
  oblivious::copy_first_rows(context.machine, answers_, starts_);
  oblivious::rewind(context.machine, tape, answers_);
}

// Also leaves in `requests_`, for each of those cells, the first of the requests for it.
void Fetch::mark_wanted_cells(const Context& context) const {
  const size_t cells = cells_.all().count;
  context.for_each(requests_.size(), [this, cells, first = context.server * cells + 1](size_t i) {
    const SecretWord own = requests_[i] - first;
    (nonzero(starts_[i]) & less(own, cells)).as_word().store_low(marks_[i]);
    requests_[i] = (own & kLow32) | (i << 32U);
  });
  const SecretWord found =
      oblivious::compact(context.machine, as_rows(requests_), marks_.first(requests_.size()));
  context.for_each(places_.size(), [this, found](size_t i) {
    const SecretBit real = less(i, found);
    real.as_word().store_low(marks_[i]);
    places_[i] = oblivious::kNowhere;
    if (i >= requests_.size()) return;
    places_[i] = select(real, requests_[i] & kLow32, oblivious::kNowhere);
    requests_[i] = select(real, requests_[i] >> 32U, oblivious::kNowhere);
  });
  oblivious::expand(context.machine, as_rows(marks_.first(cells)), places_.first(cells));
}

void Fetch::gather_marked_cells(const Context& context) const {
  const Rows cells = cells_.all();
  const size_t keep = cells_.bank(0).count;
  const size_t piece = piece_rows();
  SecretWord found = 0;
  const size_t end = home_.banks_in_use() * keep;
  for (size_t first = 0; first < end;) {
    if (!home_.may_hold_posts(first / keep)) {
      first = (first / keep + 1) * keep;
      continue;
    }
    const size_t count = std::min(piece, end - first);
    found = oblivious::gather(context.machine, some_rows(cells, first, count),
                              marks_.subspan(first, count), found, some_rows(buffer_, 0, piece),
                              some_rows(answers_, 0, most_found()));
    first += count;
  }
}

// Only the server on which a cell lies has sent more than rubbish for it.
void Fetch::choose_answers(const Context& context) const {
  const size_t cells = cells_.all().count;
  const size_t servers = context.plan.params.servers;
  for_each_of(context, slots_, servers * 16, [&](size_t slot) {
    for (size_t server = 1; server < servers; server++) {
      oblivious::copy_if(less(server * cells, wanted_[slot]),
                         {row_at(buffer_, server * slots_ + slot), buffer_.width},
                         row_at(buffer_, slot));
    }
  });
  oblivious::rewind(context.machine, sort_tape_, some_rows(buffer_, 0, slots_));
}

}  // namespace teems
