// Threads for a call from Python's main thread, which Ctrl-C can stop between two tasks.
#pragma once

#include <atomic>
#include <chrono>
#include <exception>

#include "bindings/bindings.hpp"
#include "oblivious/workers.hpp"

namespace teems::bindings {

// Runs Python's signal handlers now and then. If one raises, the job's remaining tasks are skipped
// and the exception is thrown from the job, which leaves the routine's memory in any state.
class InterruptibleWorkers final : public Workers {
 public:
  explicit InterruptibleWorkers(Workers& workers) : workers_(&workers) {}

  [[nodiscard]] size_t threads() const override { return workers_->threads(); }

 private:
  using Clock = std::chrono::steady_clock;
  // Rarely, because another Python thread can keep the GIL from us for 5 ms.
  static constexpr std::chrono::milliseconds kInterval{100};

  void run(const Job& job) override {
    workers_->for_each(job.tasks, [&](size_t task, size_t thread) {
      if (thread == 0) run_handlers();
      if (!stopped_) job.call(job.context, task, thread);
    });
    run_handlers();  // The helpers may have taken every task.
    if (stopped_) std::rethrow_exception(raised_);
  }

  void run_handlers() {
    if (stopped_ || Clock::now() < due_) return;
    const py::gil_scoped_acquire held;
    if (PyErr_CheckSignals() != 0) {
      raised_ = std::make_exception_ptr(py::error_already_set());
      stopped_ = true;
    }
    due_ = Clock::now() + kInterval;
  }

  Workers* workers_;
  Clock::time_point due_ = Clock::now() + kInterval;
  std::atomic<bool> stopped_ = false;
  std::exception_ptr raised_;
};

}  // namespace teems::bindings
