// Where the board lies in a plain bundle and mailbox, and the layouts of docs/board.md.
#pragma once

#include <algorithm>
#include <bit>

#include "enclave/plan.hpp"
#include "enclave/wire.hpp"

namespace teems {

using Attributes = std::array<SecretWord, 2>;  // Four u32.
using Ranges = std::array<SecretWord, 4>;      // For each attribute its least, then its greatest.

// A posting key is (w, Hr(r)), and a reading key is (Hw(w), r).
struct LabelKey {
  crypto::Block writing;
  crypto::Block reading;
};

// The head of a post in a bundle.
struct PostHeader {
  SecretWord cell_and_length;  // The cell + 1, so that zeros are padding.
  SecretWord lifetime;
  LabelKey key;
  Attributes attributes;
};

// In a table or a bundle. Ranges come after it if the fleet has filters.
struct FollowEntry {
  SecretWord place;  // In a bundle, the entry to replace + 1. In a table, 1 if its turn is next.
  SecretWord cursor;
  LabelKey key;
};

// The head of the board's part of a mailbox.
struct BoardNotice {
  SecretWord turn_and_follow;  // The second is 1 + the follow whose cursor this is.
  SecretWord cursor;
};

// The head of a post in a mailbox.
struct DeliveryHeader {
  SecretWord follow_and_length;  // The follow + 1.
  SecretWord stamp;
  Attributes attributes;
};

// Starts a client's posts of one epoch in the log, or all its cells in a checkpoint.
struct StoredPostsHeader {
  enum class Holds : uint16_t { posts = 1, cells };

  uint16_t version;
  Holds holds;
  uint32_t client;
  Position previous;  // Of that client's posts before these. In a checkpoint: who sealed it, and a
                      // count.
  Position position;
};

inline constexpr size_t kCellHeadBytes = 48;
inline constexpr size_t kStoredChunkBytes = 61440;

inline bool has_board(const Params& params) {
  return (params.post_out | params.post_in | params.post_keep | params.follows |
          params.filter_depth) != 0;
}

// A bank is one client's cells. An id that is given out again gets one of its server's spare banks:
// by overwriting the last holder's cells, the operator could find out who wrote a post.
inline size_t spare_banks(const Params& params) {
  if (!has_board(params) || params.backlog == 0) return 0;
  return std::clamp<size_t>(divide_up(params.clients, params.servers) / 8, 4, 4096);
}

// Offsets and sizes in bytes.
class BoardLayout {
 public:
  explicit BoardLayout(const Params& params, FieldBytes start = {})
      : params_(params), start_(start) {}

  [[nodiscard]] size_t body_bytes() const { return params_.msg_size - sizeof(MessageHeader); }
  [[nodiscard]] size_t cell_bytes() const { return kCellHeadBytes + body_bytes(); }
  [[nodiscard]] size_t follow_bytes() const {
    return sizeof(FollowEntry) + (params_.filter_depth > 0 ? sizeof(Ranges) : 0);
  }
  // A stamp is its epoch, then so many bits.
  [[nodiscard]] unsigned draw_bits() const {
    return std::bit_width(uint64_t{params_.clients} * params_.post_out - 1);
  }

  [[nodiscard]] size_t change() const { return start_.bundle; }
  [[nodiscard]] size_t posted(size_t slot) const {
    return change() + follow_bytes() + slot * (sizeof(PostHeader) + body_bytes());
  }
  [[nodiscard]] size_t notice() const { return start_.mailbox; }
  [[nodiscard]] size_t delivered(size_t slot) const {
    return notice() + sizeof(BoardNotice) + slot * (sizeof(DeliveryHeader) + body_bytes());
  }

  [[nodiscard]] FieldBytes bytes() const {
    if (!has_board(params_)) return {};
    return {posted(params_.post_out) - start_.bundle, delivered(params_.post_in) - start_.mailbox,
            0};
  }
  // So many posts or cells, sealed.
  [[nodiscard]] size_t stored_bytes(size_t rows) const {
    const size_t plain = rows * cell_bytes();
    return sizeof(StoredPostsHeader) + plain +
           divide_up(plain, kStoredChunkBytes) * crypto::kTagBytes;
  }

 private:
  Params params_;
  FieldBytes start_;
};

}  // namespace teems
