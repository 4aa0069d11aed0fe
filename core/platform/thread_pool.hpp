// Untrusted: workers with their own threads, for running the oblivious routines outside an enclave.
#pragma once

#include "enclave/team.hpp"
#include "platform/crew.hpp"

namespace teems::platform {

class ThreadPool final : public Workers {
 public:
  explicit ThreadPool(size_t threads) : crew_(threads, [this] { team_.help(); }) {
    team_.set_threads(threads);
  }

  [[nodiscard]] size_t threads() const override { return team_.threads(); }

 private:
  void run(const Job& job) override {
    team_.for_each(job.tasks,
                   [&](size_t task, size_t thread) { job.call(job.context, task, thread); });
  }

  // Helpers sleep outside the team between jobs, so it may be the first to go.
  Crew crew_;
  Team team_{&crew_};
};

}  // namespace teems::platform
