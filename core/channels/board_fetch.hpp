// Brings cells from wherever they lie to the home servers that want them.
//
// Every server hears every request and answers every one, so no traffic can overflow anything.
// Each home server sorts its own, so the others only have to merge them, and to undo that.
#pragma once

#include "channels/board_cells.hpp"

namespace teems {

// Only points to its memory.
class Fetch {
 public:
  Fetch(Schedule& epoch, const Home& home, const Cells& cells);

  // To be filled in every epoch: a cell number + 1, or 0.
  [[nodiscard]] std::span<SecretWord> wanted(size_t local) const {
    return wanted_.subspan(local * post_in_, post_in_);
  }
  // Two rounds.
  void schedule(Schedule& epoch) const;
  // Afterwards, the cells. Where nothing was wanted there is rubbish.
  [[nodiscard]] Rows fetched(size_t local) const {
    return some_rows(buffer_, local * post_in_, post_in_);
  }
  // Free until the first epoch. It has room for a client's cells, and its posts of an epoch.
  [[nodiscard]] Rows spare_rows() const { return buffer_; }

 private:
  [[nodiscard]] size_t most_found() const;
  [[nodiscard]] size_t piece_rows() const;
  void sort_requests(const Context& context) const;
  void answer_requests(const Context& context) const;
  void mark_wanted_cells(const Context& context) const;
  void gather_marked_cells(const Context& context) const;
  void choose_answers(const Context& context) const;

  Home home_;
  Cells cells_;
  size_t post_in_;
  size_t slots_;  // One server's.
  size_t all_slots_;
  Rows buffer_;  // For pieces of the cells, and then for the answers that arrive.
  std::span<SecretWord> wanted_;
  std::span<SecretWord> requests_;  // Of all servers.
  oblivious::Tape sort_tape_;
  oblivious::Tape merge_tape_;
  Bytes starts_;
  std::span<SecretWord> places_;  // Of the cells that are wanted, as are the next two.
  Bytes marks_;
  Rows answers_;
};

}  // namespace teems
