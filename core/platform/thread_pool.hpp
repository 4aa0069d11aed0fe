// Untrusted: workers with their own threads, for running the oblivious routines outside an enclave.
#pragma once

#include "enclave/enclave_workers.hpp"
#include "platform/helper_threads.hpp"

namespace teems::platform {

class ThreadPool final : public Workers {
 public:
  explicit ThreadPool(size_t threads) : helper_threads_(threads, [this] { workers_.help(); }) {
    workers_.set_threads(threads);
  }

  [[nodiscard]] size_t threads() const override { return workers_.threads(); }

 private:
  void run(const Job& job) override {
    workers_.for_each(job.tasks,
                      [&](size_t task, size_t thread) { job.call(job.context, task, thread); });
  }

  // Helpers sleep outside between jobs, so the workers may be the first to go.
  HelperThreads helper_threads_;
  EnclaveWorkers workers_{&helper_threads_};
};

}  // namespace teems::platform
