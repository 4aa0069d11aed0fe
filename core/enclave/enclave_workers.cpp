#include "enclave/enclave_workers.hpp"

namespace teems {

void EnclaveWorkers::run(const Job& job) {
  if (threads_ == 1 || job.tasks < 2) {
    Workers::run(job);
    return;
  }
  job_ = job;
  next_task_ = 0;
  next_thread_ = 1;
  hiring_ = true;
  helper_calls_->rouse_helpers(job.tasks);
  take_tasks(0);
  hiring_ = false;
  // The host may return early, so the count decides.
  helper_calls_->await_helpers();
  while (inside_ != 0) helper_calls_->await_helpers();
}

void EnclaveWorkers::help() {
  // Counted before the look at `hiring_`, so that the job cannot end under a helper that saw it.
  inside_++;
  if (hiring_) {
    const size_t thread = next_thread_++;
    if (thread < threads_) take_tasks(thread);
  }
  inside_--;
}

void EnclaveWorkers::take_tasks(size_t thread) {
  for (size_t task = next_task_++; task < job_.tasks; task = next_task_++) {
    job_.call(job_.context, task, thread);
  }
}

}  // namespace teems
