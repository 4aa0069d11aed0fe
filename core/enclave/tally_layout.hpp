// Where the tally lies in a plain bundle, and the layouts of docs/tally.md.
#pragma once

#include "enclave/plan.hpp"
#include "enclave/wire.hpp"

namespace teems {

inline constexpr size_t kTallyKeyBytes = 16;
inline constexpr size_t kPollKeyBytes = 2;  // In a poll, a key is its number in the manifest.

// A report in a bundle, or a row of a release.
struct TallyRow {
  std::array<SecretWord, 2> key;
  SecretWord length_and_count;  // The key's length + 1, so that zeros are padding.
  SecretWord value;             // Signed, as is a release's count. In a release it is the sum.
};

// Before a release's rows.
struct ReleaseHeader {
  uint32_t version;
  uint32_t rows;
  uint64_t epoch;  // The window's last.
};

inline bool has_tally(const Params& params) { return params.tally_window != 0; }

// The tally's field is the last of a plain bundle.
inline size_t report_at(const Plan& plan) {
  return plan.bundle_bytes - crypto::kTagBytes - sizeof(TallyRow);
}

inline size_t release_bytes(const Params& params) {
  return has_tally(params) ? sizeof(ReleaseHeader) + params.tally_rows * sizeof(TallyRow) : 0;
}

}  // namespace teems
