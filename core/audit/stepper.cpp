#include "audit/stepper.hpp"

#include <cpuid.h>
#include <ucontext.h>

#include <csignal>

#include "audit/jobs.hpp"
#include "enclave/wire.hpp"

extern "C" const char __executable_start;  // NOLINT(*-reserved-identifier): the linker's name.

namespace teems::audit {
namespace {

constexpr greg_t kTrapFlag = 0x100;
constexpr unsigned kMaskComponent = 5;  // Of the state that XSAVE writes.
constexpr size_t kComponentsInUseAt = 512;

struct Step {
  uint64_t instruction;                // From the start of the executable.
  std::array<uint64_t, 16> registers;  // In the order of REG_R8 to REG_RSP.
  std::array<uint64_t, 8> masks;
};

std::FILE* steps = nullptr;
size_t masks_at = 0;
volatile std::sig_atomic_t trapping = 0;

// Nothing that is stepped uses this file, so writing to it from a handler is safe.
void note_step(int /*signal*/, siginfo_t* /*info*/, void* context) {
  const mcontext_t& cpu = static_cast<ucontext_t*>(context)->uc_mcontext;
  Step step{cpu.gregs[REG_RIP] - reinterpret_cast<uint64_t>(&__executable_start), {}, {}};
  std::memcpy(step.registers.data(), cpu.gregs, sizeof step.registers);
  const auto* saved = reinterpret_cast<const uint8_t*>(cpu.fpregs);
  if (masks_at != 0 && (saved[kComponentsInUseAt] >> kMaskComponent & 1U) != 0) {
    std::memcpy(step.masks.data(), saved + masks_at, sizeof step.masks);
  }
  fwrite_unlocked(&step, sizeof step, 1, steps);
}

// Returning from a handler is the way to set the flag without touching the caller's stack.
void toggle_trap(int /*signal*/, siginfo_t* /*info*/, void* context) {
  static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_EFL] ^= kTrapFlag;
  trapping = trapping ^ 1;
}

void handle(int signal, void (*handler)(int, siginfo_t*, void*)) {
  struct sigaction action {};
  action.sa_sigaction = handler;
  action.sa_flags = SA_SIGINFO;
  require(sigaction(signal, &action, nullptr) == 0, "cannot handle a signal");
}

// The host of a simulated enclave blocks the signal during a call, in which a release pauses.
void toggle() {
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, SIGUSR1);
  pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  std::raise(SIGUSR1);
}

}  // namespace

void record_steps_to(const char* path) {
  steps = std::fopen(path, "wb");
  require(steps != nullptr, "cannot write the steps");
  unsigned size = 0;
  unsigned offset = 0;
  unsigned unused = 0;
  if (__get_cpuid_count(0xD, kMaskComponent, &size, &offset, &unused, &unused) != 0) {
    masks_at = offset;
  }
  handle(SIGTRAP, note_step);
  handle(SIGUSR1, toggle_trap);
}

bool is_recording() { return steps != nullptr; }
bool is_stepping() { return trapping != 0; }

Stepping::Stepping(bool wanted) : active_(wanted && is_recording()) {
  if (active_) toggle();
}

Stepping::~Stepping() {
  if (active_) toggle();
}

}  // namespace teems::audit
