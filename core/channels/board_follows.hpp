// What a server's attached clients follow, and whose turn it is. None of it is ever stored.
#pragma once

#include <algorithm>

#include "channels/board_cells.hpp"

namespace teems {

struct Follow {
  Label label;
  SecretWord cursor;
};

struct Filter {
  Ranges ranges;
  SecretWord unreported;  // Not zero if the cursor has passed posts that the client never saw.
};

// A follow's next posts: `post_in` cell numbers + 1, two in a word, and then zeros. With filters
// one more word has the stamp up to which that list is whole, or 0.
class Candidates {
 public:
  static size_t list_words(const Params& params) { return divide_up(params.post_in, 2); }

  Candidates(const Params& params, uint8_t* row)
      : words_(reinterpret_cast<SecretWord*>(row), list_words(params)) {}

  [[nodiscard]] SecretWord first() const { return words_[0] & kLow32; }
  [[nodiscard]] SecretWord& whole_up_to() const { return *(words_.data() + words_.size()); }

  void clear() const { std::fill(words_.begin(), words_.end(), 0); }
  void push_front_if(SecretBit condition, SecretWord cell) const {
    for (SecretWord& word : words_) {
      const SecretWord pushed_out = word >> 32U;
      word = select(condition, (word << 32U) | cell, word);
      cell = pushed_out;
    }
  }
  void pop_front_if(SecretBit condition) const {
    SecretWord next = 0;
    for (size_t i = words_.size(); i-- > 0;) {
      const SecretWord word = words_[i];
      words_[i] = select(condition, (word >> 32U) | (next << 32U), word);
      next = word;
    }
  }

 private:
  std::span<SecretWord> words_;
};

// Only points to its memory.
class Follows {
 public:
  explicit Follows(Schedule& epoch);

  [[nodiscard]] std::span<Follow> of(size_t local) const {
    return follows_.subspan(local * count_, count_);
  }
  // Only on a fleet with filters.
  [[nodiscard]] std::span<Filter> filters_of(size_t local) const {
    return filters_.subspan(local * count_, count_);
  }

  // Both take a FollowEntry, and its ranges if there are filters.
  void take_from_table(size_t local, size_t place, const Label& label, const uint8_t* entry) const;
  void change(size_t local, const Label& label, const uint8_t* entry) const;

  // Lets the follows take turns, and writes the cell number + 1 for each slot of the mailbox, or 0.
  // `candidates` has a row for each follow.
  void pick(size_t local, Rows candidates, std::span<SecretWord> wanted) const;
  // Moves the cursors past the cells that came, and says which of those may be delivered.
  void advance(const Context& context, size_t local, Rows fetched) const;

  // After `advance`: the follow + 1 that the slot's post is for, or 0.
  [[nodiscard]] SecretWord served(size_t local, size_t slot) const {
    return served_[local * params_.post_in + slot];
  }
  [[nodiscard]] const BoardNotice& notice(size_t local) const { return notices_[local]; }

 private:
  void pass_unmatched(size_t local, Rows candidates) const;
  void report_a_cursor(const Context& context, size_t local) const;

  Params params_;
  size_t count_;
  std::span<Follow> follows_;
  std::span<Filter> filters_;
  std::span<BoardNotice> notices_;
  std::span<SecretWord> served_;
};

}  // namespace teems
