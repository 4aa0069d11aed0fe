// Watches an enclave's ciphers for proof that the taint is there: a check that lost it on the way
// would pass whatever the code did.
#pragma once

#include <atomic>

#include "audit/jobs.hpp"

namespace teems::audit {

struct TaintCounts {
  std::atomic<uint64_t> mailed{0};  // Real messages that were sealed with all their taint.
  std::atomic<uint64_t> stored{0};
  std::atomic<uint64_t> folded{0};
  std::atomic<uint64_t> fetched{0};    // Posts, likewise.
  std::atomic<uint64_t> untainted{0};  // Keys, plaintexts and messages that lacked it.

  void tell_all() const {
    tell("mailed", mailed);
    tell("stored", stored);
    tell("folded", folded);
    tell("untainted", untainted);
  }
};

std::unique_ptr<crypto::Suite> with_taint_probe(std::unique_ptr<crypto::Suite> suite,
                                                const Params& params, TaintCounts& counts);

}  // namespace teems::audit
