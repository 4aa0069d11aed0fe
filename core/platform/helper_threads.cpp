#include "platform/helper_threads.hpp"

#include <algorithm>
#include <ctime>

#include "enclave/plan.hpp"

namespace teems::platform {
namespace {

double thread_cpu_seconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
}

}  // namespace

HelperThreads::HelperThreads(size_t threads, std::function<void()> help) : help_(std::move(help)) {
  try {
    for (size_t i = 1; i < threads; i++) helpers_.emplace_back([this] { serve(); });
  } catch (...) {
    dismiss();
    throw;
  }
}

HelperThreads::~HelperThreads() { dismiss(); }

void HelperThreads::dismiss() {
  {
    const std::lock_guard lock(mutex_);
    dismissed_ = true;
  }
  wanted_.notify_all();
  for (std::thread& helper : helpers_) helper.join();
}

void HelperThreads::rouse_helpers(size_t tasks) {
  {
    const std::lock_guard lock(mutex_);
    tasks_ = tasks;
    vacancies_ = std::min(tasks - 1, helpers_.size());
    job_seconds_ = -thread_cpu_seconds();
  }
  wanted_.notify_all();
}

void HelperThreads::await_helpers() {
  std::unique_lock lock(mutex_);
  vacancies_ = 0;
  idle_.wait(lock, [this] { return active_ == 0; });
  if (tasks_ == 0) return;
  const double longest_share =
      static_cast<double>(divide_up(tasks_, helpers_.size() + 1)) / static_cast<double>(tasks_);
  hidden_seconds_ += (job_seconds_ + thread_cpu_seconds()) * (1 - longest_share);
  tasks_ = 0;
}

void HelperThreads::serve() {
  std::unique_lock lock(mutex_);
  while (true) {
    wanted_.wait(lock, [this] { return dismissed_ || vacancies_ > 0; });
    if (dismissed_) return;
    vacancies_--;
    active_++;
    lock.unlock();
    const double start = thread_cpu_seconds();
    help_();
    const double seconds = thread_cpu_seconds() - start;
    lock.lock();
    job_seconds_ += seconds;
    if (--active_ == 0) idle_.notify_one();
  }
}

}  // namespace teems::platform
