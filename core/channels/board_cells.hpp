// The posts that a server keeps for its clients, and those that arrive in this epoch.
#pragma once

#include "enclave/board_layout.hpp"
#include "enclave/channel.hpp"

namespace teems {

using Label = std::array<SecretWord, 2>;

// A cell, or a post on its way to one, is this and then a body. Zeros are an empty one.
struct CellHead {
  Label label;
  SecretWord stamp;
  SecretWord lifetime_length_cell;  // 32, 16 and 16 bits, from the lowest.
  Attributes attributes;

  [[nodiscard]] SecretWord lifetime() const { return lifetime_length_cell & kLow32; }
  [[nodiscard]] SecretWord length() const { return (lifetime_length_cell >> 32U) & 0xFFFF; }
  // All ones for padding.
  [[nodiscard]] SecretWord cell() const {
    return (lifetime_length_cell >> 48U) | equal(lifetime(), 0).mask();
  }
};
static_assert(sizeof(CellHead) == kCellHeadBytes);

// Calls body(i) for each i below `count`, each of which costs about `items`.
template <class Body>
void for_each_of(const Context& context, size_t count, size_t items, const Body& body) {
  context.machine.workers->for_ranges(count, kRowGrain / items + 1,
                                      [&](size_t begin, size_t end, size_t) {
                                        for (size_t i = begin; i < end; i++) body(i);
                                      });
}

template <class Body>
void for_each_client(const Context& context, size_t items, const Body& body) {
  for_each_of(context, context.home_clients(), items, body);
}

// Only points to its memory.
class Cells {
 public:
  Cells(Schedule& epoch, const Home& home);

  // Bank by bank.
  [[nodiscard]] Rows all() const { return cells_; }
  [[nodiscard]] size_t banks() const { return cells_.count / keep_; }
  [[nodiscard]] Rows bank(size_t number) const { return some_rows(cells_, number * keep_, keep_); }
  [[nodiscard]] Rows arriving(size_t local) const {
    return some_rows(arriving_, local * post_out_, post_out_);
  }

  // Stamps the posts of the included clients, and writes them to their cells. One round.
  void schedule_posting(Schedule& epoch) const;

 private:
  void draw(const Context& context) const;
  void overwrite(const Context& context) const;

  Home home_;
  size_t keep_;
  size_t post_out_;
  Rows cells_;
  Rows arriving_;
  std::span<crypto::Key> seeds_;  // One from each server.
  std::span<SecretWord> blocks_;  // Two words for each of the fleet's uploads.
  oblivious::Keys order_;
  oblivious::Tape tape_;
};

}  // namespace teems
