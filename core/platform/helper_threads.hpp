// Untrusted: the host threads that answer an enclave's calls for help.
#pragma once

#include <sys/types.h>
#include <unistd.h>

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "enclave/enclave_workers.hpp"

namespace teems::platform {

double thread_cpu_seconds();

class HelperThreads final : public HelperCalls {
 public:
  // `threads` counts the caller. The others sleep until roused, and then call `help`.
  HelperThreads(size_t threads, std::function<void()> help);
  HelperThreads(const HelperThreads&) = delete;
  HelperThreads& operator=(const HelperThreads&) = delete;
  ~HelperThreads() override;

  void rouse_helpers(size_t tasks) override;
  void await_helpers() override;

  // CPU time in parallel jobs so far, less what they would take if every thread had a core.
  [[nodiscard]] double hidden_cpu_seconds() const { return hidden_seconds_; }

 private:
  struct Threads {
    pid_t process = getpid();
    std::mutex mutex;
    std::condition_variable wanted;
    std::condition_variable idle;
    std::vector<std::thread> helpers;
  };

  void serve();
  void dismiss();
  void abandon_if_forked();

  std::function<void()> help_;
  std::unique_ptr<Threads> threads_ = std::make_unique<Threads>();
  size_t vacancies_ = 0;
  size_t active_ = 0;
  bool dismissed_ = false;
  size_t tasks_ = 0;
  double job_seconds_ = 0;
  double hidden_seconds_ = 0;
};

}  // namespace teems::platform
