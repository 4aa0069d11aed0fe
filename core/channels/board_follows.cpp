#include "channels/board_follows.hpp"

#include "oblivious/scan.hpp"

namespace teems {
namespace {

template <class T>
void assign_if(SecretBit condition, const T& value, T& place) {
  oblivious::copy_if(condition, bytes_of(value), writable_bytes_of(place).data());
}

Filter filter_in(const uint8_t* entry) { return {load<Ranges>(entry + sizeof(FollowEntry)), 0}; }

// Finds the first of a client's follows that has something, going round from `start`.
class NextInTurn {
 public:
  explicit NextInTurn(SecretWord start) : start_(start) {}

  // `value` has 32 bits, and is 0 for nothing. Places must rise.
  void offer(size_t place, SecretWord value) {
    place = opaque(place);  // Or the compiler may count the caller's loop in `place - start_`.
    // Ranked by the top bits: nothing at all, then whether the turn has passed it, then its place.
    const SecretWord rank =
        (((value - 1) >> 63U) << 45U) | (((place - start_) >> 63U) << 44U) | (place << 32U) | value;
    best_ = select(SecretBit::lowest_of((rank - best_) >> 63U), rank, best_);
  }

  [[nodiscard]] SecretWord value() const { return best_ & kLow32; }
  // 0 if none had anything.
  [[nodiscard]] SecretWord place_plus_1() const {
    return (((best_ >> 32U) & 0xFFF) + 1) & nonzero(value()).mask();
  }

 private:
  SecretWord start_;
  SecretWord best_ = uint64_t{1} << 46U;
};

}  // namespace

Follows::Follows(Schedule& epoch)
    : params_(epoch.plan.params),
      count_(params_.follows),
      follows_(epoch.take<Follow>(epoch.plan.max_clients * count_)),
      filters_(epoch.take<Filter>(params_.filter_depth > 0 ? follows_.size() : 0)),
      notices_(epoch.take<BoardNotice>(epoch.plan.max_clients)),
      served_(epoch.take<SecretWord>(epoch.plan.max_clients * params_.post_in)) {}

void Follows::take_from_table(size_t local, size_t place, const Label& label,
                              const uint8_t* entry) const {
  const auto given = load<FollowEntry>(entry);
  of(local)[place] = {label, given.cursor};
  if (!filters_.empty()) filters_of(local)[place] = filter_in(entry);
  SecretWord& turn = notices_[local].turn_and_follow;
  turn = select(nonzero(given.place), place, place == 0 ? 0 : turn);
}

void Follows::change(size_t local, const Label& label, const uint8_t* entry) const {
  const auto given = load<FollowEntry>(entry);
  const std::span<Follow> follows = of(local);
  for (size_t i = 0; i < count_; i++) {
    const SecretBit here = equal(given.place, i + 1);
    Follow& follow = follows[i];
    follow = {{select(here, label[0], follow.label[0]), select(here, label[1], follow.label[1])},
              select(here, given.cursor, follow.cursor)};
    if (!filters_.empty()) assign_if(here, filter_in(entry), filters_of(local)[i]);
  }
}

void Follows::pick(size_t local, Rows candidates, std::span<SecretWord> wanted) const {
  SecretWord turn = notices_[local].turn_and_follow & kLow32;
  for (size_t slot = 0; slot < wanted.size(); slot++) {
    NextInTurn next(turn);
    for (size_t i = 0; i < count_; i++) {
      next.offer(i, Candidates(params_, row_at(candidates, i)).first());
    }
    const SecretWord chosen = next.place_plus_1();
    for (size_t i = 0; i < count_; i++) {
      Candidates(params_, row_at(candidates, i)).pop_front_if(equal(chosen, i + 1));
    }
    wanted[slot] = next.value();
    served_[local * wanted.size() + slot] = chosen;
    turn = select(nonzero(chosen), chosen & nonzero(chosen ^ count_).mask(), turn);
  }
  notices_[local] = {turn, 0};
  if (!filters_.empty()) pass_unmatched(local, candidates);
}

void Follows::pass_unmatched(size_t local, Rows candidates) const {
  for (size_t i = 0; i < count_; i++) {
    const Candidates left(params_, row_at(candidates, i));
    const SecretBit passes = equal(left.first(), 0) & nonzero(left.whole_up_to());
    SecretWord& cursor = of(local)[i].cursor;
    cursor = select(passes, left.whole_up_to(), cursor);
    SecretWord& unreported = filters_of(local)[i].unreported;
    unreported = unreported | passes.as_word();
  }
}

void Follows::advance(const Context& context, size_t local, Rows fetched) const {
  const std::span<Follow> follows = of(local);
  for (size_t slot = 0; slot < fetched.count; slot++) {
    const auto post = load<CellHead>(row_at(fetched, slot));
    SecretWord& served = served_[local * fetched.count + slot];
    SecretWord mismatch = 0;
    for (size_t i = 0; i < count_; i++) {
      Follow& follow = follows[i];
      const SecretBit here = equal(served, i + 1);
      // The sort saw only part of the label.
      mismatch =
          mismatch |
          (here.mask() & ((follow.label[0] ^ post.label[0]) | (follow.label[1] ^ post.label[1])));
      follow.cursor = select(here & less(follow.cursor, post.stamp), post.stamp, follow.cursor);
    }
    served = served & equal(mismatch, 0).mask();
  }
  if (!filters_.empty()) report_a_cursor(context, local);
}

// Without this, a client that attaches often would pass over the same posts again and again.
void Follows::report_a_cursor(const Context& context, size_t local) const {
  const std::span<Filter> filters = filters_of(local);
  // A multiplicative hash, since a client's pace may share a factor with its follows.
  NextInTurn next(((context.epoch * 0x9E3779B97F4A7C15) >> 32U) % count_);
  for (size_t i = 0; i < count_; i++) next.offer(i, filters[i].unreported);
  BoardNotice& notice = notices_[local];
  notice.turn_and_follow = notice.turn_and_follow | (next.place_plus_1() << 32U);
  for (size_t i = 0; i < count_; i++) {
    const SecretBit here = equal(next.place_plus_1(), i + 1);
    notice.cursor = notice.cursor | (of(local)[i].cursor & here.mask());
    filters[i].unreported = filters[i].unreported & (!here).mask();
  }
}

}  // namespace teems
