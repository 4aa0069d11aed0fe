// Workers made of host threads, which enter to help and wait outside.
#pragma once

#include <atomic>

#include "oblivious/workers.hpp"

namespace teems {

// The calls out to the host. Nothing but speed depends on its honouring them.
class HelperCalls {
 public:
  HelperCalls() = default;
  HelperCalls(const HelperCalls&) = delete;
  HelperCalls& operator=(const HelperCalls&) = delete;
  virtual ~HelperCalls() = default;

  // Asks for threads to call `help`.
  virtual void rouse_helpers(size_t tasks) = 0;
  // Returns when those that came have left.
  virtual void await_helpers() = 0;
};

class EnclaveWorkers : public Workers {
 public:
  explicit EnclaveWorkers(HelperCalls* helper_calls) : helper_calls_(helper_calls) {}

  void set_threads(size_t threads) { threads_ = threads; }
  [[nodiscard]] size_t threads() const override { return threads_; }

  // Safe from any number of threads at any time.
  void help();

 private:
  void run(const Job& job) override;
  void take_tasks(size_t thread);

  HelperCalls* helper_calls_;
  size_t threads_ = 1;
  Job job_{};
  std::atomic<bool> hiring_{false};
  std::atomic<size_t> inside_{0};
  std::atomic<size_t> next_thread_{0};
  std::atomic<size_t> next_task_{0};
};

}  // namespace teems
