// Plausible code that leaks, for the checks to catch. No enclave links it.
#include <string>

#include "audit/jobs.hpp"
#include "audit/stepper.hpp"
#include "audit/tracker.hpp"
#include "enclave/wire.hpp"

namespace teems::audit {
namespace {

using Receivers = std::array<uint64_t, 32>;

// Volatile, so that the optimiser keeps the leaks.
volatile uint64_t sink = 0;
volatile uint64_t servers = 3;
std::array<volatile uint64_t, 256> mail_counts{};

void skip_padding(const Receivers& receivers) {
  for (const uint64_t receiver : receivers) {
    if (receiver % 2 != 0) sink = receiver;
  }
}

void count_mail(const Receivers& receivers) {
  for (const uint64_t receiver : receivers) mail_counts[receiver % mail_counts.size()] = 1;
}

// Secret because it was decrypted, as a bundle is.
Receivers decrypted_receivers(Paths paths) {
  Secrets secrets(paths);
  Receivers receivers{};
  const Bytes bytes = writable_bytes_of(receivers);
  secrets.random.fill(bytes);
  crypto::Block tag{};
  const crypto::Block key{};
  secrets.suite->seal(key, {}, {}, bytes, bytes.data(), tag.data());
  require(secrets.suite->open(key, {}, {}, bytes, bytes.data(), tag.data()), "a cipher failed");
  return receivers;
}

}  // namespace

void run_leak(Paths paths, std::string_view given_name) {
  const std::string name(given_name);  // At an address that does not depend on the command line.
  const Receivers receivers = decrypted_receivers(paths);
  const Stepping stepping;
  if (name == "honest") {
    sink = select(nonzero(receivers[0]), receivers[1], receivers[2]).raw();
  } else if (name == "branch") {
    skip_padding(receivers);
  } else if (name == "masked-branch") {
    // The secret reaches the top bit only through the carries of a comparison and its mask.
    if (select(equal(receivers[0] & 1U, 0), uint64_t{1} << 63U, 0).raw() != 0) sink = 1;
  } else if (name == "unreached") {
    run_unreached_leak(servers, receivers[0]);
  } else if (name == "address") {
    count_mail(receivers);
  } else if (name == "dividend") {
    sink = (receivers[0] | uint64_t{1} << 63U) / servers;
  } else if (name == "divisor") {
    sink = servers / (receivers[0] >> 40U | 1U);
  } else if (name == "output") {
    expect_public(bytes_of(receivers));
  } else {
    run_avx512_leak(name, bytes_of(receivers));
  }
}

}  // namespace teems::audit
