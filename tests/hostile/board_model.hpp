// docs/board.md once more: what each download must hold.
#pragma once

#include <map>
#include <set>

#include "fleet.hpp"

namespace teems::hostile {

using LabelHalves = std::pair<crypto::Block, crypto::Block>;
using Cell = std::pair<uint32_t, uint32_t>;  // A client, and the number among its cells.

struct KeptPost {
  LabelHalves label;
  uint64_t epoch;
  uint64_t lifetime;
  uint32_t length;
  Buffer content;  // The attributes and the body.
};
using KeptPosts = std::map<Cell, KeptPost>;

struct ModelFollow {
  LabelHalves label;
  uint64_t cursor;  // Starts between two epochs, since the model does not know the draws.
  std::vector<uint32_t> ranges;
  uint64_t first_epoch;
  std::set<std::pair<uint64_t, Cell>> delivered;  // With the epoch of each.
};

ModelFollow read_follow(crypto::Suite& suite, const Params& params, const uint8_t* entry);

// One session.
struct Reader {
  std::vector<ModelFollow> follows;
  uint64_t sent_in = 0;  // The last epoch that included a bundle of its own.
};

class BoardModel {
 public:
  // Writes the posts of the included `bundles` to `kept`.
  BoardModel(World& world, const Params& params, KeptPosts& kept, uint64_t epoch,
             const std::map<uint32_t, Buffer>& bundles);

  // Throws a Violation unless the download is one that is due. Returns the number of its posts.
  size_t check(Reader& reader, const Mailbox& mailbox) const;

 private:
  [[nodiscard]] std::vector<Cell> waiting_for(const ModelFollow& follow) const;
  void check_post(Reader& reader, const uint8_t* post) const;

  crypto::Suite& suite_;
  Params params_;
  BoardLayout layout_;
  const KeptPosts& kept_;
  uint64_t epoch_;
  const std::map<uint32_t, Buffer>& bundles_;
};

}  // namespace teems::hostile
