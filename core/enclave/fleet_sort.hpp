// Sorts 128-bit keys across the fleet and scans them in that order. Each key has a row, which can
// follow it there, and be taken back to where the key came from. Reveals: only the counts.
//
//     const FleetSort order(epoch, count, 0, 1);
//     epoch.compute(… fills order.keys() …);
//     order.sort(epoch, "name");
//     epoch.compute(… reads order.sorted(context).keys, and sets its values …);
//     order.scan(epoch, "name", oblivious::Scan::sum, 0);
//     epoch.compute(… reads those values, and sets its rows …);
//     order.take_back(epoch, "back");
//     epoch.compute(… reads order.rows() …);
//
// Scans run towards the larger keys. For the other way, complement the keys.
#pragma once

#include <array>

#include "enclave/columns.hpp"
#include "enclave/schedule.hpp"
#include "oblivious/scan.hpp"

namespace teems {

// Only points to its memory, so computations can capture a copy.
class FleetSort {
 public:
  // One server's stretch of the fleet's order.
  struct Stretch {
    oblivious::Keys keys;
    std::span<SecretWord> values;
    Rows rows;
  };

  // Each server brings `count` keys in any order, and a table of `table_count`, which may be 0.
  FleetSort(Schedule& epoch, size_t count, size_t table_count, size_t row_bytes);

  // These two may be longer than was asked. Fill them in every epoch, and pad with all ones.
  [[nodiscard]] oblivious::Keys keys() const;
  // Key i of server s must be number i·M + s of one ascending list, as ids are. That saves the
  // table the first sort and the first round.
  [[nodiscard]] oblivious::Keys table() const;
  // Row i belongs to key i: before `bring_rows`, and again after `take_back`.
  [[nodiscard]] Rows rows() const { return some_rows(rows_[0], 0, columns_.dealt); }
  [[nodiscard]] Rows table_rows() const;

  // Three rounds each. The second is for keys that have more to say than their 128 bits.
  void sort(Schedule& epoch, const std::string& name) const;
  void bring_rows(Schedule& epoch, const std::string& name) const;
  [[nodiscard]] Stretch sorted(const Context& context) const;

  // One round. Replaces each value by the result for its segment, up to and including it. Keys are
  // in one segment if they differ only in their lowest `ignored_bits`, which must be below 64.
  void scan(Schedule& epoch, const std::string& name, oblivious::Scan kind,
            unsigned ignored_bits) const;

  // Three rounds.
  void take_back(Schedule& epoch, const std::string& name) const;

 private:
  // The end of a stretch, for the servers after it.
  struct Tail {
    SecretWord high;
    SecretWord low;
    SecretWord value;
  };

  enum class Way : uint8_t { there, back };

  [[nodiscard]] bool alone() const { return columns_.servers == 1; }
  // Where the table joins.
  [[nodiscard]] size_t joining_buffer() const { return alone() ? 0 : 1; }

  void merge(Schedule& epoch, oblivious::Tape tape, size_t buffer) const;
  static void follow_tape(const oblivious::Machine& machine, Way way, const oblivious::Tape& tape,
                          Rows rows);
  void follow(Schedule& epoch, Way way, oblivious::Tape tape, size_t buffer) const;
  void follow_edge(Schedule& epoch, Way way) const;
  void send_keys(Schedule& epoch, std::string name, Pattern pattern, size_t from, size_t to) const;

  Columns columns_;
  std::array<oblivious::Keys, 2> keys_;
  std::array<Rows, 2> rows_;
  oblivious::Tape first_tape_;
  oblivious::Tape shares_tape_;
  oblivious::Tape table_tape_;
  oblivious::Tape pieces_tape_;
  oblivious::Tape edge_tape_;
  std::span<SecretWord> values_;
  Bytes starts_;
  std::span<Tail> tails_;
};

}  // namespace teems
