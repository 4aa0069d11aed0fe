#include "platform/helper_threads.hpp"

#include <algorithm>
#include <ctime>
#include <utility>

#include "enclave/plan.hpp"

namespace teems::platform {

double thread_cpu_seconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
}

HelperThreads::HelperThreads(size_t threads, std::function<void()> help) : help_(std::move(help)) {
  try {
    for (size_t i = 1; i < threads; i++) threads_->helpers.emplace_back([this] { serve(); });
  } catch (...) {
    dismiss();
    throw;
  }
}

HelperThreads::~HelperThreads() { dismiss(); }

// A forked child has none of the threads. Joining them, or even destroying what they waited on,
// would block for ever, so the child leaks that and works alone.
void HelperThreads::abandon_if_forked() {
  if (threads_->process == getpid()) return;
  [[maybe_unused]] const Threads* leaked =
      std::exchange(threads_, std::make_unique<Threads>()).release();
}

void HelperThreads::dismiss() {
  abandon_if_forked();
  {
    const std::lock_guard lock(threads_->mutex);
    dismissed_ = true;
  }
  threads_->wanted.notify_all();
  for (std::thread& helper : threads_->helpers) helper.join();
}

void HelperThreads::rouse_helpers(size_t tasks) {
  abandon_if_forked();
  {
    const std::lock_guard lock(threads_->mutex);
    tasks_ = tasks;
    vacancies_ = std::min(tasks - 1, threads_->helpers.size());
    job_seconds_ = -thread_cpu_seconds();
  }
  threads_->wanted.notify_all();
}

void HelperThreads::await_helpers() {
  std::unique_lock lock(threads_->mutex);
  vacancies_ = 0;
  threads_->idle.wait(lock, [this] { return active_ == 0; });
  if (tasks_ == 0) return;
  const double longest_share =
      static_cast<double>(divide_up(tasks_, threads_->helpers.size() + 1)) /
      static_cast<double>(tasks_);
  hidden_seconds_ += (job_seconds_ + thread_cpu_seconds()) * (1 - longest_share);
  tasks_ = 0;
}

void HelperThreads::serve() {
  std::unique_lock lock(threads_->mutex);
  while (true) {
    threads_->wanted.wait(lock, [this] { return dismissed_ || vacancies_ > 0; });
    if (dismissed_) return;
    vacancies_--;
    active_++;
    lock.unlock();
    const double start = thread_cpu_seconds();
    help_();
    const double seconds = thread_cpu_seconds() - start;
    lock.lock();
    job_seconds_ += seconds;
    if (--active_ == 0) threads_->idle.notify_one();
  }
}

}  // namespace teems::platform
