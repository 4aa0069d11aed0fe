// What the host stores of the board: each client's posts epoch by epoch, and now and then its
// cells.
//
// A client's entries form a chain, whose end is in the sealed state. So the host can bring back the
// board of an epoch whose state it has, and no other.
#pragma once

#include "channels/board_cells.hpp"

namespace teems {

class BoardLog {
 public:
  // `spare` is for restoring.
  BoardLog(Schedule& epoch, const Home& home, const Cells& cells, Rows spare);

  // In the same call in which the posts are written to the cells.
  void extend_chains(const Context& context) const;

  [[nodiscard]] Status seal_posts(const Context& context, const HostCall& call) const;
  [[nodiscard]] Status seal_cells(const Context& context, const HostCall& call);
  [[nodiscard]] Status restore(const Context& context, const HostCall& call) const;
  [[nodiscard]] bool is_restored() const;

 private:
  struct Chain {
    Position previous;
    Position end;
  };

  void seal(const Context& context, const StoredPostsHeader& header, Rows rows, uint8_t* out) const;
  [[nodiscard]] bool open(const Context& context, const StoredPostsHeader& header,
                          const uint8_t* in, Rows rows) const;
  [[nodiscard]] bool replay(const Context& context, size_t bank, ConstBytes stored) const;
  void apply(const Context& context, size_t posts, Rows cells) const;
  [[nodiscard]] bool is_restored(size_t bank) const;

  Home home_;
  Cells cells_;
  Rows spare_;
  std::span<Position> sealed_ends_;
  std::span<Chain> chains_;  // Public.
  Bytes chunk_;
  std::span<SecretWord> places_;  // These three are for `apply`.
  Bytes marks_;
  oblivious::Tape tape_;
  uint64_t checkpoints_ = 0;
};

}  // namespace teems
