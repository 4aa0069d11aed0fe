// An epoch as a list. Channels and engines write it once, when the enclave opens: they take their
// memory, and say what to compute and what to exchange. Every epoch then runs the list in order.
//
// The same code also runs with no memory behind it, to make the plan. So only what is passed to
// `compute` and `prepare`, and a round's pattern, may touch the memory. Those outlive the function
// that lists them, and must capture by value.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "crypto/crypto.hpp"
#include "enclave/arena.hpp"
#include "enclave/transfer.hpp"

namespace teems {

// Rows for one task of a light loop.
inline constexpr size_t kRowGrain = 16384;
inline constexpr const char* kTooManyRows =
    "a server would hold 2^31 rows or more: add servers, or lower the clients or their slots";

// All that a computation sees of its server.
struct Context {
  const Plan& plan;
  size_t server;
  uint64_t epoch;
  const oblivious::Machine& machine;
  oblivious::Random& random;
  bool& aborted;  // Set it when a bound is exceeded: no mail is released, and the enclave stops.
  std::span<const std::unique_ptr<crypto::Suite>> suites{};  // One for each thread.

  [[nodiscard]] size_t home_clients() const { return clients_on(plan.params, server); }
  [[nodiscard]] uint64_t id_of(size_t local) const { return local * plan.params.servers + server; }
  // Nothing unless the id is one of this server's.
  [[nodiscard]] std::optional<size_t> local_of(uint32_t id) const {
    if (id >= plan.params.clients || id % plan.params.servers != server) return std::nullopt;
    return id / plan.params.servers;
  }

  // Calls body(i) for each i below `count`, on all threads.
  template <class Body>
  void for_each(size_t count, const Body& body) const {
    machine.workers->for_ranges(count, kRowGrain, [&](size_t begin, size_t end, size_t) {
      const Body own = body;  // Lets the compiler keep what it captured in registers.
      for (size_t i = begin; i < end; i++) own(i);
    });
  }
};

using Computation = std::function<void(const Context&)>;

class Schedule {
 public:
  // A computation, or else a round.
  struct Action {
    size_t step;
    Computation computation;
    Round round;
    std::string name;
    uint32_t number;  // Every frame of the round is bound to it.
    uint32_t period;
  };

  // `block` has the plan's arena_bytes, or is null.
  Schedule(const Plan& plan, uint8_t* block);

  // Memory starts as zeros, is aligned to 64, and keeps its contents from one epoch to the next.
  template <class T>
  std::span<T> take(size_t count) {
    return working_.take<T>(count);
  }
  // The same, as part of the sealed state.
  template <class T>
  std::span<T> keep(size_t count) {
    return durable_.take<T>(count);
  }
  // These three also size the machine's scratch memory for the oblivious routines.
  Rows take_rows(size_t count, size_t width);
  std::span<SecretWord> take_words(size_t count);
  // For merging `count` keys from runs of `run`; a sort has runs of 1.
  oblivious::Tape take_tape(size_t count, size_t run = 1,
                            oblivious::Tape::Kind kind = oblivious::Tape::Kind::merge);
  // What `take_memory` takes may be overwritten by anything that is listed after its own work.
  void lend(const std::function<void()>& take_memory);
  // Rows that hold rubbish whenever their taker's work begins. Taken first, they share lent memory.
  Rows take_spare_rows(size_t count, size_t width);

  // What follows is measured under this name, which becomes the column step_<name>.
  void step(std::string name);
  void compute(Computation computation);
  // A server's rows for itself are only copied, so with one server this is no round.
  void exchange(std::string name, Round round);
  // What follows runs only in the epochs whose number is a multiple of this.
  void run_every(uint32_t epochs) { period_ = epochs; }
  // Runs between epochs, while no one waits for mail.
  void prepare(Computation computation);
  // For parameters that cannot be served. The reason must be a string literal.
  void refuse(const char* reason);
  // Rounds are numbered one after another, from here on at least from `first`.
  void number_rounds_from(uint32_t first);

  [[nodiscard]] const std::vector<std::string>& steps() const { return steps_; }
  [[nodiscard]] const std::vector<Action>& actions() const { return actions_; }
  [[nodiscard]] const std::vector<Computation>& preparations() const { return preparations_; }
  [[nodiscard]] const char* refusal() const { return refusal_; }
  [[nodiscard]] size_t most_rows() const { return most_rows_; }
  [[nodiscard]] size_t durable_bytes() const { return durable_.used(); }
  [[nodiscard]] size_t working_bytes() const { return working_.used(); }

  const Plan plan;

 private:
  // Returns the count, or 0 if it is refused.
  size_t note_rows(size_t count);

  Arena durable_;
  Arena working_;
  std::vector<std::string> steps_;
  std::vector<Action> actions_;
  std::vector<Computation> preparations_;
  const char* refusal_ = nullptr;
  size_t step_ = 0;
  size_t most_rows_ = 0;
  size_t lent_start_ = 0;
  size_t lent_end_ = 0;
  uint32_t next_round_;
  uint32_t period_ = 1;
};

}  // namespace teems
