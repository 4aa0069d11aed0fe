// What the audit's driver can be told to do. Each job prints lines of a name and a number.
#pragma once

#include <cinttypes>
#include <cstdio>
#include <stdexcept>
#include <string_view>
#include <vector>

#include "crypto/generator.hpp"
#include "enclave/ecalls.hpp"
#include "enclave/registry.hpp"
#include "oblivious/raw.hpp"

namespace teems::audit {

using Buffer = std::vector<uint8_t>;

inline constexpr uint32_t kStandInProvider = 2;

// The code paths that a job takes.
struct Paths {
  oblivious::Simd simd;
  uint32_t provider;  // A crypto::Provider, or the stand-in.

  // This CPU's, without those above `simd`, so that the ciphers also take an older CPU's path.
  [[nodiscard]] uint32_t cpu_features() const;
};

inline void require(bool holds, const char* otherwise) {
  if (!holds) throw std::runtime_error(otherwise);
}

inline void tell(const char* name, uint64_t number) {
  std::printf("%s %" PRIu64 "\n", name, number);
}

std::unique_ptr<crypto::Suite> make_suite(Paths paths);

// Fresh secret bytes, from the enclave's own generator.
struct Secrets {
  explicit Secrets(Paths paths);

  std::unique_ptr<crypto::Suite> suite;
  crypto::Generator random;
};

// Enrolment, then epochs with grants, tokens, ID mail and absent clients. With a backlog, also
// stored mail, folding, and a restart before the last epoch. Other channels have a Script.
void run_epochs(Paths paths, const Params& params, std::string_view pattern, uint64_t epochs,
                void (*after_each)());

// Single clients of both versions who enrol, are refused, resume and move, and a host that errs.
// The fleet restarts this often while one of them is away.
void run_sessions(Paths paths, size_t restarts);

// An id whose holders are evicted, on the token channel and on a board.
void run_evictions(Paths paths);

Engine fleet_sort_engine();

// Every oblivious routine on secret keys and rows.
void run_routines(Paths paths, size_t count, size_t width, size_t threads);
// Only the rows' way through a sort, which can be single-stepped at larger sizes.
void run_row_sorter(Paths paths, size_t count, size_t width);
// The routines on typed columns.
void run_tables(Paths paths, size_t count);
// Setting and spending a Waksman network, which is much more work for its size.
void run_waksman(Paths paths, size_t count, size_t width, size_t threads);
// The way that its switches are set for millions of rows, here on few.
void run_wide_solver(Paths paths, size_t count);

// Writes `trials` permutations as 32-bit numbers. The keys take `distinct` values.
void write_orders(Paths paths, std::string_view routine, size_t count, size_t distinct,
                  size_t trials);

// Leaks on purpose, unless the name is "honest".
void run_leak(Paths paths, std::string_view given_name);
void run_unreached_leak(size_t server, SecretWord receiver);
Engine leaky_engine();
void run_avx512_leak(std::string_view name, ConstBytes secret);

}  // namespace teems::audit
