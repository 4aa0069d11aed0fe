// How trusted code spreads work over threads that it does not own.
#pragma once

#include <cstddef>

namespace teems {

class Workers {
 public:
  Workers() = default;
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  virtual ~Workers() = default;

  [[nodiscard]] virtual size_t threads() const { return 1; }

  // Calls body(task, thread) for each task below `tasks`, in any order, and returns when all are
  // done. Calls that overlap have different `thread`s, all below threads(). Must not be nested.
  template <class Body>
  void for_each(size_t tasks, const Body& body) {
    run({[](const void* context, size_t task, size_t thread) {
           (*static_cast<const Body*>(context))(task, thread);
         },
         &body, tasks});
  }

  // Calls body(begin, end, thread) on pieces of at most `grain` that cover [0, count).
  template <class Body>
  void for_ranges(size_t count, size_t grain, const Body& body) {
    for_each((count + grain - 1) / grain, [&](size_t task, size_t thread) {
      const size_t begin = task * grain;
      body(begin, count - begin < grain ? count : begin + grain, thread);
    });
  }

 protected:
  struct Job {
    void (*call)(const void* context, size_t task, size_t thread);
    const void* context;
    size_t tasks;
  };

  // This base class runs everything on the calling thread.
  virtual void run(const Job& job) {
    for (size_t task = 0; task < job.tasks; task++) job.call(job.context, task, 0);
  }
};

}  // namespace teems
