// Finds each follow's next posts, on headers alone.
//
// Cells and follows are sorted together across the fleet: by label, and then from the newest to the
// oldest. So the posts that a scan has met last before a follow are the ones after its cursor.
#pragma once

#include "channels/board_follows.hpp"
#include "enclave/fleet_sort.hpp"

namespace teems {

// Only points to its memory.
class Match {
 public:
  // `listening` has a byte for each client, and is public.
  Match(Schedule& epoch, const Home& home, const Cells& cells, const Follows& follows,
        ConstBytes listening);

  // Ten rounds.
  void schedule(Schedule& epoch) const;
  // Afterwards, the Candidates of each of the client's follows.
  [[nodiscard]] Rows candidates(size_t local) const;

 private:
  class Window;

  [[nodiscard]] size_t first_follow(size_t local) const;
  [[nodiscard]] Window window(size_t number) const;
  void write_keys(const Context& context) const;
  // Calls body(piece, is_last, scan) for each thread's piece of this server's stretch, where
  // scan(window, answers) takes a window through that piece.
  template <class Body>
  void for_pieces(const Context& context, const Body& body) const;
  void find_tails(const Context& context) const;
  void answer_follows(const Context& context) const;

  Params params_;
  Home home_;
  Cells cells_;
  Follows follows_;
  ConstBytes listening_;
  FleetSort order_;
  Rows windows_;  // At the end of each server's stretch, then two for each thread.
};

}  // namespace teems
