#include "channels/board_match.hpp"

#include <algorithm>

namespace teems {
namespace {

constexpr size_t kHeadsAhead = 16;
constexpr SecretWord kAllOnes = ~uint64_t{0};

// From the top: the start of the label, the time before this epoch's end, and 1 for a post. A
// lifetime has 32 bits, so that time needs only 32 more than a draw.
class MatchKeys {
 public:
  explicit MatchKeys(const Context& context)
      : draw_bits_(BoardLayout(context.plan.params).draw_bits()),
        newest_(((context.epoch + 1) << draw_bits_) - 1),
        longest_((uint64_t{1} << (32 + draw_bits_)) - 1) {}

  [[nodiscard]] SecretWord label_bits(SecretWord low) const { return low & ~(2 * longest_ + 1); }
  [[nodiscard]] SecretWord stamp_in(SecretWord low) const {
    return newest_ - ((low >> 1U) & longest_);
  }
  [[nodiscard]] SecretBit is_live(const CellHead& head) const {
    return less((newest_ - head.stamp) >> draw_bits_, head.lifetime());
  }
  [[nodiscard]] SecretWord low_of(const CellHead& head) const {
    return label_bits(head.label[1]) | ((newest_ - head.stamp) << 1U) | 1;
  }
  [[nodiscard]] SecretWord low_of(const Follow& follow) const {
    const SecretWord since = (newest_ - follow.cursor) & less(follow.cursor, newest_).mask();
    return label_bits(follow.label[1]) | (select(less(since, longest_), since, longest_) << 1U);
  }

 private:
  unsigned draw_bits_;
  uint64_t newest_;
  uint64_t longest_;
};

// Without filters only the first is kept. A cell's row in the sort is one, but for its stamp.
struct WaitingPost {
  SecretWord cell;  // Its number in the fleet + 1, or 0 for none.
  SecretWord stamp;
  Attributes attributes;
};

size_t waiting_words(const Params& params) { return params.filter_depth > 0 ? 4 : 1; }
size_t window_depth(const Params& params) { return std::max(params.post_in, params.filter_depth); }

size_t match_row_bytes(const Params& params) {
  const size_t list = Candidates::list_words(params) * sizeof(SecretWord);
  return params.filter_depth > 0 ? std::max(list + sizeof(SecretWord), sizeof(Ranges)) : list;
}

SecretBit is_within(const Attributes& attributes, const Ranges& ranges) {
  SecretWord outside = 0;
  for (unsigned i = 0; i < ranges.size(); i++) {
    const SecretWord value = (attributes[i / 2] >> (i % 2 * 32)) & kLow32;
    outside = outside | (value - (ranges[i] & kLow32)) | ((ranges[i] >> 32U) - value);
  }
  return !SecretBit::lowest_of(outside >> 63U);
}

}  // namespace

// A label, and the last posts that the scan has met under it, the latest first.
class Match::Window {
 public:
  static size_t bytes(const Params& params) {
    return round_up(sizeof(Label) + window_depth(params) * waiting_words(params) * 8, 64);
  }

  Window(const Params& params, uint8_t* row)
      : params_(&params),
        label_(reinterpret_cast<Label*>(row)),
        words_(reinterpret_cast<SecretWord*>(row + sizeof(Label)),
               window_depth(params) * waiting_words(params)) {}

  void clear() const { std::fill(words_.begin(), words_.end(), 0); }

  void meet(const Label& label, SecretBit is_post, const WaitingPost& post) const {
    const SecretBit same = equal(((*label_)[0] ^ label[0]) | ((*label_)[1] ^ label[1]), 0);
    *label_ = label;
    const SecretWord shifted = (same & is_post).mask();
    const SecretWord kept = (same & !is_post).mask();
    const size_t step = waiting_words(*params_);
    for (size_t i = words_.size(); i-- > step;) {
      words_[i] = (words_[i - step] & shifted) | (words_[i] & kept);
    }
    const auto added = load<std::array<SecretWord, 4>>(bytes_of(post).data());
    for (size_t i = 0; i < step; i++) words_[i] = (added[i] & is_post.mask()) | (words_[i] & kept);
  }

  // Goes on through a stretch that, begun afresh, ended with `later`.
  void continue_with(const Window& later) const {
    for (size_t i = window_depth(*params_); i-- > 0;) {
      const WaitingPost post = later.at(i);
      meet(*later.label_, nonzero(post.cell), post);
    }
  }

  // Replaces a follow's row by its Candidates.
  void answer(uint8_t* row) const {
    if (params_->filter_depth > 0) return answer_with_filter(row);
    for (size_t i = 0; i < words_.size(); i += 2) {
      store(row + i * sizeof(uint32_t),
            words_[i] | (i + 1 < words_.size() ? words_[i + 1] << 32U : 0));
    }
  }

 private:
  [[nodiscard]] WaitingPost at(size_t i) const {
    if (params_->filter_depth == 0) return {words_[i], 0, {0, 0}};
    return {words_[4 * i], words_[4 * i + 1], {words_[4 * i + 2], words_[4 * i + 3]}};
  }

  void answer_with_filter(uint8_t* row) const {
    const auto ranges = load<Ranges>(row);
    const SecretBit unfiltered =
        is_within({0, 0}, ranges) & is_within({kAllOnes, kAllOnes}, ranges);
    const Candidates candidates(*params_, row);
    candidates.clear();
    SecretWord matches = 0;
    SecretWord last_stamp = 0;
    for (size_t i = window_depth(*params_); i-- > 0;) {
      const WaitingPost post = at(i);
      const SecretBit counts =
          i < params_->filter_depth ? nonzero(post.cell) : nonzero(post.cell) & unfiltered;
      const SecretBit matching = counts & is_within(post.attributes, ranges);
      candidates.push_front_if(matching, post.cell);
      matches = matches + matching.as_word();
      last_stamp = select(counts & equal(last_stamp, 0), post.stamp, last_stamp);
    }
    candidates.whole_up_to() =
        last_stamp & (!(less(params_->post_in, matches) | unfiltered)).mask();
  }

  const Params* params_;
  Label* label_;
  std::span<SecretWord> words_;
};

Match::Match(Schedule& epoch, const Home& home, const Cells& cells, const Follows& follows,
             ConstBytes listening)
    : params_(epoch.plan.params),
      home_(home),
      cells_(cells),
      follows_(follows),
      listening_(listening),
      order_(epoch, first_follow(epoch.plan.max_clients), 0, match_row_bytes(params_)),
      windows_(epoch.take_rows(params_.servers + 2 * params_.threads, Window::bytes(params_))) {}

size_t Match::first_follow(size_t local) const {
  return cells_.all().count + local * params_.follows;
}

Rows Match::candidates(size_t local) const {
  return some_rows(order_.rows(), first_follow(local), params_.follows);
}

Match::Window Match::window(size_t number) const { return {params_, row_at(windows_, number)}; }

void Match::schedule(Schedule& epoch) const {
  epoch.compute([*this](const Context& context) { write_keys(context); });
  order_.sort(epoch, "match");
  order_.bring_rows(epoch, "match_rows");
  epoch.compute([*this](const Context& context) { find_tails(context); });
  epoch.exchange("match_look", {to_later_servers, windows_, windows_});
  epoch.compute([*this](const Context& context) { answer_follows(context); });
  order_.take_back(epoch, "match_back");
}

void Match::write_keys(const Context& context) const {
  const MatchKeys format(context);
  const oblivious::Keys keys = order_.keys();
  const Rows rows = order_.rows();
  const Rows cells = cells_.all();
  const bool filters = params_.filter_depth > 0;
  context.for_each(keys.high.size(), [keys](size_t i) { keys.high[i] = keys.low[i] = kAllOnes; });
  for_each_of(context, home_.banks_in_use(), params_.post_keep, [&](size_t bank) {
    const size_t end = home_.may_hold_posts(bank) ? (bank + 1) * params_.post_keep : 0;
    for (size_t i = bank * params_.post_keep; i < end; i++) {
      prefetch(row_at(cells, std::min(i + kHeadsAhead, cells.count - 1)), 128);
      const auto head = load<CellHead>(row_at(cells, i));
      const SecretWord dead = (!format.is_live(head)).mask();
      keys.high[i] = head.label[0] | dead;
      keys.low[i] = format.low_of(head) | dead;
      const WaitingPost post{context.server * cells.count + i + 1, 0, head.attributes};
      filters ? store(row_at(rows, i), post) : store(row_at(rows, i), post.cell);
    }
  });
  for_each_client(context, params_.follows, [&](size_t local) {
    for (size_t place = 0; listening_[local] != 0 && place < params_.follows; place++) {
      const size_t i = first_follow(local) + place;
      const Follow& follow = follows_.of(local)[place];
      keys.high[i] = follow.label[0];
      keys.low[i] = format.low_of(follow);
      if (filters) store(row_at(rows, i), follows_.filters_of(local)[place].ranges);
    }
  });
}

template <class Body>
void Match::for_pieces(const Context& context, const Body& body) const {
  const FleetSort::Stretch own = order_.sorted(context);
  const MatchKeys format(context);
  const size_t piece = divide_up(own.rows.count, params_.threads);
  context.machine.workers->for_ranges(own.rows.count, piece, [&](size_t begin, size_t end, size_t) {
    body(begin / piece, end == own.rows.count, [&](const Window& window, bool answers) {
      for (size_t i = begin; i < end; i++) {
        uint8_t* row = row_at(own.rows, i);
        const SecretWord low = own.keys.low[i];
        WaitingPost post{load<SecretWord>(row), format.stamp_in(low), {0, 0}};
        if (params_.filter_depth > 0) post.attributes = load<WaitingPost>(row).attributes;
        window.meet({own.keys.high[i], format.label_bits(low)}, SecretBit::lowest_of(low), post);
        if (answers) window.answer(row);
      }
    });
  });
}

void Match::find_tails(const Context& context) const {
  const bool is_last_server = context.server + 1 == params_.servers;
  for_pieces(context, [&](size_t piece, bool is_last, const auto& scan) {
    const Window tail = window(params_.servers + piece);
    tail.clear();
    if (!is_last || !is_last_server) scan(tail, false);
  });
  const size_t items = order_.sorted(context).rows.count;
  window(context.server).clear();
  for (size_t piece = 0; piece * divide_up(items, params_.threads) < items; piece++) {
    window(context.server).continue_with(window(params_.servers + piece));
  }
}

void Match::answer_follows(const Context& context) const {
  for_pieces(context, [&](size_t piece, bool /*is_last*/, const auto& scan) {
    const Window own = window(params_.servers + params_.threads + piece);
    own.clear();
    for (size_t server = 0; server < context.server; server++) own.continue_with(window(server));
    for (size_t before = 0; before < piece; before++) {
      own.continue_with(window(params_.servers + before));
    }
    scan(own, true);
  });
}

}  // namespace teems
