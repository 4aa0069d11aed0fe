// A round: every server sends every other a number of items that only the plan decides.
#pragma once

#include "enclave/ecalls.hpp"

namespace teems {

struct Server;

// Item k lies at first + k * step.
struct Stride {
  size_t first = 0;
  size_t step = 1;
};

struct Transfer {
  size_t items = 0;
  Stride from{};
  Stride to{};
};

struct Round {
  Transfer (*transfer)(const Plan& plan, size_t sender, size_t receiver) = nullptr;
  size_t item_bytes = 1;
  std::array<const uint8_t*, 2> source{};  // The second is for items that lie in two arrays.
  std::array<uint8_t*, 2> target{};
  const uint32_t* order = nullptr;  // If set, the source's item i lies at order[i].
  SecretWord* routes = nullptr;     // If set, gets each arriving row's route while it is in cache.
};

inline bool is_round(Stage stage) { return stage >= Stage::hello; }

// Enters the stage, and hands over the server's own share with no cipher in between.
void begin_round(Server& server, Stage stage, const Round& round);

bool owes_us(const Server& server, size_t peer);
bool is_owed(const Server& server, size_t peer);

Status feed_round(Server& server, size_t peer, ConstBytes in, size_t& consumed);
void drain_round(Server& server, size_t peer, Bytes out, size_t& written);

}  // namespace teems
