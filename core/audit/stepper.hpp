// Records every instruction as the real CPU runs it, AVX-512 included, by trapping after each.
#pragma once

namespace teems::audit {

// From now on, the steps within each Stepping go to this file. For one thread only.
void record_steps_to(const char* path);
bool is_recording();
bool is_stepping();

// One within another is a pause.
class Stepping {
 public:
  explicit Stepping(bool wanted = true);
  Stepping(const Stepping&) = delete;
  Stepping& operator=(const Stepping&) = delete;
  ~Stepping();

 private:
  bool active_;
};

}  // namespace teems::audit
