// Untrusted: the host threads that answer an enclave's calls for help.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "enclave/enclave_workers.hpp"

namespace teems::platform {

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
  void serve();
  void dismiss();

  std::function<void()> help_;
  std::mutex mutex_;
  std::condition_variable wanted_;
  std::condition_variable idle_;
  size_t vacancies_ = 0;
  size_t active_ = 0;
  bool dismissed_ = false;
  size_t tasks_ = 0;
  double job_seconds_ = 0;
  double hidden_seconds_ = 0;
  std::vector<std::thread> helpers_;
};

}  // namespace teems::platform
