// Reads choices from a fuzzer's bytes. Past their end every choice is zero.
#pragma once

#include "../hostile/fleet.hpp"

namespace teems::hostile {

inline constexpr Rules kFuzzRules{.toy_curve = true, .clear_cipher = true};

class Input {
 public:
  explicit Input(ConstBytes bytes) : bytes_(bytes) {}

  [[nodiscard]] bool empty() const { return bytes_.empty(); }

  Buffer take(size_t most) {
    const ConstBytes taken = bytes_.first(std::min(most, bytes_.size()));
    bytes_ = bytes_.subspan(taken.size());
    return {taken.begin(), taken.end()};
  }
  Buffer rest() { return take(bytes_.size()); }

  template <class T>
  T value() {
    Buffer bytes = take(sizeof(T));
    bytes.resize(sizeof(T));
    return load<T>(bytes.data());
  }
  uint32_t below(size_t bound) {
    return static_cast<uint32_t>((bound > 256 ? value<uint16_t>() : value<uint8_t>()) % bound);
  }

  // Overwrites a few places, and may change the length.
  void damage(Buffer& bytes) {
    for (size_t edits = below(4); edits > 0 && !bytes.empty(); edits--) {
      const size_t at = below(bytes.size());
      const Buffer patch = take(std::min<size_t>(1 + below(8), bytes.size() - at));
      std::copy(patch.begin(), patch.end(), &bytes[at]);
    }
    if (below(8) == 7) bytes = resized(bytes, below(bytes.size() + 64));
  }

  void add_board(Params& params, size_t most) {
    if (below(2) == 1) params.token_out = params.token_in = params.id_out = params.id_in = 0;
    params.post_out = 1 + below(most);
    params.post_in = 1 + below(most);
    params.post_keep = 1 + below(2 * most);
    params.follows = 1 + below(most);
    params.filter_depth = below(most);
  }

  void add_tally(Params& params) {
    const auto [window, rows, keys, exact] = value<std::array<uint8_t, 4>>();
    params = with_tally(params, 1 + window % 3, value<uint32_t>() / 2, 1 + rows);
    params.tally_epsilon = 1000 + value<uint32_t>() % 19999001;
    params.tally_delta_places = 1 + below(18);
    params.tally_keys = keys / 8;
    params.tally_insecure_exact = exact % 2;
  }

  Params small_params() {
    Params params{.clients = 1 + below(12),
                  .servers = 1 + (below(4) + 1) % 4,
                  .threads = 1 + below(2),
                  .msg_size = 64 + 16 * below(3),
                  .token_out = (below(3) + 1) % 3,
                  .token_in = (below(3) + 1) % 3,
                  .id_out = (below(4) + 1) % 4,
                  .id_in = (below(4) + 1) % 4,
                  .token_cycle = 1 + below(3),
                  .engine = hostile::engine_number(below(engines().size())),
                  .backlog = (below(4) + 1) % 4};
    if (below(3) == 2) add_board(params, 3);
    if (below(4) == 3) add_tally(params);
    return params;
  }

 private:
  // With no spare capacity, in which a sanitizer would miss a stray read.
  static Buffer resized(const Buffer& bytes, size_t size) {
    Buffer copy(size);
    std::copy_n(bytes.begin(), std::min(size, bytes.size()), copy.begin());
    return copy;
  }

  ConstBytes bytes_;
};

}  // namespace teems::hostile
