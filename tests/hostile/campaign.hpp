// One seed's worth of a hostile host and hostile clients, checked against the model throughout.
#pragma once

#include "world.hpp"

namespace teems::hostile {

// What happened, so that a test can tell that the campaigns are not idle.
struct Score {
  size_t epochs = 0;
  size_t sabotaged = 0;
  size_t forks = 0;
  size_t mailboxes = 0;
  size_t token_messages = 0;
  size_t id_messages = 0;
  size_t folds = 0;
  size_t posts = 0;
  size_t spoilt_logs = 0;
  size_t reports = 0;
};

// Throws a Violation at the first broken invariant.
void run_campaign(uint64_t seed, const Rules& rules, Score& score);

}  // namespace teems::hostile
