// The shape of a column sort (Leighton, 1985) in which each server holds one column.
//
// The servers sort their columns and deal them round-robin, so that below any key two columns
// differ by at most M + 1 items, a table's included. They merge, and server i gets every column's
// i-th piece. Merged again, all is in order but for M(M − 1) items on either side of one boundary.
// So each server passes that edge to the one before, which merges it with its own end and keeps it.
#pragma once

#include <algorithm>

#include "enclave/plan.hpp"
#include "enclave/transfer.hpp"

namespace teems {

struct Columns {
  // `table` more items join each column after the deal.
  Columns(size_t servers, size_t least_items, size_t table = 0)
      : servers(servers),
        edge(servers * (servers - 1)),
        dealt(round_up(std::max({least_items, table, 2 * edge}), servers)),
        items(dealt + round_up(table, servers)) {}

  [[nodiscard]] size_t share() const { return dealt / servers; }
  [[nodiscard]] size_t piece() const { return items / servers; }
  [[nodiscard]] bool is_last(size_t server) const { return server + 1 == servers; }

  // The part of its buffer in which a server ends up with its stretch of the order.
  [[nodiscard]] size_t first_held(size_t server) const { return server == 0 ? 0 : edge; }
  [[nodiscard]] size_t held(size_t server) const {
    return items + (is_last(server) ? 0 : edge) - first_held(server);
  }

  [[nodiscard]] Pattern pass_edge() const {
    return [edge = edge, items = items](size_t sender, size_t receiver) {
      return Transfer{receiver + 1 == sender ? edge : 0, {0}, {items}};
    };
  }

  size_t servers;
  size_t edge;
  size_t dealt;
  size_t items;  // A buffer needs `edge` more.
};

}  // namespace teems
